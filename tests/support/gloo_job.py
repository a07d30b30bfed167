"""A real PyTorch job of four processes on this host's CPUs, which writes a folder of traces for each kind of fault.

    python -m tests.support.gloo_job FOLDER [WINDOW...]

PyTorch is imported once and the ranks are forked, as the import costs more than the job.
"""

import os
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import distributed, multiprocessing, nn, profiler
from torch.utils.data import DataLoader, Dataset

WORLD_SIZE = 4
STEP_COUNT = 4
BATCH_SIZE = 64
WIDTH = 256
SLEEPER, SLEEP_S = 2, 0.2
WORKER, EXTRA_PRODUCTS = 1, 60
WINDOWS = [f"{style}-{fault}" for style in ("ddp", "plain") for fault in ("healthy", "sleeps", "computes")]


class Batches(Dataset):
    def __init__(self, sleep_s):
        self.sleep_s, self.batch = sleep_s, torch.ones(BATCH_SIZE, WIDTH)

    def __len__(self):
        return STEP_COUNT + 1

    def __getitem__(self, index):
        time.sleep(self.sleep_s)
        return self.batch


def train(rank, window, model, folder):
    style, fault = window.split("-")
    batches = DataLoader(Batches(SLEEP_S * (fault == "sleeps" and rank == SLEEPER)), batch_size=None)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    square = torch.ones(384, 384)
    schedule = profiler.schedule(wait=0, warmup=1, active=STEP_COUNT, repeat=1)
    save = profiler.tensorboard_trace_handler(str(folder / window), f"worker{rank}")
    distributed.barrier()
    with profiler.profile(schedule=schedule, on_trace_ready=save, record_shapes=True) as capture:
        for batch in batches:
            for _ in range(EXTRA_PRODUCTS if fault == "computes" and rank == WORKER else 1):
                torch.mm(square, square)
            with model.no_sync() if style == "plain" else nullcontext():
                model(batch).sum().backward()
            if style == "plain":
                for parameter in model.parameters():
                    distributed.all_reduce(parameter.grad)
                distributed.all_gather([torch.empty(8) for _ in range(WORLD_SIZE)], torch.ones(8))
            optimizer.step()
            optimizer.zero_grad()
            capture.step()


def run_rank(rank, folder, windows):
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=WORLD_SIZE)
    layers = nn.Sequential(nn.Linear(WIDTH, WIDTH, bias=False), nn.ReLU(), nn.Linear(WIDTH, WIDTH, bias=False))
    model = nn.parallel.DistributedDataParallel(layers)
    for window in windows:
        train(rank, window, model, folder)
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # The first optimizer imports much more of PyTorch.
    torch.optim.SGD([torch.ones(1)]).zero_grad()
    arguments = (Path(sys.argv[1]).resolve(), sys.argv[2:] or WINDOWS)
    multiprocessing.start_processes(run_rank, arguments, WORLD_SIZE, start_method="fork")
