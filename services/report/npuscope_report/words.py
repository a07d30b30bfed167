"""The report's own prose, in the reader's language. Causes and findings bring theirs."""

from collections.abc import Iterable
from pathlib import Path

from npuscope.translation import Catalog, language_code, say_all, say_range, say_ranks
from npuscope.v1.diagnosis_pb2 import Cause, CauseKind
from npuscope.v1.run_pb2 import LANGUAGE_EN, Language

_CATALOG = Catalog(Path(__file__).with_suffix(".toml"))


class Words:
    def __init__(self, language: Language.ValueType = LANGUAGE_EN) -> None:
        self.language = language
        self.lang = language_code(language)

    def __call__(self, key: str, **values: object) -> str:
        return _CATALOG(key, **values).say(self.language)

    def count(self, key: str, count: int, **values: object) -> str:
        """A phrase that has another form, `<key>_one`, for a count of 1."""
        return self(key, count=f"{count:,}", **values)

    def cause_title(self, cause: Cause) -> str:
        key = CauseKind.Name(cause.kind).lower() if cause.kind in CauseKind.values() else "cause_kind_unspecified"
        return self(key) + (self("on_ranks", ranks=self.ranks(cause.ranks)) if cause.ranks else "")

    def ranks(self, ranks: Iterable[int]) -> str:
        return say_ranks(ranks, self.language)

    def range(self, least_ns: float, most_ns: float) -> str:
        return say_range(least_ns, most_ns, self.language)

    def sentences(self, sentences: Iterable[str]) -> str:
        return say_all(sentences, self.language)
