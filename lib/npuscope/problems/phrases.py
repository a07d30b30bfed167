"""A problem as a phrase of phrases.toml, and as the store keeps it. A parse worker needs no more than this."""

import json
from pathlib import Path
from typing import Any

from npuscope.escaping import as_text
from npuscope.translation import ENGLISH, Catalog, Phrase

phrase = Catalog(Path(__file__).with_suffix(".toml"))

# Starts a note's message in every language, as released clients look for it.
NOTE_PREFIX = "note: "
NOTE_KINDS = ("unverified_format", "run_name")


def reason_of(error: Exception) -> Phrase | str:
    """The phrase that an error was raised with, or else its own words."""
    return error.args[0] if error.args and isinstance(error.args[0], Phrase) else str(error)


def kind_of(problem: Phrase) -> str:
    """As the catalog states it for the phrase, or else for the phrase's `reason`."""
    if kind := phrase.entries[problem.key].get("kind"):
        return str(kind)
    reason = problem.values.get("reason")
    return kind_of(reason) if isinstance(reason, Phrase) else "damaged"


def message_of(problem: Phrase, language: int) -> str:
    return (NOTE_PREFIX if kind_of(problem) in NOTE_KINDS else "") + as_text(problem.say(language))


def columns_of(problem: Phrase) -> dict[str, str]:
    """Its `message`, `kind` and `phrase` in the table `problems`."""
    encoded = json.dumps(problem, default=lambda each: {"key": each.key, **each.values})
    return {"message": message_of(problem, ENGLISH), "kind": kind_of(problem), "phrase": encoded}


def decode(encoded: str) -> Any:
    return json.loads(encoded, object_hook=lambda values: Phrase(phrase, values.pop("key"), values))
