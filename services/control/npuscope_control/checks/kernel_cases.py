"""Cases in the shapes of a run's slowest kernels."""

import re
from math import prod
from typing import Any

from npuscope.check.cases import (
    LONGEST_SEQUENCE,
    MOST_ROW_VALUES,
    MOST_TENSOR_VALUES,
    MOST_WEIGHT_VALUES,
    Shape,
    new_case,
    validate_case,
)
from npuscope.errors import InvalidInputError, NotFoundError
from npuscope.store.run_data import RunData
from npuscope.v1.check_pb2 import CheckCase, GetRunCasesResponse
from npuscope.v1.run_pb2 import Skipped

_CASE_COUNT = 8
_SLOWEST = """
    SELECT op_type, input_shapes, input_dtypes, input_formats, output_shapes
    FROM kernel_sums WHERE op_type IS NOT NULL AND input_shapes IS NOT NULL
    GROUP BY ALL ORDER BY sum(total_ns) DESC, op_type, input_shapes LIMIT 200
"""
_OPERATORS = {
    "matmul": re.compile(r"(Batch)?MatMul(V\d)?|MatMulCommon", re.IGNORECASE),
    "attention": re.compile(r"FlashAttentionScore"),
    "softmax": re.compile(r"Softmax(V\d)?"),
    "layer_norm": re.compile(r"(Layer|Rms)Norm(V\d)?"),
    "add": re.compile(r"Add"),
    "mul": re.compile(r"Mul"),
    "copy": re.compile(r"TensorMove"),
}
_DTYPES = {"FLOAT": "fp32", "FLOAT32": "fp32", "FLOAT16": "fp16", "BF16": "bf16", "BFLOAT16": "bf16"}
_SHAPE = re.compile(r"[1-9][0-9]{0,11}(,[1-9][0-9]{0,11})*")
_ATTENTION_STATISTICS_DIMENSIONS = 4


def cases_of_run(run: RunData) -> GetRunCasesResponse:
    cases: dict[str, CheckCase] = {}
    left_out: dict[str, str] = {}
    for kernel in run.rows(_SLOWEST):
        try:
            case = _case_for(kernel)
            validate_case(case)
            cases.setdefault(case.name, case)
        except InvalidInputError as error:
            left_out.setdefault(kernel.op_type, str(error))
        if len(cases) == _CASE_COUNT:
            break
    if not cases:
        raise NotFoundError(
            f"no kernel of run {run.name} makes a case; that needs a Level1 capture with shapes, "
            f"and one of {', '.join(_OPERATORS)}"
        )
    skipped = [Skipped(name=name, reason=reason) for name, reason in left_out.items()]
    return GetRunCasesResponse(cases=cases.values(), skipped=skipped)


def _case_for(kernel: Any) -> CheckCase:
    operator = next((name for name, types in _OPERATORS.items() if types.fullmatch(kernel.op_type)), None)
    dtype = _DTYPES.get((kernel.input_dtypes or "").partition(";")[0].upper().removeprefix("DT_"))
    if not (operator and dtype):
        raise InvalidInputError("the check has no such operator or dtype")
    inputs, outputs = _shapes(kernel.input_shapes), _shapes(kernel.output_shapes or "")
    if not (inputs[0] and outputs[0]) or "FRACTAL" in (kernel.input_formats or ""):
        raise InvalidInputError("its shapes are not recorded, or are in a private format")
    if operator == "matmul":
        return new_case(operator, _matmul_shapes(inputs[0], outputs[0]), dtype)
    if operator == "attention":
        return new_case(operator, [_attention_shape(inputs[0], outputs[0])], dtype)
    columns = min(outputs[0][-1], MOST_ROW_VALUES)
    return new_case(operator, [(min(prod(outputs[0]), MOST_TENSOR_VALUES) // columns, columns)], dtype)


def _shapes(text: str) -> list[Shape]:
    parts = text.replace('"', "").replace(" ", "").split(";")
    return [tuple(map(int, part.split(","))) if _SHAPE.fullmatch(part) else () for part in parts]


def _matmul_shapes(left: Shape, output: Shape) -> list[Shape]:
    """Either input may be transposed, so the output tells which dimension is summed over."""
    rows = prod(output[:-1])
    if prod(left) % rows:
        raise InvalidInputError("its shapes do not make a plain product")
    depth = prod(left) // rows
    columns = min(output[-1], MOST_WEIGHT_VALUES // depth)
    return [(min(rows, MOST_TENSOR_VALUES // max(depth, columns)), depth), (depth, columns)]


def _attention_shape(query: Shape, statistics: Shape) -> Shape:
    """The query's layout varies, but the first output is always batch, heads, sequence and 8."""
    if len(statistics) != _ATTENTION_STATISTICS_DIMENSIONS or prod(query) % prod(statistics[:-1]):
        raise InvalidInputError("its shapes do not give the number of heads")
    batch, heads, sequence, _ = statistics
    size = prod(query) // (batch * heads * sequence)
    return batch * heads, min(sequence, LONGEST_SEQUENCE, MOST_ROW_VALUES // size), size
