"""Reads an export's smaller JSON files."""

from pathlib import Path
from typing import Any

import orjson

from npuscope.errors import InvalidInputError, LimitError
from npuscope.problems.phrases import phrase

# These files are loaded whole, which takes several times their size.
MOST_JSON_BYTES = 2**30
# orjson's own limit.
MOST_JSON_DEPTH = 1024


def too_deep() -> LimitError:
    return LimitError(phrase("deep_json", limit=MOST_JSON_DEPTH))


def read_json_object(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MOST_JSON_BYTES:
        raise LimitError(phrase("large_json", limit=MOST_JSON_BYTES // 2**20))
    try:
        document = orjson.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        if "depth" in str(error):
            raise too_deep() from error
        raise InvalidInputError(phrase("invalid_json", reason=str(error))) from error
    if not isinstance(document, dict):
        raise InvalidInputError(phrase("no_json_object"))
    return document
