from tests.support.exports import rows
from tests.support.planted import MS, at, plant, span


def test_a_kernel_on_a_side_stream_takes_no_other_kernel_into_its_step(store):
    """The host is half a step ahead, so step 2's prefetch runs in the middle of step 1 on the device."""
    launched_and_run = [(1, 10, 50), (2, 50, 100), (51, 52, 53), (52, 110, 150), (53, 150, 200)]
    capture = {
        "kernels": [span(start, end, name="gemm") for _, start, end in launched_and_run],
        "launches": [{"host_ns": at(host), "device_start_ns": at(start)} for host, start, _ in launched_and_run],
        "host_spans": [span(0, 50, name="ProfilerStep#1", kind="op"), span(50, 150, name="ProfilerStep#2", kind="op")],
    }
    capture["kernels"].insert(2, span(60, 61, name="late"))
    capture["launches"].append({"host_ns": at(3), "device_start_ns": at(60)})
    run = plant(store, {0: capture})
    assert rows(run, "kernels", "step", "name = 'late'") == [(1,)]
    assert rows(run, "steps", "step, start_ns, computing_ns, free_ns") == [
        (1, at(10), 90 * MS, 0),
        (2, at(110), 90 * MS, 0),
    ]
