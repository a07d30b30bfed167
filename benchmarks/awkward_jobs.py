"""Jobs that the diagnosis may not be able to solve: few ranks, ranks that were not captured, or many culprits."""

import random
from dataclasses import replace
from itertools import count, product

from npuscope_simulator import Fault, FaultKind, JobKind, random_job, realistic_job
from npuscope_simulator.job import DEVICES_PER_HOST
from npuscope_simulator.model.network import communicating_pairs

SHAPES = [shape for shape in product((1, 2, 3, 4, 8), (1, 2, 4), (1, 2, 4)) if 1 < shape[0] * shape[1] * shape[2] <= 32]
HEALTHY_SHARE = 0.3
LEVEL0_SHARE = 0.3


def awkward_job(seed):
    chance = random.Random(seed)
    dp, tp, pp = chance.choice(SHAPES)
    level = int(chance.random() > LEVEL0_SHARE)
    job = replace(random_job(seed), dp=dp, tp=tp, pp=pp, level=level, faults=())
    faults = () if chance.random() < HEALTHY_SHARE else _faults(chance, job)
    return replace(job, faults=faults, uncaptured=_some_ranks(chance, job) if chance.random() < 0.6 else ())


def one_rank_per_host_job(seed):
    """A job of any kind on several hosts, of which the same device was captured on each. Half catch a culprit."""
    chance = random.Random(seed)
    jobs = (realistic_job(chance.choice(list(JobKind)), chance.getrandbits(32)) for _ in count())
    job = next(job for job in jobs if job.world_size > DEVICES_PER_HOST)
    culprits = [rank for fault in job.faults for rank in fault.ranks]
    device = chance.choice(culprits if culprits and chance.random() < 0.5 else range(job.world_size)) % DEVICES_PER_HOST
    return replace(job, uncaptured=tuple(rank for rank in range(job.world_size) if rank % DEVICES_PER_HOST != device))


def _faults(chance, job):
    kinds = [FaultKind.SLOW_COMPUTE] * 2 + [FaultKind.DATALOADER, FaultKind.GC, FaultKind.HOST, FaultKind.SLOW_LINK]
    kinds += [FaultKind.STAGE_IMBALANCE] * (job.pp > 1) + [FaultKind.WORKLOAD_IMBALANCE] * (job.dp > 1)
    kind, cost = chance.choice(kinds), round(chance.uniform(0.1, 0.4), 2)
    if kind is FaultKind.SLOW_LINK:
        pairs = chance.choice([pairs for pairs in communicating_pairs(job).values() if pairs])
        number = chance.choice([1, max(len(pairs) * 2 // 3, 1)])
        return tuple(Fault(kind, pair, cost) for pair in chance.sample(list(pairs), number))
    if kind is FaultKind.STAGE_IMBALANCE:
        return (Fault(kind, job.stage_ranks(chance.randrange(job.pp)), cost),)
    return (Fault(kind, () if kind is FaultKind.WORKLOAD_IMBALANCE else _some_ranks(chance, job), cost),)


def _some_ranks(chance, job):
    """One rank, a stage, a replica, a host or any share of them, but never all."""
    ranks, one = range(job.world_size), chance.randrange(job.world_size)
    options = [
        [one],
        [one],
        job.stage_ranks(job.stage_of(one)),
        [rank for rank in ranks if job.replica_of(rank) == job.replica_of(one)],
        [rank for rank in ranks if rank // DEVICES_PER_HOST == one // DEVICES_PER_HOST],
        sorted(chance.sample(ranks, chance.randrange(1, job.world_size))),
    ]
    return tuple(chance.choice([option for option in options if len(option) < job.world_size]))
