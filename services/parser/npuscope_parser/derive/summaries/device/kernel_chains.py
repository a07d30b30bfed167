"""Finds the runs of vector kernels that recur, and so are worth fusing."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.intervals import Times
from npuscope.tables.device import KERNELS
from npuscope.tables.device_summaries import KERNEL_CHAINS
from npuscope_parser.columns import bounds, one_of, take, to_numpy
from npuscope_parser.derive.activity import Activity
from npuscope_parser.derive.summaries._buckets import Buckets, codes_of
from npuscope_parser.derive.summary import Summary
from npuscope_parser.readers.assembly import CaptureData

_VECTOR_CORES = ("AI_VECTOR_CORE", "MIX_AIV")
_FEWEST_KERNELS = 3
_NAMED_KERNEL_COUNT = 8
# A longer pause is a stall of its own, which fusing would not remove.
_LONGEST_GAP_NS = 2_000_000
_TRANSFER_BOUND_RATIO = 0.8


def build(data: CaptureData, activity: Activity | None) -> pa.Table:
    kernels = data.tables[KERNELS]
    if not activity or not len(kernels):
        return KERNEL_CHAINS.empty()
    starts, ends = bounds(kernels)
    firsts = _run_starts(kernels, activity, starts, ends)
    lengths = np.diff(firsts, append=len(kernels))
    labels = pc.coalesce(kernels["op_type"], kernels["name"])
    is_long = lengths >= _FEWEST_KERNELS
    if not is_long.any():
        return KERNEL_CHAINS.empty()
    signatures = _signatures(codes_of(labels), codes_of(kernels["input_shapes"]), firsts, lengths)[is_long]
    moving = pc.max_element_wise(kernels["vector_mte2_ratio"], kernels["vector_mte3_ratio"])
    is_transfer_bound = np.asarray(moving, np.float64) > _TRANSFER_BOUND_RATIO
    busy = np.add.reduceat(ends - starts, firsts)[is_long]
    transfer_bound = np.add.reduceat((ends - starts) * is_transfer_bound, firsts)[is_long]
    firsts, lengths = firsts[is_long], lengths[is_long]
    runs = Buckets([codes_of(kernels["step"])[firsts], signatures], busy)
    recurs = runs.counts > 1
    shown = runs.longest_rows[recurs]
    return KERNEL_CHAINS.of(
        {
            "step": take(kernels["step"], firsts[shown]),
            "name": _names(labels, firsts[shown], lengths[shown]),
            "detail": take(kernels["input_shapes"], firsts[shown]),
            "kernel_count": lengths[shown],
            "call_count": runs.counts[recurs],
            "total_ns": runs.sum(busy)[recurs],
            "transfer_bound_ns": runs.sum(transfer_bound)[recurs],
            "idle_ns": runs.sum(activity.idle.covered(starts[firsts], ends[firsts + lengths - 1]))[recurs],
            "device_start_ns": starts[firsts[shown]],
        }
    )


def _run_starts(kernels: pa.Table, activity: Activity, starts: Times, ends: Times) -> Times:
    """Each kernel that does not continue a run of vector kernels."""
    is_vector = one_of(kernels["core"], _VECTOR_CORES)
    continues = is_vector[1:] & is_vector[:-1] & (starts[1:] - ends[:-1] < _LONGEST_GAP_NS)
    continues &= (np.diff(to_numpy(kernels["stream"])) == 0) & (np.diff(to_numpy(kernels["step"])) == 0)
    continues &= np.diff(np.searchsorted(activity.communicating.starts, starts)) == 0
    return np.flatnonzero(np.append(True, ~continues))


def _signatures(labels: Times, shapes: Times, firsts: Times, lengths: Times) -> Times:
    """A small number that is the same for runs of the same kernels and shapes."""
    positions = np.arange(len(labels)) - np.repeat(firsts, lengths)
    weights = np.random.default_rng(0).integers(2**63, size=lengths.max())
    # The products wrap around, which a hash does not mind.
    hashes = np.add.reduceat((labels * (shapes.max() + 1) + shapes) * weights[positions], firsts)
    signatures: Times = np.unique(hashes, return_inverse=True)[1]
    return signatures


def _names(labels: pa.ChunkedArray, firsts: Times, lengths: Times) -> pa.Array:
    counts = np.minimum(lengths, _NAMED_KERNEL_COUNT)
    offsets = np.append(0, np.cumsum(counts))
    rows = np.repeat(firsts - offsets[:-1], counts) + np.arange(offsets[-1])
    return pc.binary_join(pa.ListArray.from_arrays(offsets, take(labels, rows).combine_chunks()), " > ")


SUMMARY = Summary(KERNEL_CHAINS, needs=(KERNELS,), build=build)
