"""The kernels of a mixture-of-experts block, on one rank."""

from dataclasses import replace
from functools import lru_cache

from npuscope_simulator.model import kernels
from npuscope_simulator.model.kernels import Core, Kernel, Shape, Sizes

TOP_K = 4
EXPERTS_PER_RANK = 2
ROUTER_WIDTH = 128
WIDTH_SHARE = 2 / 3  # an expert's width, in units of the hidden size

FORWARD = ("expert_up", "expert_swiglu", "expert_down")
BACKWARD = ("expert_down", "expert_down", "expert_swiglu_gradient", "expert_up", "expert_up")


@lru_cache(maxsize=4096)
def catalog(sizes: Sizes, rows: int, buffer_rows: int) -> dict[str, Kernel]:
    """The rank's experts get `rows` tokens. Shapes show `buffer_rows`, which a fused dispatch fixes in advance."""
    hidden, tokens = kernels.aligned(sizes.hidden), max(sizes.tokens // sizes.tp, 1)
    wide = kernels.aligned(WIDTH_SHARE * hidden * (1 + sizes.widening))
    own, copies, choices = (tokens, hidden), (tokens * TOP_K, hidden), (tokens, TOP_K)

    def routing(kernel_type: str, operator: str, source: Shape, result: Shape) -> Kernel:
        """Its time goes with the rank's own tokens, whatever the size of the experts' buffer."""
        kernel = kernels.vector(kernel_type, f"npu::{operator}", (own,), copies)
        return replace(kernel, inputs=(source, choices), outputs=(result,))

    def activation(kernel_type: str, operator: str, outer: int) -> Kernel:
        kernel = kernels.vector(kernel_type, f"npu::{operator}", ((rows, 2 * wide),), (rows, outer))
        return replace(kernel, inputs=((buffer_rows, 2 * wide),), outputs=((buffer_rows, outer),))

    def grouped_matmul(inner: int, outer: int) -> Kernel:
        weights_ns = EXPERTS_PER_RANK * inner * outer * kernels.BF16_BYTES // kernels.MEMORY_BYTES_PER_NS
        nominal_ns = kernels.FIXED_KERNEL_NS + weights_ns + 2 * rows * inner * outer // kernels.MATMUL_FLOPS_PER_NS
        inputs = (buffer_rows, inner), (EXPERTS_PER_RANK, inner, outer), (EXPERTS_PER_RANK,)
        calls = "aclnnGroupedMatmulV4", "npu::npu_grouped_matmul"
        return Kernel("GroupedMatmul", *calls, Core.CUBE, inputs, ((buffer_rows, outer),), nominal_ns)

    return {
        "router": kernels.linear("router", tokens, hidden, ROUTER_WIDTH)["router"],
        "top_k": kernels.vector("MoeGatingTopK", "npu::npu_moe_gating_top_k", ((tokens, ROUTER_WIDTH),), choices),
        "permute": routing("MoeTokenPermute", "npu_moe_token_permute", own, copies),
        "unpermute": routing("MoeTokenUnpermute", "npu_moe_token_unpermute", copies, own),
        "dispatch": routing("MoeDistributeDispatchV2", "npu_moe_distribute_dispatch_v2", own, (buffer_rows, hidden)),
        "combine": routing("MoeDistributeCombineV2", "npu_moe_distribute_combine_v2", (buffer_rows, hidden), own),
        "expert_up": grouped_matmul(hidden, 2 * wide),
        "expert_down": grouped_matmul(wide, hidden),
        "expert_swiglu": activation("SwiGlu", "npu_swiglu", wide),
        "expert_swiglu_gradient": activation("SwiGluGrad", "npu_swiglu_backward", 2 * wide),
    }
