"""The fixed set of operators and dtypes. A case can only name these, so no message carries code.

The probe has each operator as a device computes it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npuscope_probe.check.operators import NORM_EPSILON

Array = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Dtype:
    torch_name: str
    significant_bits: int
    # The gap between its values near zero.
    smallest: float
    tolerance: float


# The two short dtypes get eight times their rounding error. fp32's error comes from long sums instead.
DTYPES = {
    "fp32": Dtype("float32", 24, 2.0**-149, 1e-4),
    "fp16": Dtype("float16", 11, 2.0**-24, 2.0**-8),
    "bf16": Dtype("bfloat16", 8, 2.0**-133, 2.0**-5),
}


@dataclass(frozen=True)
class Operator:
    # How a case writes its shapes.
    layout: str
    # Inputs of the case's first shape. Each row of the output depends on the same row of these, and on no other.
    row_inputs: int
    reference: Callable[..., Array]
    dimension_count: int = 2
    shape_count: int = 1
    is_exact: bool = False


def _softmax(values: Array) -> Array:
    powers = np.exp(values - values.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _attention(query: Array, key: Array, value: Array) -> Array:
    heads = zip(query / np.sqrt(query.shape[-1]), key, value, strict=True)
    return np.stack([_softmax(queries @ keys.T) @ values for queries, keys, values in heads])


def _layer_norm(values: Array) -> Array:
    spread = np.sqrt(values.var(-1, keepdims=True) + NORM_EPSILON)
    return (values - values.mean(-1, keepdims=True)) / spread


_ROWS = "[rows, columns]"
OPERATORS = {
    "matmul": Operator("[[m, k], [k, n]]", 1, np.matmul, shape_count=2),
    "attention": Operator("[heads, sequence, head size]", 3, _attention, dimension_count=3),
    "softmax": Operator(_ROWS, 1, _softmax),
    "layer_norm": Operator(_ROWS, 1, _layer_norm),
    "add": Operator(_ROWS, 2, np.add),
    "mul": Operator(_ROWS, 2, np.multiply),
    "copy": Operator(_ROWS, 1, np.copy, is_exact=True),
}
