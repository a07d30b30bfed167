"""Turns the NCCL kernels of a Kineto trace into communication ops and groups."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.tables.communication import COMM_OPS
from npuscope.tables.job import GROUPS
from npuscope_parser.columns import (
    bounds,
    by_start,
    map_labels,
    matches,
    one_of,
    take_or_null,
    to_numpy,
    where,
)
from npuscope_parser.readers.trace.process_groups import (
    DEFAULT_GROUP,
    P2P_TYPES,
    Communication,
    ProcessGroup,
    default_group,
    op_type_of,
)
from npuscope_parser.readers.values import count_or_none


def read_communication(kernels: pa.Table, launches: pa.Table, host: pa.Table, job: Mapping[str, Any]) -> Communication:
    """`launches` has a row per kernel. An op without a sequence number gets no name here, but one by its order."""
    # An all-to-all runs as a SendRecv kernel, so the call that launched a kernel says more than its name.
    names = (kernels["collective"], _launching_calls(launches, host), kernels["name"])
    op_types = pc.coalesce(*(map_labels(name, op_type_of).cast(pa.string()) for name in names), "collective")
    is_p2p = pa.array(one_of(op_types, P2P_TYPES))
    group_names, groups = _process_groups(kernels, is_p2p, job)
    numbered = pc.binary_join_element_wise(op_types, "sequence", kernels["sequence"].cast(pa.string()), "_")
    peers = [
        groups[name].place_of(peer) if name in groups and peer is not None else None
        for name, peer in zip(group_names.to_pylist(), kernels["global_peer"].to_pylist(), strict=True)
    ]
    ops = COMM_OPS.of(
        {name: kernels[name] for name in ("start_ns", "duration_ns", "stream", "element_count", "data_type")}
        | {
            "name": pc.if_else(is_p2p, None, numbered),
            "op_type": op_types,
            "is_p2p": is_p2p,
            "group_key": map_labels(group_names, lambda name: groups[name].key),
            "peer": pc.if_else(is_p2p, pa.array(peers, pa.int64()), None),
        }
    )
    rank = count_or_none(job.get("rank"))
    return Communication(ops, GROUPS.of_rows([group.row(rank) for group in groups.values()]))


def _launching_calls(launches: pa.Table, host: pa.Table) -> pa.ChunkedArray:
    """The name of the `nccl:` range in which each kernel was launched."""
    calls = where(host.select(["name", "thread", "start_ns", "duration_ns"]), matches(host["name"], "^nccl:"))
    calls = by_start(calls)
    (starts, ends), threads = bounds(calls), to_numpy(calls["thread"])
    moments, launch_threads = to_numpy(launches["host_ns"]), to_numpy(launches["thread"])
    call_of_kernel = np.full(len(launches), -1)
    for thread in np.unique(threads):
        own = np.flatnonzero(threads == thread)
        call = own[np.maximum(np.searchsorted(starts[own], moments, side="right") - 1, 0)]
        inside = (launch_threads == thread) & (starts[call] <= moments) & (moments <= ends[call])
        call_of_kernel[inside] = call[inside]
    return take_or_null(calls["name"], call_of_kernel)


def _process_groups(
    kernels: pa.Table, is_p2p: pa.ChunkedArray, job: Mapping[str, Any]
) -> tuple[pa.ChunkedArray, dict[str, ProcessGroup]]:
    """Each kernel's group name, and the groups by name."""
    world_size = count_or_none(job.get("world_size"))
    names = kernels["group_name"].cast(pa.string())
    # Older traces name no groups. Each group has a stream of its own, so one stream means the default group.
    if names.null_count == len(names) and len(pc.unique(kernels["stream"].filter(pc.invert(is_p2p)))) == 1:
        names = pc.if_else(is_p2p, names, DEFAULT_GROUP)
    groups = {DEFAULT_GROUP: default_group(world_size)} if world_size else {}
    for name in pc.unique(names).drop_null().to_pylist():
        (first,) = kernels.slice(pc.index(names, name).as_py(), 1).to_pylist()
        groups.setdefault(name, ProcessGroup(name, first["group_role"], _listed_ranks(first["group_ranks"])))
    for config in job.get("pg_config") or []:
        if (name := str(config.get("pg_name"))) in groups and config.get("ranks"):
            groups[name] = ProcessGroup(name, config.get("pg_desc"), config["ranks"])
    return names, groups


def _listed_ranks(text: str | None) -> list[int]:
    """A long list is cut short with `...`, and then tells nothing."""
    return json.loads(text) if text and re.fullmatch(r"\[[\d, ]*\]", text) else []
