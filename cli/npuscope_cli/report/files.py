"""The report's files, and where commands may write."""

import os
from pathlib import Path

import orjson

from npuscope.captures.discovery import enclosing_capture
from npuscope.errors import InvalidInputError
from npuscope.store.settings import default_data_dir
from npuscope.v1.report_pb2 import Report
from npuscope_cli.writing import whole_files, writing_to

PAGE_NAME = "report.html"
JSON_NAME = "report.json"
_PAGE_MARK = b'<meta name="generator" content="npuscope">'
_HEAD_BYTES = 1_024
_JSON_FIELDS = {"run", "coverage", "causes", "findings", "problems", "skipped", "steps"}


def refuse_inside(input_path: Path, target: Path, option: str) -> None:
    searched = enclosing_capture(input_path.resolve()) if input_path.is_dir() else input_path.resolve()
    if target.resolve().is_relative_to(searched):
        raise InvalidInputError(
            f"{target} is inside the input folder, which is never written to; give another {option}"
        )


def refuse_store_inside(input_path: Path, data_dir: Path | None, server: str | None) -> None:
    if not server:
        refuse_inside(input_path, data_dir or default_data_dir(), "--data-dir")


def remove_report_files(folder: Path) -> None:
    """So that an earlier report cannot pass for that of a command which then fails. Refuses anyone else's files."""
    checks = {folder / PAGE_NAME: _is_our_page, folder / JSON_NAME: _is_our_json}
    present = [path for path in checks if os.path.lexists(path)]
    for path in present:
        if not (path.is_file() and checks[path](path)):
            raise InvalidInputError(f"{path} is not a report of npuscope's; move it, or give another --out")
    for path in present:
        with writing_to(path):
            path.unlink(missing_ok=True)


def write_report_files(folder: Path, page: str, json: bytes) -> None:
    with whole_files(folder, {JSON_NAME: json, PAGE_NAME: page.encode()}):
        remove_report_files(folder)


def _is_our_page(path: Path) -> bool:
    with path.open("rb") as file:
        return _PAGE_MARK in file.read(_HEAD_BYTES)


def _is_our_json(path: Path) -> bool:
    try:
        fields = orjson.loads(path.read_bytes())
    except orjson.JSONDecodeError:
        return False
    return isinstance(fields, dict) and _JSON_FIELDS <= fields.keys() <= set(Report.DESCRIPTOR.fields_by_name)
