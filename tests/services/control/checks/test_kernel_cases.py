import pytest

from npuscope.check.cases import shapes_of, validate_cases
from npuscope.errors import NotFoundError
from npuscope_control.checks.kernel_cases import cases_of_run


def test_cases_take_the_shapes_of_a_real_runs_slowest_kernels(load, data):
    found = cases_of_run(load(data / "pipeline-4rank"))
    validate_cases(found.cases)
    shapes = [(case.operator, case.dtype, *shapes_of(case)) for case in found.cases]
    # kernel_details.csv has a query of 4096,1,2048 for 16 heads.
    assert ("attention", "bf16", (16, 4096, 128)) in shapes
    # And a product of 4096,1024 and 151936,1024, whose second matrix is cut to 2^24 values.
    assert ("matmul", "bf16", (4096, 1024), (1024, 16384)) in shapes
    assert len(shapes) == 8
    assert "FlashAttentionScoreGrad" in [skipped.name for skipped in found.skipped]


def test_a_run_without_shapes_says_what_to_capture(load, data):
    with pytest.raises(NotFoundError, match="needs a Level1 capture"):
        cases_of_run(load(data / "text-level0"))
