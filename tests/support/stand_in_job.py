"""A job that follows torch_npu's documented dynamic-profile protocol. Arguments: PROF_CONFIG_PATH, then its ranks."""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from shutil import move

from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text

JOB = Job(dp=2, tp=2, pp=1, micro_batches=1, faults=(Fault(FaultKind.SLOW_COMPUTE, (2,)),))
EXPORT_S = 0.6


def record(config, ranks):
    level = int(config["experimental_config"]["profiler_level"][-1])
    with tempfile.TemporaryDirectory() as scratch:
        made = write_text(simulate(replace(JOB, steps=config["active"], level=level)), Path(scratch))
        folders = {made[rank]: Path(config["prof_dir"], made[rank].name) for rank in ranks}
        for source, folder in folders.items():
            (folder / "FRAMEWORK").mkdir(parents=True)
            move(next(source.glob("profiler_info*")), folder)
            metadata = json.loads((source / "profiler_metadata.json").read_text()) | config.get("metadata", {})
            (folder / "profiler_metadata.json").write_text(json.dumps(metadata))
        time.sleep(EXPORT_S)
        for source, folder in folders.items() if config["analyse"] else ():
            move(source / "ASCEND_PROFILER_OUTPUT", folder)
            (folder / "ASCEND_PROFILER_OUTPUT" / "analyse.done").touch()


def train(config_file, ranks):
    config_file.parent.mkdir(parents=True)
    config_file.write_text(json.dumps({"prof_dir": "./", "analyse": False, "active": 1, "start_step": 0}))
    triggered_s, step = int(config_file.stat().st_mtime), 0
    while True:
        time.sleep(0.05)
        step += 1
        if (changed_s := int(config_file.stat().st_mtime)) > triggered_s:
            triggered_s, config = changed_s, json.loads(config_file.read_text())
            if config["start_step"] == -1 or config["start_step"] > step:
                record(config, ranks)


if __name__ == "__main__":
    train(Path(sys.argv[1], "profiler_config.json"), [int(rank) for rank in sys.argv[2:]])
