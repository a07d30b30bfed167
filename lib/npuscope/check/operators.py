"""The fixed set of operators and dtypes. A case can only name these, so no message carries code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
_NORM_EPSILON = 1e-5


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
    # Takes the torch module, then the inputs.
    on_device: Callable[..., Any]
    dimension_count: int = 2
    shape_count: int = 1
    is_exact: bool = False


def _softmax(values: Array) -> Array:
    powers = np.exp(values - values.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _attention(query: Array, key: Array, value: Array) -> Array:
    heads = zip(query / np.sqrt(query.shape[-1]), key, value, strict=True)
    return np.stack([_softmax(queries @ keys.T) @ values for queries, keys, values in heads])


def _attention_on_device(torch: Any, *inputs: Any) -> Any:
    """The fused kernels need a batch dimension."""
    return torch.nn.functional.scaled_dot_product_attention(*(tensor[None] for tensor in inputs))[0]


def _layer_norm(values: Array) -> Array:
    spread = np.sqrt(values.var(-1, keepdims=True) + _NORM_EPSILON)
    return (values - values.mean(-1, keepdims=True)) / spread


def _layer_norm_on_device(torch: Any, values: Any) -> Any:
    return torch.nn.functional.layer_norm(values, values.shape[-1:], eps=_NORM_EPSILON)


_ROWS = "[rows, columns]"
OPERATORS = {
    "matmul": Operator("[[m, k], [k, n]]", 1, np.matmul, lambda torch, *pair: torch.matmul(*pair), shape_count=2),
    "attention": Operator("[heads, sequence, head size]", 3, _attention, _attention_on_device, dimension_count=3),
    "softmax": Operator(_ROWS, 1, _softmax, lambda torch, values: torch.softmax(values, -1)),
    "layer_norm": Operator(_ROWS, 1, _layer_norm, _layer_norm_on_device),
    "add": Operator(_ROWS, 2, np.add, lambda torch, *pair: torch.add(*pair)),
    "mul": Operator(_ROWS, 2, np.multiply, lambda torch, *pair: torch.mul(*pair)),
    "copy": Operator(_ROWS, 1, np.copy, lambda torch, values: torch.clone(values), is_exact=True),
}
