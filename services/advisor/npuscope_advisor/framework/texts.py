"""The rules' text, from their YAML files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from npuscope.translation import read_catalog
from npuscope.wording import figure


@dataclass(frozen=True)
class RuleText:
    """A rule's text in one language."""

    title: str
    explanation: str
    summaries: Mapping[str, str]
    suggestions: Mapping[str, str]
    thresholds: Mapping[str, str] = field(default_factory=dict)
    needs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


def phrases(code: str) -> Mapping[str, Any]:
    """The text that belongs to no single rule."""
    return dict(read_catalog(Path(__file__).with_name("phrases.yaml"))[code])


def fill(template: str, figures: Mapping[str, float], words: Mapping[str, str]) -> str:
    return template.format_map({name: figure(name, value) for name, value in figures.items()} | dict(words))
