import numpy as np
import pytest

from npuscope.check.accuracy import measure_accuracy
from npuscope.check.cases import new_case, tolerance_of, validate_case
from npuscope.check.datasets import compute_reference, create_inputs
from npuscope.check.operators import DTYPES, OPERATORS
from npuscope.v1.check_pb2 import CaseOutput
from npuscope_probe.check.operators import ON_DEVICE


def random_case(random, operator, dtype):
    rows, middle, last = (int(2 ** random.uniform(low, high)) for low, high in ((0, 5), (4, 8), (4, 8)))
    shapes = {"matmul": [(rows, middle), (middle, last)], "attention": [(rows // 8 + 1, middle, last)]}
    return new_case(operator, shapes.get(operator, [(rows, last)]), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("operator", OPERATORS)
def test_pytorch_passes_with_room_to_spare_and_one_corrupted_value_does_not(pytorch, operator, dtype):
    import torch

    random = np.random.default_rng(7)
    for _ in range(10):
        case = random_case(random, operator, dtype)
        validate_case(case)
        inputs = create_inputs(case)
        tensors = [torch.from_numpy(values).to(getattr(torch, DTYPES[dtype].torch_name)) for values in inputs]
        assert all((tensor.float().numpy() == values).all() for tensor, values in zip(tensors, inputs, strict=True))
        output = ON_DEVICE[operator](torch, *tensors).float().numpy().ravel()
        reference = compute_reference(case, inputs)
        healthy = measure_accuracy(case, CaseOutput(lowest=output.tobytes()), reference)
        assert healthy.error_ratio <= tolerance_of(case) / 2

        place = random.integers(output.size)
        for change in (0.04 * (abs(output[place]) + np.sqrt(np.mean(output**2))), np.nan, np.inf):
            corrupted = output.copy()
            corrupted[place] += change
            found = measure_accuracy(case, CaseOutput(lowest=output.tobytes(), highest=corrupted.tobytes()), reference)
            assert (found.wrong_count, found.expected, found.looks_like_rounding) == (1, reference[place], False)
