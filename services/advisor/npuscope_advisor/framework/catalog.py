"""Finds the rules, in this package and behind entry points, and applies a request's choices to them."""

import inspect
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from npuscope.errors import InvalidInputError
from npuscope.plugins import declared_in
from npuscope.translation import read_catalog
from npuscope_advisor import rules
from npuscope_advisor.framework.rule import Need, Rule
from npuscope_advisor.framework.texts import RuleText, phrases

ENTRY_POINT_GROUP = "npuscope.rules"
_PLUGIN_TOPIC = "plugins"


@dataclass(frozen=True)
class Entry:
    """A rule with the contents of its YAML file."""

    name: str
    topic: str
    rule: Rule
    thresholds: Mapping[str, float]
    # By language code.
    texts: Mapping[str, RuleText]

    def need_text(self, need: Need, code: str) -> Mapping[str, str]:
        """`what` the input is, and `how` to capture it."""
        return self.texts[code].needs.get(need.name) or phrases(code)["needs"][need.name]


@dataclass(frozen=True)
class Catalog:
    entries: Sequence[Entry]
    # Why an entry point could not be loaded, by its name.
    broken: Mapping[str, str]

    def choose(self, select: Collection[str], ignore: Collection[str] = ()) -> Catalog:
        """Each name is a rule or a topic. A rule's own name outweighs its topic."""
        topics = {entry.name: entry.topic for entry in self.entries} | dict.fromkeys(self.broken, _PLUGIN_TOPIC)
        for name in (*select, *ignore):
            _check_known(name, {*topics, *topics.values()}, "there is no rule or topic named")

        def is_chosen(name: str) -> bool:
            if name in ignore or name in select:
                return name not in ignore
            return topics[name] not in ignore and (not select or topics[name] in select)

        return Catalog(
            [entry for entry in self.entries if is_chosen(entry.name)],
            {name: reason for name, reason in self.broken.items() if is_chosen(name)},
        )

    def thresholds(self, overrides: Mapping[str, float]) -> dict[str, dict[str, float]]:
        """Each rule's thresholds, given overrides by names such as `slow-dataloader.slow_fetch_ms`."""
        values = {entry.name: dict(entry.thresholds) for entry in self.entries}
        for full_name, value in sorted(overrides.items()):
            rule, _, name = full_name.partition(".")
            _check_known(rule, values, "the thresholds name no known rule:")
            _check_known(name, values[rule], f"{rule} has no threshold named")
            is_ratio = name.endswith("_ratio")
            if not (math.isfinite(value) and 0 <= value <= (1 if is_ratio else math.inf)):
                expected = "from 0 to 1 (0.05 is 5%)" if is_ratio else "a number of 0 or more"
                raise InvalidInputError(f"the threshold {full_name} must be {expected}, not {value:g}")
            values[rule][name] = value
        return values


@cache
def catalog() -> Catalog:
    entries = [_load(rule, is_plugin=False) for rule in declared_in(rules, "RULE", Rule)]
    broken = {}
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        try:
            entry = _load(point.load(), is_plugin=True)
            if any(entry.name in (other.name, other.topic) for other in entries):
                raise ValueError(f"the name {entry.name} is taken")
            entries.append(entry)
        except Exception as error:  # A broken plugin must not cost the other rules.
            broken[point.name] = f"{type(error).__name__}: {error}"
    return Catalog(entries, broken)


def _load(rule: Rule, *, is_plugin: bool) -> Entry:
    path = Path(inspect.getfile(rule.check))
    content = read_catalog(path.with_suffix(".yaml"))
    entry = Entry(
        name=path.stem.replace("_", "-"),
        topic=_PLUGIN_TOPIC if is_plugin else path.parent.name,
        rule=rule,
        thresholds={name: float(value) for name, value in content.get("thresholds", {}).items()},
        texts={code: RuleText(**content.get(code, content["en"])) for code in ("en", "zh")},
    )
    for need in (*rule.needs, *rule.partly_needs):
        if not all(need.name in (*text.needs, *phrases(code)["needs"]) for code, text in entry.texts.items()):
            raise ValueError(f"{path.stem}.yaml has no text for the need {need.name}")
    return entry


def _check_known(name: str, known: Collection[str], complaint: str) -> None:
    if name not in known:
        close = get_close_matches(name[:100], known, n=1)
        hint = f"did you mean {close[0]}?" if close else "see `npuscope rules`"
        raise InvalidInputError(f"{complaint} {name[:100]!r}; {hint}")
