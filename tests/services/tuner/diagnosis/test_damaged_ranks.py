"""What one damaged rank holds must not cost the others their report."""

import pytest

from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_SLOW_COMPUTE
from npuscope_tuner.diagnosis import diagnose as diagnosis
from npuscope_tuner.diagnosis.diagnose import diagnose
from tests.support.planted import plant, span


def op(index, start_ms, **columns):
    return span(start_ms, start_ms + 1, name=f"hcom_allReduce__123_{index}_1", **columns)


def assert_was_compared(found):
    assert "stragglers" not in [each.name for each in found.skipped]


@pytest.mark.parametrize(("starts_ms", "size"), [((0, 0, 0, 0), 8), ((0, 5, 10, 15), -8)], ids=["at once", "negative"])
def test_ops_without_step_markers_are_matched_whatever_their_starts_and_sizes(shared_store, starts_ms, size):
    captures = {rank: {"comm_ops": [op(*each, element_count=size) for each in enumerate(starts_ms)]} for rank in (0, 1)}
    assert_was_compared(diagnose(plant(shared_store, captures)))


def test_a_rank_whose_compute_is_unknown_is_not_priced_as_a_slow_device(shared_store):
    def capture(kernel_ms, *, is_whole):
        kernels = [span(20 * n, 20 * n + kernel_ms, name="MatMul", input_shapes="8,8", step=1) for n in range(8)]
        lost = [] if is_whole else [{"name": "Add", "duration_ns": 1, "step": 1}]
        return {"kernels": kernels + lost, "comm_ops": [op(n, 20 * n + 18, step=1) for n in range(8)]}

    found = diagnose(plant(shared_store, {rank: capture(10 if rank else 17, is_whole=bool(rank)) for rank in range(4)}))
    assert_was_compared(found)
    assert CAUSE_KIND_SLOW_COMPUTE not in [cause.kind for cause in found.causes]
    assert not found.summary.startswith("No rank holds")


def test_a_crash_is_reported_as_such_and_is_no_all_clear(shared_store, monkeypatch):
    monkeypatch.setattr(diagnosis, "job_of", lambda *_: 1 / 0)
    found = diagnose(plant(shared_store, {rank: {"comm_ops": [op(0, 0)]} for rank in (0, 1)}))
    assert "nothing is known about stragglers" in found.summary
    assert "crashed" in found.skipped[0].reason
