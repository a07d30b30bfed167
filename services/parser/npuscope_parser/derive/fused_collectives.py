"""Kernels that communicate, such as MoeDistributeDispatch. Counted as compute, their waiting would blame the victim."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import COMMUNICATION_KERNEL, KERNELS
from npuscope.tables.kernel_kinds import FUSED_COLLECTIVE, FUSED_COLLECTIVES
from npuscope_parser.columns import Mask, map_labels, matches, where
from npuscope_parser.readers.assembly import CaptureData


def is_of_kind(kernels: pa.Table, pattern: str) -> Mask:
    """By the operator type where there is one, as a helper kernel is named after the call that launched it."""
    has_type = np.asarray(kernels["op_type"].is_valid())
    return np.where(has_type, matches(kernels["op_type"], pattern), matches(kernels["name"], pattern))


def add_fused_collectives(data: CaptureData) -> None:
    """Gives each such kernel a row in `comm_ops`. No capture records its group, which the model works out."""
    kernels = data.get(KERNELS).select(["step", "name", "op_type", "start_ns", "duration_ns", "stream"])
    fused = where(kernels, is_of_kind(kernels, FUSED_COLLECTIVE))
    fused = where(fused, ~matches(fused["name"], COMMUNICATION_KERNEL))
    if len(fused):
        op_types = map_labels(pc.coalesce(fused["op_type"], fused["name"]), _op_type)
        ops = COMM_OPS.of(fused.drop_columns(["name", "op_type"]).append_column("op_type", op_types))
        data.tables[COMM_OPS] = pa.concat_tables([data.get(COMM_OPS), ops])


def _op_type(label: str) -> str:
    return next(op_type for op_type, pattern in FUSED_COLLECTIVES.items() if re.search(pattern, label))
