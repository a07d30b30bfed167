"""A job whose groups' keys end alike gives what the same job gives under other names."""

from pathlib import Path

import pytest

from npuscope.groups import group_key
from npuscope_advisor.advice import advise
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from npuscope_tuner.diagnosis.diagnose import diagnose

JOB = Job(
    dp=2,
    tp=2,
    pp=4,
    steps=2,
    micro_batches=2,
    layers=1,
    counters_per_kernel=0,
    level=0,
    faults=(Fault(FaultKind.SLOW_COMPUTE, (5,), cost=0.3),),
)
DP, TP, WHOLE_JOB = "group_name_7", "group_name_15", "group_name_0"
ROLES = "SELECT rank, op_index, role FROM comm_ops LEFT JOIN groups USING (rank, group_key) ORDER BY ALL"


def digits(group_id):
    return group_key(group_id)[-3:]


@pytest.fixture(scope="module")
def plain(load, tmp_path_factory):
    write_text(simulate(JOB), folder := tmp_path_factory.mktemp("plain") / "job")
    return load(folder)


@pytest.mark.parametrize(("group_id", "like"), [(DP, WHOLE_JOB), (TP, WHOLE_JOB), (TP, DP)])
def test_groups_whose_keys_end_alike_are_told_apart_at_level0(load, tmp_path, plain, group_id, like):
    namesake = next(name for number in range(10**5) if digits(name := f"other_{number}") == digits(like))
    write_text(simulate(JOB), tmp_path / "job")
    for path in filter(Path.is_file, (tmp_path / "job").rglob("*")):
        renamed = path.read_text().replace(f'"{group_id}"', f'"{namesake}"')
        path.write_text(renamed.replace(f"__{digits(group_id)}_", f"__{digits(namesake)}_"))
    run = load(tmp_path / "job")
    assert digits(like) in run.groups
    for listing in ("SHOW TABLES -- comm_ops", "DESCRIBE comm_ops"):
        assert run.rows(listing) == plain.rows(listing)
    assert run.rows(ROLES) == plain.rows(ROLES)
    assert [(cause.ranks, cause.recoverable_ns) for cause in diagnose(run).causes] == [
        ([5], pytest.approx(diagnose(plain).causes[0].recoverable_ns, rel=0.001))
    ]
    found, expected = (advise(each) for each in (run, plain))
    assert (found.findings, found.minor_findings) == (expected.findings, expected.minor_findings)
