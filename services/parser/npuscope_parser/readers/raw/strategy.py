"""MindSpore's parallel strategy, one JSON document cut into slices."""

import orjson

from npuscope.problems.phrases import phrase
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
            folder.problems.add(path, phrase("file_left_out", reason=phrase("unjoined_strategy")))
            continue
        folder.problems.unproven.add("parallel-strategy")
        return strategy
    return None
