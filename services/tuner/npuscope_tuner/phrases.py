"""The calculators' prose, which phrases.toml has in each language."""

from pathlib import Path
from typing import Any

from npuscope.translation import Catalog

phrase = Catalog(Path(__file__).with_suffix(".toml"))


def say(key: str, language: int, /, **values: Any) -> str:
    return phrase(key, **values).say(language)
