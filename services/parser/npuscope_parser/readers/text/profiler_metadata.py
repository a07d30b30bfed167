"""profiler_metadata.json: parallel sizes, groups and environment variables."""

from collections.abc import Mapping
from typing import Any

from npuscope.captures.kinds import FileKind
from npuscope.groups import encode_members, group_key
from npuscope.job_environment import KEPT_VARIABLES
from npuscope.tables.job import GROUPS, RANKS, SETTINGS
from npuscope_parser.readers.json_file import read_json_object
from npuscope_parser.readers.reader import Reader, Reading, Source

_DISTRIBUTED_ARGS = {
    "rank": "rank",
    "world_size": "world_size",
    "tp_size": "tensor_model_parallel_size",
    "pp_size": "pipeline_model_parallel_size",
    "dp_size": "data_parallel_size",
    "cp_size": "context_parallel_size",
    "ep_size": "expert_model_parallel_size",
}


def read_metadata(metadata: Mapping[str, Any]) -> Reading:
    arguments = metadata.get("distributed_args", {})
    facts = {column: int(arguments[key]) for column, key in _DISTRIBUTED_ARGS.items() if arguments.get(key) is not None}
    groups = []
    for group_id, group in metadata.get("parallel_group_info", {}).items():
        role, local_rank, members = group.get("group_name"), group["group_rank"], group["global_ranks"]
        groups.append(
            {
                "group_key": group_key(group_id),
                "role": role,
                "local_rank": local_rank,
                "members": encode_members(members),
            }
        )
        facts.setdefault("rank", members[local_rank])
        if role == "default_group":
            facts.setdefault("world_size", len(members))
    environment = metadata.get("ENV_VARIABLES", {})
    settings = [
        {"kind": "environment", "name": name, "value": str(value)}
        for name, value in environment.items()
        if name in KEPT_VARIABLES
    ]
    tables = {GROUPS: GROUPS.of_rows(groups), SETTINGS: SETTINGS.of_rows(settings)}
    return Reading(tables, facts=facts | {"run_name": metadata.get("npuscope_run")})


def read(source: Source) -> Reading:
    return read_metadata(read_json_object(source.paths[0]))


READER = Reader(FileKind.PROFILER_METADATA, (RANKS, GROUPS, SETTINGS), precedence=11, read=read)
