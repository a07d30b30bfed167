"""How a device computes each operator. Each function takes the torch module, then the inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

NORM_EPSILON = 1e-5


def _attention(torch: Any, *inputs: Any) -> Any:
    """The fused kernels need a batch dimension."""
    return torch.nn.functional.scaled_dot_product_attention(*(tensor[None] for tensor in inputs))[0]


def _layer_norm(torch: Any, values: Any) -> Any:
    return torch.nn.functional.layer_norm(values, values.shape[-1:], eps=NORM_EPSILON)


ON_DEVICE: dict[str, Callable[..., Any]] = {
    "matmul": lambda torch, left, right: torch.matmul(left, right),
    "attention": _attention,
    "softmax": lambda torch, values: torch.softmax(values, -1),
    "layer_norm": _layer_norm,
    "add": lambda torch, left, right: torch.add(left, right),
    "mul": lambda torch, left, right: torch.mul(left, right),
    "copy": lambda torch, values: torch.clone(values),
}
