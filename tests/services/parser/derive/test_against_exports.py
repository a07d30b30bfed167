"""What is worked out from events agrees with what the export states."""

import itertools
import shutil

import pytest

from npuscope_simulator import Job, PipelineStyle, simulate, write_text
from tests.support.exports import OUTPUT, breakdown, cut, problems, rewrite_csv, rows

STEP_TIMES = "rank, step, computing_ns, communication_ns, exposed_communication_ns, free_ns"
# Ranks 0 and 8 are on two hosts, so they talk over RDMA.
TWO_HOSTS = Job(
    dp=8, tp=1, pp=2, steps=3, micro_batches=2, layers=1, pipeline_style=PipelineStyle.SEND_RECEIVE,
    uncaptured=tuple(rank for rank in range(16) if rank % 8),
)  # fmt: skip


def simulated(folder, job=TWO_HOSTS):
    write_text(simulate(job), folder)
    return folder


@pytest.fixture(params=["text-level2", "text-level0", "simulated"])
def job(request, tmp_path):
    if request.param == "simulated":
        return simulated(tmp_path / "job")
    return request.getfixturevalue("copy_of")(request.param)


def remove(job, *names):
    for name in names:
        for path in job.rglob(name):
            path.unlink()


def assert_close(derived, exported, tolerance):
    assert len(derived) == len(exported)
    for own, stated in zip(derived, exported, strict=True):
        assert own == pytest.approx(stated, abs=tolerance)


def test_the_trace_alone_gives_the_exports_steps_links_and_packet_sizes(job, load):
    exported = load(shutil.copytree(job, job.with_name("whole")))
    remove(job, "*.csv", "communication*.json")
    derived = load(job)
    assert_close(rows(derived, "steps", STEP_TIMES), rows(exported, "steps", STEP_TIMES), 300)
    assert rows(derived, "kernels", "rank, step, start_ns") == rows(exported, "kernels", "rank, step, start_ns")
    # In a trace, an RDMA payload of four bytes looks like a notify.
    links = """
        SELECT rank, step, peer, transport, sum(size_bytes), sum(duration_ns) FROM links
        WHERE transport <> 'RDMA' OR size_bytes > 8 GROUP BY ALL ORDER BY ALL
    """
    assert_close(derived.query(links).to_pylist(), exported.query(links).to_pylist(), 100)
    sizes = "rank, op_name, transport, packet_bytes, packet_count, duration_ns"
    assert_close(*(rows(run, "comm_sizes", sizes, "packet_bytes > 4") for run in (derived, exported)), 100)


def test_time_on_the_wire_is_no_wait_for_a_peer(load, tmp_path):
    run = load(simulated(tmp_path / "job"))
    ((transfer_count, waits_inside),) = run.rows(
        """
        SELECT count(*), count(comm_waits.peer) FROM transfers
        LEFT JOIN comm_waits ON comm_waits.rank = transfers.rank AND comm_waits.op_index = transfers.op_index
            AND comm_waits.start_ns >= transfers.start_ns
            AND comm_waits.start_ns < transfers.start_ns + transfers.duration_ns
        WHERE transport = 'RDMA'
        """
    )
    assert (transfer_count > 0, waits_inside) == (True, 0)


def test_a_step_trace_cut_at_a_line_end_is_completed_from_the_kernels(load, tmp_path):
    job = simulated(tmp_path / "job")
    exported = rows(load(job), "steps", STEP_TIMES)
    rewrite_csv(min(job.iterdir()) / OUTPUT / "step_trace_time.csv", lambda cells: cells[:2])
    run = load(job)
    assert_close(rows(run, "steps", STEP_TIMES), exported, 300)
    assert "lacks 2 of 3 steps" in problems(run)["step_trace_time.csv"]


def test_a_capture_without_step_markers_is_one_step(load, tmp_path):
    job = simulated(tmp_path / "job", Job(dp=2, tp=1, pp=1, steps=2, micro_batches=1, layers=1, step_markers=False))
    exported = load(job)
    assert (exported.steps, exported.problems) == ([0], [])
    assert rows(exported, "comm_ops", "DISTINCT step") == rows(exported, "links", "DISTINCT step") == [(0,)]
    remove(job, "step_trace_time.csv")
    assert breakdown(load(job)) == pytest.approx(breakdown(exported), abs=1e-3)


def test_the_time_between_ops_is_all_accounted_for(data, load):
    ops = load(data / "text-level2").rows("SELECT * FROM comm_ops WHERE rank = 0 ORDER BY op_index")
    for before, op in itertools.pairwise(ops):
        exposed_ns = before.duration_ns - before.overlapped_ns
        assert op.start_ns - before.start_ns == exposed_ns + op.compute_before_ns + op.idle_before_ns
    assert 0 < ops[0].dataloader_before_ns <= ops[0].idle_before_ns


def test_kernels_lost_from_every_source_do_not_pass_for_idle_time(load, tmp_path):
    job = simulated(tmp_path / "job")
    output = min(job.iterdir()) / OUTPUT
    (output / "trace_view.json").unlink()
    for name in ("kernel_details.csv", "step_trace_time.csv"):
        cut(output / name, 0.5)
    run = load(job)
    assert rows(run, "comm_ops", "DISTINCT idle_before_ns", "rank = 0") == [(None,)]
    assert "idle time cannot be placed" in problems(run)["kernel_details.csv"]
