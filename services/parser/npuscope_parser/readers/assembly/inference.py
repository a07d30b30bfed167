"""Fills in what no file states, but the capture as a whole makes evident."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.groups import group_key
from npuscope.tables.communication import COMM_OPS, COMM_TASKS, LINKS
from npuscope.tables.device import KERNELS
from npuscope_parser.columns import extremes, map_labels, one_of
from npuscope_parser.readers.assembly.capture_data import CaptureData
from npuscope_parser.readers.values import parse_op_name

_TYPE = r"(?P<type>[A-Z][A-Za-z0-9]*)"
_TYPE_IN_NAME = [
    re.compile(pattern)
    for pattern in (
        # aclnnMul_TransposeAiCore_Transpose: the call, its step, and the type.
        rf"aclnn[A-Za-z0-9]+_[A-Za-z0-9]+_{_TYPE}(_[a-z]+)?",
        # Default/network/Cast-op239, in a MindSpore graph.
        rf"(.*/)?{_TYPE}-op\d+",
        # What the graph engine inserts: trans_TransData_6 and Conv2D9_MemSet.
        rf"trans_{_TYPE}_\d+",
        r"\w+_(?P<type>MemSet)",
        # The type alone, or with a counter: RmsNorm, Conv2D3 and MatMulV21. A few types end in a digit of their own.
        r"(?P<type>Relu6|Atan2|Expm1|Exp2|Log2|Log10|(?=.*[a-z])[A-Z][A-Za-z0-9]*?(V\d)?)\d*",
    )
]
_LONGEST_NAME = 1_000
_WORLD_GROUP = "hccl_world_group"


def infer(data: CaptureData) -> None:
    # The names and links of other vendors' devices follow other rules.
    if data.facts.get("framework") != "kineto":
        _type_kernels(data)
        _tell_a3_from_a2(data)
        _find_world_group(data)


def type_in_name(name: str) -> str | None:
    found = (pattern.fullmatch(name) for pattern in _TYPE_IN_NAME if len(name) <= _LONGEST_NAME)
    return next((match["type"] for match in found if match), None)


def _type_kernels(data: CaptureData) -> None:
    """Level0 and traces record no types."""
    kernels = data.get(KERNELS)
    if kernels["op_type"].null_count:
        named = map_labels(kernels["name"], type_in_name).cast(pa.string())
        data.update(KERNELS, op_type=pc.coalesce(kernels["op_type"], named))


def _tell_a3_from_a2(data: CaptureData) -> None:
    """The profiler calls both Ascend910B. Only an A3 has switched HCCS, and SIO between its two dies."""
    if data.facts.get("chip") not in (None, "Ascend910B"):
        return
    links = (data.get(COMM_TASKS)["link_type"], data.get(LINKS)["transport"])
    if any(len(column) and one_of(column, ["HCCS_SW", "SIO"]).any() for column in links):
        data.facts["chip"] = "Ascend910_93"


def _find_world_group(data: CaptureData) -> None:
    """Older exports name no groups. A rank whose place in every op is its own number is in the whole job's group."""
    ops, rank = data.get(COMM_OPS), data.facts.get("rank")
    if ops["group_key"].null_count < len(ops) or extremes(data.get(COMM_TASKS)["local_rank"]) != (rank, rank):
        return
    if len(ops) and not any(parse_op_name(name)[1] for name in pc.unique(ops["name"]).drop_null().to_pylist()):
        data.update(COMM_OPS, group_key=pa.repeat(group_key(_WORLD_GROUP), len(ops)))
