import pytest

from tests.support.planted import span


@pytest.mark.parametrize(
    "shapes", ["96,2048;8,2048,512;8,512;8,1,512;;;;8;96", "64,2048;32,2048;8,16,128,16,32;8,512;;8"]
)
def test_scales_and_biases_are_not_tokens(ask, plant, shapes):
    run = plant({0: {"kernels": [span(0, 1, name="gmm", op_type="GroupedMatmul", input_shapes=shapes)]}})
    assert ask(run, "ListExpertLoads").groups[0].loads[0].token_count == 96
