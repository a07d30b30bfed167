"""Says a catalog's phrases in English or Chinese.

A catalog is a TOML or YAML file that gives each key a template per language:

    late.en = "{ranks} started {delay_ns} late"
    late.zh = "{ranks} 晚启动了 {delay_ns}"

`catalog("late", ranks=[3], delay_ns=2e6)` is a phrase, which can be kept and said later. A key that ends in `_one` is
the form for a `count` of 1. A key without `en` is its own English, which suits labels. A catalog is read when its first
phrase is said.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from npuscope.wording import milliseconds, name_ranks, rank_list

# The API's Language, as plain numbers so that a parse worker need not import protobuf.
ENGLISH, CHINESE = 1, 2


@dataclass(frozen=True)
class Catalog:
    path: Path
    # Whether an English phrase gets a capital letter, as it may start with a value.
    capitalizes: bool = False

    @property
    def entries(self) -> Mapping[str, Any]:
        return read_catalog(self.path)

    def __call__(self, key: str, /, **values: Any) -> Phrase:
        return Phrase(self, key, values)


@dataclass(frozen=True)
class Phrase:
    catalog: Catalog
    key: str
    values: Mapping[str, Any]

    def say(self, language: int) -> str:
        entries, singular = self.catalog.entries, f"{self.key}_one"
        key = singular if str(self.values.get("count")) == "1" and singular in entries else self.key
        template: str = entries[key].get(language_code(language), key)
        text = template.format_map({name: _word(name, value, language) for name, value in self.values.items()})
        return text[:1].upper() + text[1:] if self.catalog.capitalizes and language != CHINESE else text

    def __str__(self) -> str:
        """In English, as logs and errors are."""
        return self.say(ENGLISH)


def language_code(language: int) -> str:
    return "zh" if language == CHINESE else "en"


def say_all(sentences: Iterable[Phrase | str], language: int) -> str:
    """As one paragraph. Chinese has no space between sentences."""
    said = (each.say(language) if isinstance(each, Phrase) else each for each in sentences)
    return ("" if language == CHINESE else " ").join(filter(None, said))


def say_ranks(ranks: Iterable[int], language: int) -> str:
    return f"rank {rank_list(ranks)}" if language == CHINESE else name_ranks(ranks)


def say_range(least_ns: float, most_ns: float, language: int) -> str:
    """`3 to 5 ms`, or `3 ms` where both ends read the same."""
    least, most = milliseconds(least_ns), milliseconds(most_ns)
    return most if least == most else f"{least.removesuffix(' ms')} {'到' if language == CHINESE else 'to'} {most}"


@cache
def read_catalog(path: Path) -> Mapping[str, Any]:
    # Imported here, as most processes read one format or neither.
    if path.suffix == ".toml":
        import tomllib

        return tomllib.loads(path.read_text(encoding="utf-8"))
    import yaml

    return dict(yaml.load(path.read_bytes(), yaml.CSafeLoader))


def _word(name: str, value: Any, language: int) -> Any:
    """Text stays as it is. For any other value, the end of its name says how it reads."""
    if isinstance(value, str):
        return value
    if isinstance(value, Phrase):
        return value.say(language)
    if name.endswith("_range_ns"):
        return say_range(value[0], value[1], language)
    if name.endswith("_ns"):
        return milliseconds(value)
    return say_ranks(value, language) if name.endswith("ranks") else value
