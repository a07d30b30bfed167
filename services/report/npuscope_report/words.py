"""The report's own prose, in the reader's language. Causes and findings bring theirs."""

import tomllib
from collections.abc import Iterable
from importlib.resources import files

from npuscope.v1.diagnosis_pb2 import Cause, CauseKind
from npuscope.v1.run_pb2 import LANGUAGE_EN, LANGUAGE_ZH, Language
from npuscope.wording import milliseconds, name_ranks, rank_list


class Words:
    def __init__(self, language: Language.ValueType = LANGUAGE_EN) -> None:
        self.language = language
        self.lang = "zh" if language == LANGUAGE_ZH else "en"
        self._phrases = tomllib.loads(files(__package__).joinpath("words.toml").read_text(encoding="utf-8"))

    def __call__(self, key: str, **values: object) -> str:
        return str(self._phrases[key][self.lang]).format(**values)

    def count(self, key: str, count: int, **values: object) -> str:
        """A phrase that has another form, `<key>_one`, for a count of 1."""
        return self(f"{key}_one" if count == 1 and f"{key}_one" in self._phrases else key, count=f"{count:,}", **values)

    def cause_title(self, cause: Cause) -> str:
        key = CauseKind.Name(cause.kind).lower() if cause.kind in CauseKind.values() else "cause_kind_unspecified"
        return self(key) + (self("on_ranks", ranks=self.ranks(cause.ranks)) if cause.ranks else "")

    def ranks(self, ranks: Iterable[int]) -> str:
        return f"rank {rank_list(ranks)}" if self.lang == "zh" else name_ranks(ranks)

    def range(self, least_ns: float, most_ns: float) -> str:
        least, most = milliseconds(least_ns), milliseconds(most_ns)
        return most if least == most else self("range", least=least.removesuffix(" ms"), most=most)

    def sentences(self, sentences: Iterable[str]) -> str:
        return self("sentence_gap").join(filter(None, sentences))
