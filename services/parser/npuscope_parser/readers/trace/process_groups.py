"""What PyTorch's communication backends share: the types of ops, and process groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from npuscope.groups import encode_members, group_key

# The first pattern that fits a call's or kernel's name gives its type.
_OP_TYPES = {
    "all_?reduce|barrier": "allReduce",
    "all_?gather": "allGather",
    "reduce_?scatter": "reduceScatter",
    "all_?to_?all": "alltoall",
    "broadcast": "broadcast",
    "sendrecv": "batchSendRecv",
    "send": "send",
    "recv": "receive",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
}
P2P_TYPES = ("send", "receive", "batchSendRecv")
_ROLES = {
    "default_pg": "default_group",
    "undefined": None,
    "tensor_model_parallel_group": "tp",
    "pipeline_model_parallel_group": "pp",
    "data_parallel_group": "dp",
}
DEFAULT_GROUP = "0"


@dataclass(frozen=True)
class Communication:
    ops: pa.Table
    groups: pa.Table


@dataclass(frozen=True)
class ProcessGroup:
    name: str
    description: str | None
    members: Sequence[int]

    @property
    def key(self) -> str:
        """Groups that ranks create on their own can share a name."""
        return group_key(f"{self.name} {encode_members(self.members)}")

    def place_of(self, rank: int | None) -> int | None:
        return self.members.index(rank) if rank in self.members else None

    def row(self, rank: int | None) -> dict[str, Any]:
        description = (self.description or "undefined").lower()
        return {
            "group_key": self.key,
            "role": _ROLES.get(description, description.removeprefix("mesh_")),
            "local_rank": self.place_of(rank),
            "members": encode_members(self.members) or None,
        }


def op_type_of(name: str) -> str | None:
    return next((op_type for pattern, op_type in _OP_TYPES.items() if re.search(pattern, name, re.IGNORECASE)), None)


def default_group(world_size: int) -> ProcessGroup:
    return ProcessGroup(DEFAULT_GROUP, "default_pg", range(world_size))
