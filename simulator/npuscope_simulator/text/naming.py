"""How the export spells times, groups and ops."""

from functools import cache

from npuscope_simulator.records import CommunicationOp, KernelRun

NONE = 4294967295  # the export's "no model" and "no subtask"
COMPUTE_STREAM = 2
GRAPH_MODEL = 47


def timestamp(epoch_ns: int) -> str:
    """Microseconds with three decimals, which a float could not hold."""
    digits = str(epoch_ns)
    return f"{digits[:-3]}.{digits[-3:]}"


@cache
def group_hash(group_id: str) -> str:
    high = low = 0
    for code in group_id.encode():
        high, low = (29 * high + code) % 2**32, (131 * low + code) % 2**32
    return str(high << 32 | low)


def model_id(run: KernelRun | CommunicationOp) -> int:
    return GRAPH_MODEL if run.in_graph else NONE


def op_name(op: CommunicationOp) -> str:
    return f"hcom_{op.type}__{group_hash(op.group.id)[-3:]}_{op.index}_1"
