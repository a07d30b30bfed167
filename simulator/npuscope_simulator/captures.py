"""One `*_ascend_pt` folder per captured rank, with the metadata that every format has."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from npuscope_simulator.job import DEVICES_PER_HOST, Framework, Job
from npuscope_simulator.model.network import Role, host_of
from npuscope_simulator.records import RankTimeline
from npuscope_simulator.timeline import Timeline

Json = dict[str, Any]

FIRST_PID = 41_000
UPTIME_NS = 86_400 * 10**9  # of every host when the capture starts
COUNTER_MHZ = 100
ENVIRONMENT = {
    "ASCEND_GLOBAL_LOG_LEVEL": "3",
    "HCCL_RDMA_TC": "",
    "HCCL_RDMA_SL": "",
    "ACLNN_CACHE_LIMIT": "100000",
    "HOST_CACHE_CAPACITY": "20",
    "ASCEND_ENHANCE_ENABLE": "1",
    "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True",
    "ASCEND_LAUNCH_BLOCKING": "",
    "HCCL_ALGO": "",
}


def process_id(rank: int) -> int:
    return FIRST_PID + rank % DEVICES_PER_HOST


def host_name(rank: int) -> str:
    return f"node{host_of(rank):03}"


def time_in_name(epoch_ns: int) -> str:
    return datetime.fromtimestamp(epoch_ns / 1e9, UTC).strftime("%Y%m%d%H%M%S%f")[:-3]


def write_captures(
    timeline: Timeline, folder: Path, fill: Callable[[Job, RankTimeline, Path], None], on_capture: Callable[[], None]
) -> dict[int, Path]:
    """Returns each captured rank's folder. A capture that already exists is never overwritten."""
    job, captures = timeline.job, {}
    for rank in job.captured_ranks:
        seen = timeline.rank(rank)
        capture = folder / f"{host_name(rank)}_{process_id(rank)}_{time_in_name(seen.span.start_ns)}_ascend_pt"
        capture.mkdir(parents=True)
        fill(job, seen, capture)
        (capture / "profiler_metadata.json").write_text(json.dumps(_metadata(job, seen)))
        (capture / f"profiler_info_{rank}.json").write_text(json.dumps(_info(job, seen), indent=4))
        captures[rank] = capture
        on_capture()
    return captures


def _metadata(job: Job, seen: RankTimeline) -> Json:
    """Only Megatron tells the profiler its shape and names its groups."""
    is_megatron = job.framework is Framework.MEGATRON
    arguments = {
        "tensor_model_parallel_size": job.tp,
        "pipeline_model_parallel_size": job.pp,
        "data_parallel_size": job.dp,
        "context_parallel_size": 1,
        "expert_model_parallel_size": job.ep,
        "sequence_parallel": job.fused_matmuls,
        "rank": seen.rank,
        "world_size": job.world_size,
    }
    return {
        **({"distributed_args": arguments} if is_megatron else {}),
        "ENV_VARIABLES": ENVIRONMENT,
        "parallel_group_info": {
            group.id: {"group_name": role, "group_rank": group.ranks.index(seen.rank), "global_ranks": group.ranks}
            for role, group in seen.groups.items()
            if is_megatron or role is Role.WORLD
        },
    }


def _info(job: Job, seen: RankTimeline) -> Json:
    schedule = {"wait": 0, "active": len(seen.steps), "warmup": 0, "repeat": 1, "skip_first": min(seen.steps)}
    return {
        "config": {
            "common_config": {
                "activities": ["ProfilerActivity.CPU", "ProfilerActivity.NPU"],
                "schedule": schedule if job.step_markers else {},
                "record_shapes": False,
                "profile_memory": False,
                "with_stack": False,
                "with_flops": False,
                "with_modules": True,
            },
            "experimental_config": {
                "_profiler_level": f"Level{job.level}",
                "_aic_metrics": "ACL_AICORE_PIPE_UTILIZATION" if job.level else "ACL_AICORE_NONE",
                "_l2_cache": False,
                "_msprof_tx": False,
                "_data_simplification": True,
                "record_op_args": False,
                "_export_type": ["text"],
                "_op_attr": False,
                "_gc_detect_threshold": 1.0,
            },
        },
        "start_info": {
            "syscnt_enable": True,
            "freq": COUNTER_MHZ,
            "start_cnt": UPTIME_NS * COUNTER_MHZ // 1000,
            "start_monotonic": UPTIME_NS,
        },
        "end_info": {"collectionTimeEnd": seen.span.end_ns, "MonotonicTimeEnd": UPTIME_NS + seen.span.duration_ns},
        "torch_npu_version": "2.1.0",
        "cann_version": "8.0.0",
        "rank_id": seen.rank,
    }
