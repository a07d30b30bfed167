"""Starts a job's profiler through torch_npu's dynamic-profile config, the file in the job's PROF_CONFIG_PATH."""

import fcntl
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npuscope.runs.ingesting import as_text
from npuscope.v1.nodes_pb2 import CaptureOrder
from npuscope_collector.finishing import EXPORT_ORDERED

_CONFIG_NAME = "profiler_config.json"
_RUN_KEY = "npuscope_run"
# The job captures nothing for a step that has passed, which includes its default of 0.
_NEXT_STEP = -1
_LARGEST_CONFIG_BYTES = 1 << 20


@dataclass(frozen=True)
class Jobs:
    """Each folder in `config_dir` that has a config is a job of that name. With `only`, it is itself that job's."""

    config_dir: Path
    # A watched folder, as the job sees it.
    capture_dir: Path
    only: str | None = None

    def configs(self) -> dict[str, Path]:
        """By job. The job itself makes the file, so it also shows that the job can be profiled."""
        paths = self.config_dir.glob(_CONFIG_NAME if self.only else f"*/{_CONFIG_NAME}")
        plain = (path for path in sorted(paths) if not (path.is_symlink() or self._is_behind_link(path)))
        return {self.only or as_text(path.parent.name): path for path in plain}

    def pass_on(self, order: CaptureOrder, config: Path) -> None:
        """Writes in place, since the job must go on owning the file and being able to write it."""
        with os.fdopen(os.open(config, os.O_RDWR | os.O_NOFOLLOW), "r+b", buffering=0) as file:
            # Collectors that share the folder must trigger the job once between them.
            fcntl.lockf(file, fcntl.LOCK_EX)
            earlier = file.read(_LARGEST_CONFIG_BYTES)
            if f'"{_RUN_KEY}": {json.dumps(order.run)}'.encode() in earlier:
                return
            # One write that covers the old text, so the job never reads half a file.
            text = json.dumps(_config(order, self.capture_dir / order.job), indent=1).encode().ljust(len(earlier))
            earlier_s = int(os.fstat(file.fileno()).st_mtime)
            os.pwrite(file.fileno(), text, 0)
            os.fsync(file.fileno())
            # The trigger is a time of change that is later in whole seconds.
            if int(os.fstat(file.fileno()).st_mtime) <= earlier_s:
                time.sleep(1.05)
                os.utime(file.fileno())

    def _is_behind_link(self, config: Path) -> bool:
        return not self.only and config.parent.is_symlink()


def _config(order: CaptureOrder, capture_dir: Path) -> dict[str, Any]:
    return {
        "activities": ["CPU", "NPU"],
        "prof_dir": str(capture_dir),
        "analyse": not order.raw,
        "async_mode": not order.raw,
        "record_shapes": False,
        "profile_memory": False,
        "with_stack": False,
        "with_flops": False,
        "with_modules": False,
        "active": order.step_count,
        "warmup": 0,
        "start_step": order.start_step if order.HasField("start_step") else _NEXT_STEP,
        "is_rank": False,
        "rank_list": [],
        "experimental_config": {
            "profiler_level": "Level1",
            "aic_metrics": "PipeUtilization",
            "gc_detect_threshold": 1.0,
            "data_simplification": True,
            "export_type": ["text"],
        },
        "metadata": {_RUN_KEY: order.run} | ({} if order.raw else {EXPORT_ORDERED: "ordered"}),
    }
