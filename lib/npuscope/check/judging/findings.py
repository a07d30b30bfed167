"""One piece of evidence about a device."""

from collections.abc import Sequence
from dataclasses import dataclass

from npuscope.v1 import check_pb2 as api


@dataclass(frozen=True)
class Finding:
    verdict: api.DeviceVerdict.ValueType
    sentence: str


def name_cases(cases: Sequence[api.CheckCase], index: int, count: int) -> str:
    return cases[index].name + (f" (one of {count} such cases)" if count > 1 else "")
