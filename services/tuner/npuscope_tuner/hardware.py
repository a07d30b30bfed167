"""What links are rated for, and what counts as a large packet."""

import math
from functools import cache

from npuscope.errors import InvalidInputError
from npuscope.store.run_data import RunData
from npuscope.tables.job import RANKS
from npuscope.v1.links_pb2 import Hardware, NominalBandwidth
from npuscope.v1.run_pb2 import Skipped
from npuscope_tuner.phrases import say

TRANSPORTS = ("HCCS", "PCIE", "SIO", "RDMA", "UB", "UBOE")
# For a query over `transport` and `packet_bytes`. The limits are msprof's.
IS_LARGE_PACKET = "packet_bytes > if(transport = 'RDMA', 500000, 32000000)"
# In GB/s, as msprof has them.
_BUILT_IN = {
    ("910a", "HCCS"): 18.0,
    ("910a", "PCIE"): 20.0,
    ("910a", "RDMA"): 12.5,
    ("910b", "HCCS"): 28.0,
    ("910b", "RDMA"): 25.0,
}

_A3 = "910_93"
_PRODUCT_NAMES = {"a2": "910b", "a3": _A3, "910c": _A3}


class Ratings:
    """The nominal speeds of each rank's links."""

    def __init__(self, run: RunData, hardware: Hardware, language: int) -> None:
        facts = run.database_tables[RANKS].select(["rank", "chip"]).to_pylist()
        self._chips = {row["rank"]: _model(row["chip"] or hardware.chip) for row in facts}
        # The profiler calls an A3 a 910B, and only some of a job's ranks may show the difference.
        if any(chip.startswith(_A3) for chip in (_model(hardware.chip), *self._chips.values())):
            self._chips = {rank: _A3 if chip == "910b" else chip for rank, chip in self._chips.items()}
        self._given = dict(map(_checked, hardware.nominal_bandwidths))
        self._nominal = cache(self._look_up)
        rated = tuple(start for start, _ in (*self._given, *_BUILT_IN))
        is_unrated = hardware.chip and not _model(hardware.chip).startswith(rated)
        reason = say("unrated_chip", language, chip=hardware.chip)
        self.skipped = [Skipped(name="chip", reason=reason)] if is_unrated else []

    def nominal(self, rank: int, transport: str) -> float | None:
        return self._nominal(self._chips[rank], transport)

    def utilization(self, rank: int, transport: str, gigabytes_per_second: float | None) -> float | None:
        nominal = self.nominal(rank, transport)
        return gigabytes_per_second / nominal if nominal and gigabytes_per_second is not None else None

    def _look_up(self, chip: str, transport: str) -> float | None:
        for ratings in (self._given, _BUILT_IN):
            if fitting := [start for start, kind in ratings if kind == transport and chip.startswith(start)]:
                return ratings[max(fitting, key=len), transport]
        return None


def _checked(rating: NominalBandwidth) -> tuple[tuple[str, str], float]:
    transport = rating.transport.strip().upper()
    if transport not in TRANSPORTS:
        raise InvalidInputError(f"a nominal bandwidth's transport must be one of {', '.join(TRANSPORTS)}")
    if not 0 < rating.gigabytes_per_second < math.inf:
        raise InvalidInputError("a nominal bandwidth must be a number above 0")
    return (_model(rating.chip), transport), rating.gigabytes_per_second


def _model(chip: str) -> str:
    name = chip.strip().lower().removeprefix("ascend").strip()
    return _PRODUCT_NAMES.get(name, name)
