"""The HCCL tasks of each op. Level 0 does not describe them."""

import numpy as np
import pyarrow as pa

from npuscope.tables.communication import COMM_TASKS
from npuscope_parser.readers.raw.arrays import NO_ROW, Array, enclosing, find, labels, pick
from npuscope_parser.readers.raw.files.folder import Stream, select
from npuscope_parser.readers.raw.files.layouts import UNSET
from npuscope_parser.readers.raw.tables.comm_ops import Ops
from npuscope_parser.readers.raw.tables.work import Work
from npuscope_parser.readers.values import id_or_null

_LINKS = {0: "ON_CHIP", 1: "HCCS", 2: "PCIE", 3: "ROCE", 4: "SIO", 5: "HCCS_SW", 6: "STANDARD_ROCE"}
_TRANSPORTS = {0: "SDMA", 1: "RDMA", 2: "LOCAL"}
_RDMA_TYPES = {0: "RDMA_SEND_NOTIFY", 1: "RDMA_SEND_PAYLOAD"}
_RDMA = 1
_LARGEST_SIZE_BYTES = 2**48


def possible_task_infos(work: Work, stream: Stream) -> Array:
    """A record that names a rank outside its own group is damaged, or not of the layout that is assumed."""
    records = stream.records
    possible = (records["size"] >= 0) & (records["size"] < _LARGEST_SIZE_BYTES)
    for end in ("local_rank", "peer"):
        possible &= (records[end] < records["group_size"]) | (records[end] == UNSET) | (records["group_size"] == 0)
    work.folder.problems.count(stream.path, "impossible_transfers", (~possible).sum())
    return select(records, possible)


def read_comm_tasks(work: Work, ops: Ops, infos: Array) -> pa.Table:
    host, runs = work.host, work.runs
    rows = np.flatnonzero((ops.op_of_run != NO_ROW) & ~runs.has_subtasks)
    call = host.tasks.hccl_call[work.task[rows]]
    info_call = enclosing(host.hccl_calls, infos["thread"], infos["time"])
    info = np.where(call == NO_ROW, NO_ROW, find(info_call << 32 | infos["context"], call << 32 | runs.context[rows]))
    rows, info = rows[info != NO_ROW], info[info != NO_ROW]
    op = ops.op_of_run[rows]
    local_rank, peer, plane, transport = (infos[name][info] for name in ("local_rank", "peer", "plane", "transport"))
    main_plane = _main_planes(op, plane, ops.is_master[rows], (peer != local_rank) & (peer != UNSET), len(ops.table))
    return COMM_TASKS.of(
        {
            **work.times(rows),
            "op_name": ops.table["name"].combine_chunks().dictionary_encode().take(op),
            "plane": _ids(plane),
            "is_master": ops.is_master[rows] & (plane == main_plane[op]),
            "name": host.dictionaries.texts(infos["name"][info]),
            "local_rank": _ids(local_rank),
            "peer": _ids(peer),
            "engine": labels(transport, _TRANSPORTS.get),
            "link_type": labels(infos["link"][info], _LINKS.get),
            "rdma_type": labels(np.where(transport == _RDMA, infos["rdma_type"][info], UNSET), _RDMA_TYPES.get),
            "size_bytes": infos["size"][info],
        }
    )


def _main_planes(op: Array, plane: Array, is_master: Array, has_peer: Array, op_count: int) -> Array:
    """One call can run all of an op's planes. The exports then time the first that reaches another rank."""
    order = np.lexsort((plane, ~has_peer, ~is_master))
    return pick(plane[order], find(op[order], np.arange(op_count)), 0)


def _ids(values: Array) -> pa.Array:
    return id_or_null(pa.array(values.astype(np.int64)))
