from itertools import accumulate

from tests.support.command_line import command
from tests.support.planted import MS, at, plant, span

LENGTHS_MS = [900, 100, 100, 100, 120]


def test_a_warm_up_is_left_out_unless_the_steps_are_given(store, tmp_path, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_STEPS", "3")  # For `capture` alone.
    ends = list(accumulate(LENGTHS_MS))
    steps = [(step, end - length, end) for step, (length, end) in enumerate(zip(LENGTHS_MS, ends, strict=True), 1)]
    tables = {
        "steps": [{"step": step, "host_start_ns": at(start), "host_end_ns": at(end)} for step, start, end in steps],
        "kernels": [span(start, end, name="Add", step=step) for step, start, end in steps],
    }
    plant(store, {0: tables})

    def report(*options):
        return command(store.settings.data_dir, "report", *options)

    text = report("--out", tmp_path / "out").stdout
    for shown in (text, (tmp_path / "out" / "report.html").read_text()):
        assert "A step takes 105 ms." in shown
        assert "Step 1 is left out as a warm-up; --steps all takes it in." in shown
    assert "Timeline of step 5" in shown
    for given, mean_ms, covered in [("all", 264, "12345"), ("4-", 110, "45")]:
        found = report("--steps", given, "--json").json
        assert (int(found["step_ns"]), [row["step"] for row in found["steps"]]) == (mean_ms * MS, list(covered))
