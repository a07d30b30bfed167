"""MindSpore's parallel strategy, one JSON document cut into slices."""

import orjson

from npuscope_parser.readers.mindspore.parallel_strategy import read_document
from npuscope_parser.readers.raw.files.folder import Folder
from npuscope_parser.readers.reader import Reading

_STREAM = "Framework.parallel_strategy"


def read_strategy(folder: Folder) -> Reading | None:
    for name in (name for name in folder.stream_names() if name.startswith(_STREAM)):
        (path, data, _), *after_a_hole = folder.pieces(name)
        try:
            strategy = read_document(orjson.loads(b"" if after_a_hole else data.tobytes()))
        except AttributeError, TypeError, ValueError:
            folder.problems.add(path, "was left out: its slices do not join into a parallel strategy")
            continue
        folder.problems.unproven.add("parallel-strategy")
        return strategy
    return None
