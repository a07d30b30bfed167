import pytest

from tests.support.tuner import skipped


@pytest.mark.parametrize("rpc", ["ListLinks", "ListCommunication"])
def test_a_chip_without_ratings_is_named(ask, level2, rpc):
    assert "chip" in skipped(ask(level2, rpc, hardware={"chip": "901B"}))
    assert "chip" not in skipped(ask(level2, rpc, hardware={"chip": "Ascend 910B3"}))
