import pytest

from npuscope.check.operators import OPERATORS
from tests.support.checks import files_left, verdicts, with_faults
from tests.support.command_line import command


def test_a_real_cpu_passes_the_default_suite_and_the_verdict_is_stored(pytorch, npuscope, tmp_path):
    suite = tmp_path / "suite.yaml"
    suite.write_text(command(tmp_path / "store", "check", "--print-cases").stdout.replace("repeats: 10", "repeats: 3"))
    check = npuscope.json("check", "--local", "cpu", "--cases", suite)
    (device,) = check["devices"]
    assert verdicts(check) == ["healthy"]
    assert {(case["operator"], case["dtype"]) for case in check["plan"]["cases"]} == {
        (operator, dtype)
        for operator in ("matmul", "attention", "softmax", "layer_norm", "add", "copy")
        for dtype in ("fp32", "fp16", "bf16")
    }
    for case, result in zip(check["plan"]["cases"], device["cases"], strict=True):
        assert result["error_ratio"] <= case["tolerance"] / 2
    assert "time_ratio" not in device
    assert "speed is not judged: no idle device of the same model" in device["summary"]
    assert not files_left(tmp_path / "store")
    assert "Right in 18 of 18 cases" in command(tmp_path / "store", "check", "--show", "last").stdout


def test_each_planted_fault_gets_its_verdict_and_blocks_no_other(pytorch, npuscope, small_cases, tmp_path):
    faults = dict(enumerate(["hang", "die", "slow", "corrupt", "flicker", "crowded", "no memory", None]))
    options = ["--cases", small_cases, "--case-timeout", "10s"]
    check = npuscope.json("check", "--local", "cpu:0-7", *options, **with_faults(faults))
    assert verdicts(check) == [
        *("unreachable", "unreachable", "slow", "wrong"),
        *("unstable", "inconclusive", "inconclusive", "healthy"),
    ]
    hung, dead, slow, corrupt, flickering, crowded, full, _ = check["devices"]
    assert "No answer came while running add 512x1024 fp32" in hung["summary"]
    assert "signal 9" in dead["summary"]
    assert slow["time_ratio"] == 2
    assert "In add 512x1024 bf16, 1 of 131,072 values is off" in corrupt["summary"]
    assert "In add 512x1024 fp32, repeats on the same input differ" in flickering["summary"]
    assert "got only 50% of a CPU" in crowded["summary"]
    assert "ran out of memory" in full["summary"]
    assert not files_left(tmp_path / "store")


@pytest.mark.parametrize(
    ("options", "verdict", "cases_run", "says"),
    [([], "inconclusive", 0, "give --allow-busy"), (["--allow-busy"], "wrong", 3, "It was busy")],
)
def test_an_npu_that_holds_a_job_is_used_only_on_request(
    pytorch, npuscope, small_cases, options, verdict, cases_run, says
):
    check = npuscope.json("check", "--local", "npu:1", "--cases", small_cases, *options, **with_faults({1: "corrupt"}))
    (device,) = check["devices"]
    assert (verdicts(check), len(device["cases"])) == ([verdict], cases_run)
    assert says in device["summary"]
    assert "other programs hold 75% of its memory" in device["summary"]


def test_the_jobs_own_older_python_runs_every_operator(old_python, tmp_path):
    suite = tmp_path / "suite.yaml"
    shapes = {"matmul": "[[64, 32], [32, 16]]", "attention": "[2, 16, 16]"}
    suite.write_text("".join(f"- {{operator: {name}, shapes: {shapes.get(name, [64, 32])}}}\n" for name in OPERATORS))
    options = ("--cases", suite, "--job-python", old_python, "--json")
    check = command(tmp_path / "store", "check", "--local", "cpu", *options).json
    (device,) = check["devices"]
    assert (verdicts(check), len(device["cases"])) == (["healthy"], 3 * len(OPERATORS))
    assert device["facts"]["software"].startswith("torch 2.7.")


# The first is how PyTorch reports that torch_npu failed to load.
LOADING_FAULTS = {
    "libhccl.so": "raise RuntimeError('Failed to load the backend extension: torch_npu') from OSError('libhccl.so')",
    "install PyTorch": "raise ModuleNotFoundError(\"No module named 'torch'\")",
    "signal 9": "import os; os.kill(os.getpid(), 9)",
    "sees 0 such devices": "class npu: device_count = lambda: 0",
    "has no attribute 'set_device'": "class npu: device_count = lambda: 8",
}


@pytest.mark.parametrize("says", LOADING_FAULTS)
def test_a_broken_installation_blames_no_device(small_cases, tmp_path, monkeypatch, says):
    (tmp_path / "torch.py").write_text(LOADING_FAULTS[says])
    (tmp_path / "torch_npu.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    printed = command(tmp_path / "store", "check", "--local", "npu:0", "--cases", small_cases, "--json")
    assert verdicts(printed.json) == ["inconclusive"]
    assert says in printed.json["devices"][0]["summary"]
    assert printed.stderr.startswith("This will use npu:0 of ")


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        ([], 2, "name what to check"),
        (["node7:3"], 2, "give --server"),
        (["--local", "cpu", "--job-python", "/no/python"], 2, "is not a program"),
        (["--local", "gpu:0"], 1, "'gpu:0' is not a device"),
        (["--local", "npu:7-0"], 1, "is not a device"),
        (["--local", "cpu", "npu:1"], 1, "of one kind"),
        (["--local", "--show", "last"], 1, "no device has been checked yet"),
    ],
)
def test_wrong_use_is_explained(store, arguments, status, says):
    assert says in command(store.settings.data_dir, "check", *arguments, status=status).stderr
