"""The kernels of a transformer layer, with their shapes and what they take on a healthy device."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from math import prod

Shape = tuple[int, ...]

ALIGNMENT = 256  # elements: 512 bytes of bf16
HEAD_SIZE = 128
BF16_BYTES = 2
BUCKETS_PER_LAYER = 2  # of gradients: one is ready after each block's backward pass
MATMUL_FLOPS_PER_NS = 270_000
ATTENTION_FLOPS_PER_NS = 150_000
MEMORY_BYTES_PER_NS = 1_300
FIXED_KERNEL_NS = 3_000


class Core(Enum):
    CUBE = auto()
    VECTOR = auto()
    MIXED = auto()


@dataclass(frozen=True, eq=False)
class Kernel:
    type: str
    api: str  # the CANN call that launches it
    operator: str  # the framework operator that makes that call
    core: Core
    inputs: tuple[Shape, ...]
    outputs: tuple[Shape, ...]
    nominal_ns: int
    is_float32: bool = False

    @property
    def name(self) -> str:
        return f"{self.api}_{self.type}_{self.type}"


@dataclass(frozen=True)
class Sizes:
    tokens: int
    hidden: int
    tp: int
    widening: float = 0.0  # how much wider than usual the feed-forward block is
    head_share: float = 0.0  # an output head's width, in units of `hidden`


def aligned(size: float, unit: int = ALIGNMENT) -> int:
    return max(1, round(size / unit)) * unit


def bucket_parameters(hidden: int, tp: int) -> int:
    """On one rank. A layer has 12 x hidden x hidden parameters in all."""
    return 12 * aligned(hidden) * aligned(hidden / tp) // BUCKETS_PER_LAYER


ATTENTION_FORWARD = ("norm", "qkv", "rotary", "attention", "projection")
FEED_FORWARD = ("add", "norm", "up", "swiglu", "down")
FEED_BACKWARD = ("down_input", "down_weight", "swiglu_gradient", "up_weight", "up_input")
ATTENTION_BACKWARD = ("projection_input", "projection_weight", "attention_gradient", "qkv_weight", "qkv_input")
HEAD_FORWARD = ("head", "softmax")
HEAD_BACKWARD = ("head_input", "head_weight")


@lru_cache(maxsize=1024)
def catalog(sizes: Sizes) -> dict[str, Kernel]:
    tokens, hidden = sizes.tokens, aligned(sizes.hidden)
    shard = aligned(hidden / sizes.tp)
    wide = aligned(8 / 3 * shard * (1 + sizes.widening))
    vocabulary = aligned(shard * sizes.head_share)
    state, gates, heads = (tokens, 1, hidden), (tokens, 2 * wide), (tokens, 1, shard)
    logits, weights = (tokens, vocabulary), (bucket_parameters(hidden, sizes.tp),)
    attention_flops = 2 * tokens * tokens * shard
    return {
        **_linear("qkv", tokens, hidden, 3 * shard),
        **_linear("projection", tokens, shard, hidden),
        **_linear("up", tokens, hidden, 2 * wide),
        **_linear("down", tokens, wide, hidden),
        **_linear("head", tokens, hidden, vocabulary),
        "attention": _attention("FlashAttentionScore", "npu::npu_fusion_attention", heads, attention_flops),
        "attention_gradient": _attention(
            "FlashAttentionScoreGrad", "npu::npu_fusion_attention_grad", heads, 2.5 * attention_flops
        ),
        "norm": _vector("RmsNorm", "npu::npu_rms_norm", (state, (hidden,)), state),
        "norm_gradient": _vector("RmsNormGrad", "npu::npu_rms_norm_backward", (state, state), state),
        "rotary": _vector("RotaryPositionEmbedding", "npu::npu_rotary_mul", (heads, (tokens, 1, HEAD_SIZE)), heads),
        "add": _vector("Add", "aten::add", (state, state), state),
        "swiglu": _vector("SwiGlu", "npu::npu_swiglu", (gates,), (tokens, wide)),
        "swiglu_gradient": _vector("SwiGluGrad", "npu::npu_swiglu_backward", ((tokens, wide), gates), gates),
        "softmax": _vector("LogSoftmaxV2", "aten::_log_softmax", (logits,), logits),
        "zero_gradients": _vector("ZerosLike", "aten::zero_", (), weights),
        "gradient_norm": _vector("LpNormV2", "aten::linalg_vector_norm", (weights,), (1,)),
        "adam": _vector("ApplyAdamWV2", "npu::npu_apply_adam_w", (weights,) * 4, weights, is_float32=True),
    }


def _linear(name: str, tokens: int, inner: int, outer: int) -> dict[str, Kernel]:
    """A linear layer's product, and those that give the gradients of its input and its weight."""
    source, weight, result = (tokens, inner), (outer, inner), (tokens, outer)
    nominal_ns = FIXED_KERNEL_NS + 2 * tokens * inner * outer // MATMUL_FLOPS_PER_NS

    def product(left: Shape, right: Shape, output: Shape) -> Kernel:
        return Kernel("MatMulV3", "aclnnMatmul", "aten::matmul", Core.CUBE, (left, right), (output,), nominal_ns)

    return {
        name: product(source, weight, result),
        f"{name}_input": product(result, weight, source),
        f"{name}_weight": product(result, source, weight),
    }


def _attention(kernel_type: str, operator: str, heads: Shape, flops: float) -> Kernel:
    nominal_ns = FIXED_KERNEL_NS + int(flops / ATTENTION_FLOPS_PER_NS)
    statistics = (1, heads[-1] // HEAD_SIZE, heads[0], 8)
    outputs = (statistics, statistics, heads)
    return Kernel(kernel_type, f"aclnn{kernel_type}", operator, Core.MIXED, (heads,) * 3, outputs, nominal_ns)


def _vector(
    kernel_type: str, operator: str, inputs: tuple[Shape, ...], output: Shape, is_float32: bool = False
) -> Kernel:
    moved_bytes = sum(map(prod, (*inputs, output))) * BF16_BYTES * (2 if is_float32 else 1)
    nominal_ns = FIXED_KERNEL_NS + moved_bytes // MEMORY_BYTES_PER_NS
    api = f"aclnn{kernel_type}"
    return Kernel(kernel_type, api, operator, Core.VECTOR, inputs or (output,), (output,), nominal_ns, is_float32)
