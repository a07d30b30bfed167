"""Finds sequences of framework ops for which a fused op exists. Each op is one letter, so a pattern is a regex."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.intervals import Times
from npuscope.tables.device import KERNELS
from npuscope.tables.host import HOST_SPANS, LAUNCHES
from npuscope.tables.host_summaries import OP_PATTERNS
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import bounds, map_labels, matches, one_of, take, to_numpy, where
from npuscope_parser.derive.activity import Activity
from npuscope_parser.derive.step_numbers import step_on_host
from npuscope_parser.derive.summaries._buckets import Buckets, codes_of
from npuscope_parser.derive.summaries._timeline import outermost, spans_named, unexplained_idle
from npuscope_parser.derive.summary import Summary
from npuscope_parser.readers.assembly import CaptureData

# The first that fits at an op wins.
_PATTERNS = {
    "attention": "matmul (add|mul|div){0,2} (masked_fill|add)? softmax dropout? matmul",
    "rms_norm": "pow? mean add? rsqrt mul{1,2}",
    "rotary": "(chunk|slice){1,2} neg cat mul{0,2} add|mul neg cat mul add",
    "swiglu": "(chunk|slice){1,2} (silu mul|sigmoid mul mul)",
    "geglu": "(chunk|slice){1,2} gelu mul",
    "masked_softmax": "mul? masked_fill softmax|mul add softmax",
    "clip_grad_norm": "add reciprocal mul",
    "group_norm_silu": "group_norm silu",
    "add_layer_norm": "add layer_norm",
    "moe_permute": "argsort argsort index_select",
    "moe_unpermute": "index_select mul sum",
    "transpose_reshape": "(permute|transpose) (contiguous (reshape|view)|reshape)",
    "matmul_add": "matmul add_",
    "gelu": "gelu",
}
# Their ops work on the same rows, so a match must agree on the leading dimension where shapes were recorded.
_SAME_ROWS = ("rms_norm", "rotary", "swiglu", "geglu", "group_norm_silu", "add_layer_norm")
_WORD = re.compile(r"[a-z_]+")
_LETTERS = {
    op: chr(ord("A") + index % 26 + index // 26 * 32)
    for index, op in enumerate(sorted(set(_WORD.findall(" ".join(_PATTERNS.values())))))
}
_OTHER_OP = "."
_ANY_PATTERN = re.compile(
    "|".join(
        f"(?P<{name}>{_WORD.sub(lambda word: _LETTERS[word[0]], ops).replace(' ', '')})"
        for name, ops in _PATTERNS.items()
    )
)
_CANN_CALL = "AscendCL@aclnn"
_OP_OF_CALL = {"PowTensorScalar": "pow", "Adds": "add", "Muls": "mul", "Divs": "div"}
# Casts and views that models put between the ops of a pattern.
_TRANSPARENT = r"^aten::(to|type_as|unsqueeze|expand|empty|detach|result_type)$|@aclnn(Cast|\w+GetWorkspaceSize)$"
# Ops further apart than this are not one expression.
_LONGEST_GAP_NS = 5_000_000
_MATRIX_CORES = ("AI_CORE", "MIX_AIC")


def build(data: CaptureData, activity: Activity | None) -> pa.Table:
    # Without the framework's ops, CANN's calls show the same sequences, less the views.
    spans = spans_named(data, "^(aten|npu|c10d)::", "input_shapes") or spans_named(
        data, f"^{_CANN_CALL}", "input_shapes"
    )
    ops = outermost(spans)
    ops = where(ops, ~matches(ops["name"], _TRANSPARENT))
    starts, ends = bounds(ops)
    found = [(match.lastgroup, *match.span()) for match in _ANY_PATTERN.finditer(_as_letters(ops))]
    if not activity or not found:
        return OP_PATTERNS.empty()
    names, firsts, stops = (np.array(column) for column in zip(*found, strict=True))
    breaks = np.append(
        0, np.cumsum((starts[1:] - ends[:-1] > _LONGEST_GAP_NS) | (np.diff(to_numpy(ops["thread"])) != 0))
    )
    kept = (breaks[firsts] == breaks[stops - 1]) & (~np.isin(names, _SAME_ROWS) | _rows_agree(ops, firsts, stops))
    if not kept.any():
        return OP_PATTERNS.empty()
    patterns, firsts, stops = pa.array(names[kept]), firsts[kept], stops[kept]
    starts, ends = starts[firsts], ends[stops - 1]
    steps = step_on_host(data.tables[STEPS], starts)
    groups = Buckets([codes_of(steps), codes_of(patterns)], ends - starts)
    shown = groups.longest_rows
    return OP_PATTERNS.of(
        {
            "step": take(steps, shown),
            "name": take(patterns, shown),
            "detail": [" > ".join(ops["name"][firsts[row] : stops[row]].to_pylist()) for row in shown],
            "call_count": groups.counts,
            "op_count": groups.sum(stops - firsts),
            "longest_start_ns": starts[shown],
            "total_ns": groups.sum(_launched_ns(data, starts, ends)),
            "idle_ns": groups.sum(unexplained_idle(data, activity).covered(starts, ends)),
        }
    )


def _as_letters(ops: pa.Table) -> str:
    letters = map_labels(ops["name"], _letter)
    alphabet = np.array([ord(letter) for letter in letters.dictionary.to_pylist()], np.uint8)
    return alphabet[to_numpy(letters.indices)].tobytes().decode()


def _letter(name: str) -> str:
    """An in-place op counts as the plain one, unless a pattern names it."""
    op = name.removeprefix("aten::")
    if name.startswith(_CANN_CALL):
        call = name.removeprefix(_CANN_CALL)
        op = _OP_OF_CALL.get(call, call.lower())
    return _LETTERS.get(op) or _LETTERS.get(op.rstrip("_"), _OTHER_OP)


def _rows_agree(ops: pa.Table, firsts: Times, stops: Times) -> np.ndarray:
    """Whether the ops of each match have the same leading dimension in their largest input."""
    leading = codes_of(map_labels(ops["input_shapes"], _leading_dimension))
    changes = np.append(0, np.cumsum((np.diff(leading) != 0) & (leading[1:] > 0) & (leading[:-1] > 0)))
    return np.asarray(changes[firsts] == changes[stops - 1])


def _leading_dimension(shapes: str) -> str | None:
    return max(shapes.split(";"), key=lambda shape: (shape.count(","), len(shape))).partition(",")[0] or None


def _launched_ns(data: CaptureData, starts: Times, ends: Times) -> Times:
    """The time in the kernels launched in each window. Fusing leaves matrix products as they are."""
    kernels, launches = data.tables[KERNELS], data.get(LAUNCHES).sort_by("host_ns")
    kernels = where(kernels.select(["start_ns", "duration_ns"]), ~one_of(kernels["core"], _MATRIX_CORES))
    durations = kernels["duration_ns"].take(pc.index_in(launches["device_start_ns"], kernels["start_ns"]))
    running, moments = np.append(0, np.cumsum(to_numpy(durations, 0))), to_numpy(launches["host_ns"])
    return np.asarray(running[np.searchsorted(moments, ends, side="right")] - running[np.searchsorted(moments, starts)])


SUMMARY = Summary(OP_PATTERNS, needs=(HOST_SPANS, KERNELS, STEPS), build=build)
