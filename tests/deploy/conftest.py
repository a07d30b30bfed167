import pytest

from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from tests.support.servers import postgres, s3, valkey  # noqa: F401


@pytest.fixture(scope="session")
def slow_job(tmp_path_factory):
    """The captures of 8 ranks, of which rank 5 computes slowly."""
    folder = tmp_path_factory.mktemp("captures") / "llama"
    write_text(simulate(Job(dp=4, tp=2, pp=1, steps=2, faults=(Fault(FaultKind.SLOW_COMPUTE, ranks=(5,)),))), folder)
    return folder
