"""A few seeded rounds of the fuzzers' damage, which need no atheris."""

import random

from npuscope_simulator import write_text
from tests.fuzz.captures import attempts, simulated
from tests.fuzz.choices import Choices


def test_damage_to_one_rank_never_costs_the_healthy_one(tmp_path):
    seed = simulated(write_text, tmp_path / "seed")
    attempt, chance = attempts([seed], tmp_path), random.Random(0)
    for _ in range(24):
        attempt(Choices(chance.randbytes(64)))
    assert seed.healthy_report["coverage"]["ranks"] == [1]
