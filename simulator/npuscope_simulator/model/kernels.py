"""The kernels of a transformer layer, with their shapes and what they take on a healthy device."""

from dataclasses import dataclass, replace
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
VOCABULARY = 32_768  # of a served model
QUERY_HEADS_PER_KV_HEAD = 8
CACHE_BLOCKS, CACHE_BLOCK_TOKENS = 4096, 128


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
    context: int = 0  # in decoding, the cached tokens of each request; 0 in training
    fused_matmuls: bool = False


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
ATTENTION_DECODE = ("add_norm", "qkv", "rotary", "cache", "paged_attention", "projection")
FEED_DECODE = ("add_norm", "up", "swiglu", "down")
# Of each block, the matmul that needs every tensor-parallel rank's input, and the one whose results they sum.
FIRST_MATMULS = ("qkv", "up", "down_input", "projection_input")
LAST_MATMULS = ("projection", "down", "up_input", "qkv_input")


@lru_cache(maxsize=1024)
def catalog(sizes: Sizes) -> dict[str, Kernel]:
    found = _layer(sizes) | (_decoding(sizes) if sizes.context else {})
    if sizes.fused_matmuls and sizes.context:
        found |= _fuse(found, LAST_MATMULS, "MatmulAllReduce", "npu::npu_mm_all_reduce_base")
    elif sizes.fused_matmuls:
        found |= _fuse(found, FIRST_MATMULS, "AllGatherMatmul", "npu::npu_all_gather_base_mm")
        found |= _fuse(found, LAST_MATMULS, "MatmulReduceScatter", "npu::npu_mm_reduce_scatter_base")
    return found


def _fuse(plain: dict[str, Kernel], names: tuple[str, ...], kernel_type: str, operator: str) -> dict[str, Kernel]:
    api = f"aclnn{kernel_type}"
    return {name: replace(plain[name], type=kernel_type, api=api, operator=operator, core=Core.MIXED) for name in names}


def _decoding(sizes: Sizes) -> dict[str, Kernel]:
    tokens, hidden = sizes.tokens, aligned(sizes.hidden)
    shard = aligned(hidden / sizes.tp)
    width = aligned(shard / QUERY_HEADS_PER_KV_HEAD, HEAD_SIZE)
    state, query, key = (tokens, hidden), (tokens, shard // HEAD_SIZE, HEAD_SIZE), (tokens, width)
    # Attention's shapes show the whole cache, but it reads only the keys and values of its requests.
    cache = (CACHE_BLOCKS, CACHE_BLOCK_TOKENS, width)
    attention_ns = FIXED_KERNEL_NS + 2 * tokens * sizes.context * width * BF16_BYTES // MEMORY_BYTES_PER_NS
    calls = "aclnnFusedInferAttentionScoreV3", "npu::npu_fused_infer_attention_score"
    return {
        "embed": vector("GatherV2", "aten::embedding", (), state),
        "add_norm": vector("AddRmsNorm", "npu::npu_add_rms_norm", (state, state, (hidden,)), state),
        "cache": vector("ScatterPaKvCache", "npu::npu_scatter_pa_kv_cache", (key, key), key),
        "paged_attention": Kernel(
            "FusedInferAttentionScore", *calls, Core.MIXED, (query, cache, cache), (query,), attention_ns
        ),
        "logits": linear("logits", tokens, hidden, aligned(VOCABULARY / sizes.tp))["logits"],
        "sample": vector("ArgMaxV2", "aten::argmax", ((tokens, VOCABULARY),), (tokens,)),
    }


def _layer(sizes: Sizes) -> dict[str, Kernel]:
    tokens, hidden = sizes.tokens, aligned(sizes.hidden)
    shard = aligned(hidden / sizes.tp)
    wide = aligned(8 / 3 * shard * (1 + sizes.widening))
    vocabulary = aligned(shard * sizes.head_share)
    state, gates, heads = (tokens, 1, hidden), (tokens, 2 * wide), (tokens, 1, shard)
    logits, weights = (tokens, vocabulary), (bucket_parameters(hidden, sizes.tp),)
    attention_flops = 2 * tokens * tokens * shard
    return {
        **linear("qkv", tokens, hidden, 3 * shard),
        **linear("projection", tokens, shard, hidden),
        **linear("up", tokens, hidden, 2 * wide),
        **linear("down", tokens, wide, hidden),
        **linear("head", tokens, hidden, vocabulary),
        "attention": _attention("FlashAttentionScore", "npu::npu_fusion_attention", heads, attention_flops),
        "attention_gradient": _attention(
            "FlashAttentionScoreGrad", "npu::npu_fusion_attention_grad", heads, 2.5 * attention_flops
        ),
        "norm": vector("RmsNorm", "npu::npu_rms_norm", (state, (hidden,)), state),
        "norm_gradient": vector("RmsNormGrad", "npu::npu_rms_norm_backward", (state, state), state),
        "rotary": vector("RotaryPositionEmbedding", "npu::npu_rotary_mul", (heads, (tokens, 1, HEAD_SIZE)), heads),
        "add": vector("Add", "aten::add", (state, state), state),
        "swiglu": vector("SwiGlu", "npu::npu_swiglu", (gates,), (tokens, wide)),
        "swiglu_gradient": vector("SwiGluGrad", "npu::npu_swiglu_backward", ((tokens, wide), gates), gates),
        "softmax": vector("LogSoftmaxV2", "aten::_log_softmax", (logits,), logits),
        "zero_gradients": vector("ZerosLike", "aten::zero_", (), weights),
        "gradient_norm": vector("LpNormV2", "aten::linalg_vector_norm", (weights,), (1,)),
        "adam": vector("ApplyAdamWV2", "npu::npu_apply_adam_w", (weights,) * 4, weights, is_float32=True),
    }


def linear(name: str, tokens: int, inner: int, outer: int) -> dict[str, Kernel]:
    """A linear layer's product, and those that give the gradients of its input and its weight."""
    source, weight, result = (tokens, inner), (outer, inner), (tokens, outer)
    weights_ns = inner * outer * BF16_BYTES // MEMORY_BYTES_PER_NS
    nominal_ns = FIXED_KERNEL_NS + max(2 * tokens * inner * outer // MATMUL_FLOPS_PER_NS, weights_ns)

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


def vector(
    kernel_type: str, operator: str, inputs: tuple[Shape, ...], output: Shape, is_float32: bool = False
) -> Kernel:
    moved_bytes = sum(map(prod, (*inputs, output))) * BF16_BYTES * (2 if is_float32 else 1)
    nominal_ns = FIXED_KERNEL_NS + moved_bytes // MEMORY_BYTES_PER_NS
    api = f"aclnn{kernel_type}"
    return Kernel(kernel_type, api, operator, Core.VECTOR, inputs or (output,), (output,), nominal_ns, is_float32)
