"""The environment variables of a job that npuscope keeps.

A job can add its whole environment to a capture, and no pattern tells every secret. So only these names are kept.
Each holds a number, a switch or a mode. Add none that can hold a path, an address or free text.
"""

# torch_npu records these by itself.
_RECORDED_BY_DEFAULT = {
    "ACLNN_CACHE_LIMIT",
    "ASCEND_ENHANCE_ENABLE",
    "ASCEND_GLOBAL_LOG_LEVEL",
    "ASCEND_LAUNCH_BLOCKING",
    "HCCL_ALGO",
    "HCCL_RDMA_SL",
    "HCCL_RDMA_TC",
    "HOST_CACHE_CAPACITY",
    "PYTORCH_NPU_ALLOC_CONF",
}
_AFFECTING_SPEED = {
    "ASCEND_GLOBAL_EVENT_ENABLE",
    "ASCEND_SLOG_PRINT_TO_STDOUT",
    "COMBINED_ENABLE",
    "CPU_AFFINITY_CONF",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "HCCL_BUFFSIZE",
    "HCCL_CONNECT_TIMEOUT",
    "HCCL_DETERMINISTIC",
    "HCCL_EXEC_TIMEOUT",
    "HCCL_INTRA_PCIE_ENABLE",
    "HCCL_INTRA_ROCE_ENABLE",
    "HCCL_OP_EXPANSION_MODE",
    "HCCL_RDMA_QPS_PER_CONNECTION",
    "HCCL_RDMA_RETRY_CNT",
    "HCCL_RDMA_TIMEOUT",
    "MULTI_STREAM_MEMORY_REUSE",
    "OMP_NUM_THREADS",
    "TASK_QUEUE_ENABLE",
    "TOKENIZERS_PARALLELISM",
}
# These place a rank, so ranks differ in them by design.
PER_RANK_VARIABLES = frozenset({"ASCEND_RT_VISIBLE_DEVICES", "ASCEND_VISIBLE_DEVICES", "LOCAL_RANK", "RANK"})

KEPT_VARIABLES = PER_RANK_VARIABLES | _RECORDED_BY_DEFAULT | _AFFECTING_SPEED
