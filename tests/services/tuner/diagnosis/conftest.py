import pytest

from npuscope_simulator import simulate, write_text


@pytest.fixture
def run_of(load, tmp_path):
    def run(job):
        write_text(simulate(job), tmp_path / "job")
        return load(tmp_path / "job")

    return run
