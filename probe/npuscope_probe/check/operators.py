"""How a device computes each operator. Each function takes the torch module, then the inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

NORM_EPSILON = 1e-5


def _attention(torch: Any, *inputs: Any) -> Any:
    """The fused kernels need a batch dimension."""
    return torch.nn.functional.scaled_dot_product_attention(*(tensor[None] for tensor in inputs))[0]


def _layer_norm(torch: Any, *inputs: Any) -> Any:
    (values,) = inputs
    return torch.nn.functional.layer_norm(values, values.shape[-1:], eps=NORM_EPSILON)


def _softmax(torch: Any, *inputs: Any) -> Any:
    return torch.softmax(*inputs, -1)


def _torch_function(name: str) -> Callable[..., Any]:
    def call(torch: Any, *inputs: Any) -> Any:
        return getattr(torch, name)(*inputs)

    return call


ON_DEVICE: dict[str, Callable[..., Any]] = {
    "matmul": _torch_function("matmul"),
    "attention": _attention,
    "softmax": _softmax,
    "layer_norm": _layer_norm,
    "add": _torch_function("add"),
    "mul": _torch_function("mul"),
    "copy": _torch_function("clone"),
}
