"""What a kernel does, by its operator type or else its name. The patterns suit RE2 and Python alike."""

_DEEP_EP = r"(deep_ep|dpsk::ep)::\w+::"

# Kernels that exchange data with other ranks, and so wait for them, by the `op_type` that they get in `comm_ops`.
# The first pattern that fits counts.
FUSED_COLLECTIVES = {
    "fusedMoe": "Dispatch(FFN|Gmm)Combine|FusedDeepMoe",
    "moeDispatch": f"MoeDistributeDispatch|MoeDispatchNormal|NotifyDispatch|{_DEEP_EP}(dispatch|(cached_)?notify)",
    "moeCombine": f"MoeDistributeCombine|MoeCombineNormal|{_DEEP_EP}combine",
    "matmulAlltoall": "Allto[Aa]ll[A-Za-z]*Mat[Mm]ul|Mat[Mm]ul[A-Za-z]*Allto[Aa]ll",
    "matmulAllReduce": "Mat[Mm]ulAllReduce",
    "allGatherMatmul": "AllGatherMat[Mm]ul",
    "matmulReduceScatter": "Mat[Mm]ulReduceScatter",
    "customAllReduce": "cross_device_reduce|(_shot|multimem)_all_reduce|allreduce_fusion_kernel|mscclKernel",
}
FUSED_COLLECTIVE = "|".join(FUSED_COLLECTIVES.values())

# Packed sequences and the routing of tokens change these kernels' work without changing their shapes.
ATTENTION_KERNEL = "(?i)attention|attn|fmha|flash_(fwd|bwd|mla)|MlaProlog"
EXPERT_KERNEL = "(?i)grouped_?(matmul|gemm|mm)|fused_moe|moe_?gemm"
# These work on the weights alone, so they take as long whatever the samples.
OPTIMIZER_KERNEL = "(?i)adam|lamb([^d]|$)|sgd|ApplyMomentum|rmsprop|^optimizer"
