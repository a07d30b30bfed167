"""parallel_strategy_N.json: how MindSpore split the job into stages."""

import json
from collections.abc import Mapping
from typing import Any

from npuscope.captures.kinds import FileKind
from npuscope.tables.job import PARALLEL_STRATEGY, RANKS
from npuscope_parser.readers.json_file import read_json_object
from npuscope_parser.readers.reader import Reader, Reading, Source
from npuscope_parser.readers.values import count_or_none


def read_document(document: Mapping[str, Any]) -> Reading:
    """The raw data holds the same document."""
    config = document.get("config") or {}
    stages = [_stage_ranks(stage) for stage in config.get("stageDevices") or []]
    stage_count = count_or_none(config.get("stage_num")) or len(stages) or None
    strategy = {
        "parallel_type": config.get("parallelType"),
        "stage_count": stage_count,
        "stage": count_or_none(config.get("stageId")),
        "stage_devices": json.dumps(stages) if stages else None,
    }
    facts = {
        "rank": count_or_none(config.get("rankId")),
        "framework": "mindspore",
        "pp_size": stage_count,
        "world_size": sum(map(len, stages)) if len(stages) == stage_count else None,
    }
    return Reading({PARALLEL_STRATEGY: PARALLEL_STRATEGY.of_rows([strategy])}, facts=facts)


def _stage_ranks(stage: Any) -> list[int]:
    """A plain list, or protobuf's JSON form of a shape, which leaves out a size of 0."""
    if isinstance(stage, dict):
        return [int(dimension.get("size", 0)) for dimension in stage.get("dim", [])]
    return [int(rank) for rank in stage]


def read(source: Source) -> Reading:
    return read_document(read_json_object(source.paths[0]))


READER = Reader(FileKind.PARALLEL_STRATEGY, (PARALLEL_STRATEGY, RANKS), precedence=12, read=read)
