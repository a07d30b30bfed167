from functools import partial

import pytest

from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from tests.support import planted, tuner


@pytest.fixture(scope="session")
def ask(shared_store):
    return partial(tuner.ask, shared_store)


@pytest.fixture(scope="session")
def plant(shared_store):
    return partial(planted.plant, shared_store)


@pytest.fixture(scope="session")
def level2(load, data):
    return load(data / "text-level2")


@pytest.fixture(scope="session")
def pipeline(load, data):
    return load(data / "pipeline-4rank")


@pytest.fixture(scope="session")
def simulated(load, tmp_path_factory):
    """Eight ranks in two steps, with the given faults."""

    def run(*faults):
        folder = tmp_path_factory.mktemp("simulated")
        job = Job(dp=4, tp=2, pp=1, steps=2, micro_batches=2, layers=1, faults=faults)
        write_text(simulate(job), folder)
        return load(folder)

    return run


@pytest.fixture(scope="session")
def slow_rank_5(simulated):
    return simulated(Fault(FaultKind.SLOW_COMPUTE, (5,), cost=0.3))
