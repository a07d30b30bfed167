"""profiler_info_N.json, from torch_npu or MindSpore: the rank, versions and profiler options."""

import json
import re

from npuscope.captures.kinds import FileKind
from npuscope.tables.job import RANKS, SETTINGS
from npuscope_parser.readers.json_file import read_json_object
from npuscope_parser.readers.reader import Reader, Reading, Source
from npuscope_parser.readers.values import count_or_none

_MINDSPORE_KEYS = ("ms_version", "ms_profiler_info", "profiler_parameters", "context_mode")


def read(source: Source) -> Reading:
    info = read_json_object(source.paths[0])
    config = info.get("config") or {}
    sections = (config.get("common_config"), config.get("experimental_config"), info.get("profiler_parameters"))
    options = {name.lstrip("_"): value for section in sections for name, value in (section or {}).items()}
    level = re.search(r"\d", str(options.get("profiler_level", "")))
    facts = {
        "rank": count_or_none(info.get("rank_id")),
        "world_size": count_or_none(info.get("rank_size")),
        "pp_size": count_or_none(info.get("stage_num")),
        "level": int(level[0]) if level else None,
        "framework": "mindspore" if any(key in info for key in _MINDSPORE_KEYS) else "torch_npu",
        "framework_version": info.get("torch_npu_version") or info.get("ms_version"),
        "cann_version": info.get("cann_version"),
        "end_ns": count_or_none((info.get("end_info") or {}).get("collectionTimeEnd")),
    }
    settings = [{"kind": "profiler", "name": name, "value": json.dumps(value)} for name, value in options.items()]
    return Reading({SETTINGS: SETTINGS.of_rows(settings)}, facts=facts)


READER = Reader(FileKind.PROFILER_INFO, (RANKS, SETTINGS), precedence=10, read=read)
