"""A gloo job on CPUs, where the host is the device: ops are the kernels, and gloo's ranges the collectives."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.intervals import Times
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import KERNELS
from npuscope.tables.host import LAUNCHES
from npuscope.tables.job import GROUPS
from npuscope.tables.schema import Table
from npuscope_parser.columns import Mask, bounds, by_start, map_labels, matches, one_of, take, to_numpy, where
from npuscope_parser.readers.trace.process_groups import P2P_TYPES, ProcessGroup, default_group, op_type_of
from npuscope_parser.readers.values import count_or_none

# Those of PyTorch's ops and of gloo's ranges.
OP_CATEGORIES = ("cpu_op", "Operator", "user_annotation")

_COLLECTIVE = "^gloo:"
# These can wait for other ranks, and so can any op around them.
_COMMUNICATES = "^gloo:|c10d|^record_param_comms"
_FETCH = r"^enumerate\(DataLoader\)"
# Steps and autograd's nodes only wrap the ops that have the shapes.
_WRAPPER = r"#|^autograd::engine|Backward\d+$"


def ran_on_cpus(host: pa.Table, job: Mapping[str, Any]) -> bool:
    """A GPU job that was profiled without its device can use gloo too, but its ops only launch the work."""
    uses_gpus = (
        re.fullmatch(r"\w+ccl", str(job.get("backend")))
        or one_of(host["kind"], ["api"]).any()
        or matches(host["name"], r"^\w+ccl:").any()
    )
    return bool(matches(host["name"], _COLLECTIVE).any()) and not uses_gpus


def device_tables(host: pa.Table, job: Mapping[str, Any]) -> dict[Table, pa.Table]:
    spans = by_start(where(host, one_of(host["kind"], ["op"])))
    kernels, collectives = _computing_ops(spans), where(spans, matches(spans["name"], _COLLECTIVE))
    group = _only_group(job)
    op_types = pc.coalesce(map_labels(collectives["name"], op_type_of).cast(pa.string()), "collective")
    is_p2p = one_of(op_types, P2P_TYPES)
    ops = {name: collectives[name] for name in ("start_ns", "duration_ns")} | {
        "stream": collectives["thread"],
        "op_type": op_types,
        "is_p2p": is_p2p,
        # A send or a receive does not name its peer.
        "group_key": pc.if_else(is_p2p, None, pa.scalar(group and group.key, pa.string())),
    }
    work = pa.concat_tables([kernels, collectives])
    # An op runs where and when it is called.
    launches = {"device_start_ns": work["start_ns"], "host_ns": work["start_ns"], "thread": work["thread"]}
    details = kernels.select(["name", "start_ns", "duration_ns", "input_shapes", "input_dtypes", "thread"])
    return {
        KERNELS: KERNELS.of(details.rename_columns({"thread": "stream"})),
        COMM_OPS: COMM_OPS.of(ops),
        LAUNCHES: LAUNCHES.of(launches),
        GROUPS: GROUPS.of_rows([group.row(count_or_none(job.get("rank")))] if group else []),
    }


def _only_group(job: Mapping[str, Any]) -> ProcessGroup | None:
    """A range does not name its group, so that is known only where every group is the whole job, or one rank."""
    world_size = count_or_none(job.get("world_size"))
    sizes = {count_or_none(config.get("pg_size")) for config in job.get("pg_config") or []}
    return default_group(world_size) if world_size and sizes <= {world_size, 1} else None


def _computing_ops(spans: pa.Table) -> pa.Table:
    """Each thread's outermost ops that cannot wait for another rank. Those of a data fetch are the fetch's time."""
    names, threads = spans["name"], to_numpy(spans["thread"])
    starts, ends = bounds(spans)
    communicates, fetches = matches(names, _COMMUNICATES), matches(names, _FETCH)
    is_op = ~one_of(spans["task_type"], ["user_annotation"]) & ~matches(names, _WRAPPER)
    chosen = []
    for thread in np.unique(threads):
        own = threads == thread
        calls = starts[own & communicates]
        holds_call = np.searchsorted(calls, starts) < np.searchsorted(calls, ends)
        rows = np.flatnonzero(own & ((is_op & ~holds_call & ~communicates) | fetches))
        rows = rows[np.lexsort((-ends[rows], starts[rows]))]
        chosen.append(rows[_is_outermost(starts[rows], ends[rows]) & ~fetches[rows]])
    return take(spans, np.sort(np.concatenate(chosen)))


def _is_outermost(starts: Times, ends: Times) -> Mask:
    """For spans that nest, in order of start and longest first."""
    return np.asarray(starts >= np.maximum.accumulate(np.append(0, ends))[:-1])
