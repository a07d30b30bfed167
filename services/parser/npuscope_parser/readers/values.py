"""Turns the text and units of exports into the tables' values."""

import re
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase
from npuscope.translation import Phrase
from npuscope_parser.columns import from_numpy, to_numpy
from npuscope_parser.readers.reader import Source

NS_PER_US = 1_000
NS_PER_MS = 1_000_000
BYTES_PER_MB = 1_000_000
# HCCL's mark for no rank, plane or model.
UNSET_ID = 4294967295
# The core that runs each type of device task. Other types are no kernels.
KERNEL_CORES = {core: core for core in ("AI_CORE", "AI_VECTOR_CORE", "MIX_AIC", "MIX_AIV", "AI_CPU", "DSA_SQE")} | {
    "KERNEL_AICORE": "AI_CORE",
    "KERNEL_AIVEC": "AI_VECTOR_CORE",
    "KERNEL_SIMT": "AI_VECTOR_CORE",
    "KERNEL_MIX_AIC": "MIX_AIC",
    "KERNEL_MIX_AIV": "MIX_AIV",
    "KERNEL_AICPU": "AI_CPU",
}

_HCCL_OP_NAME = re.compile(r"hcom_(?P<type>[A-Za-z0-9]+)_(?:[A-Za-z]*_(?P<digits>\d{1,3})_)?", re.IGNORECASE)
_GRAPH_OP_NAME = re.compile(r"(?<![A-Za-z])(?P<type>[A-Za-z]+)-op\d+(?:_+(?P<digits>\d{1,3})_-?\d)?")
_TO_THOUSANDTHS = pc.CastOptions(pa.decimal128(22, 3), allow_decimal_truncate=True)


def microseconds_to_ns(text: pa.Array) -> pa.Array:
    """Exact, as a double would round an epoch time to a quarter of a microsecond."""
    # A decimal with three places is stored as its number of thousandths.
    return pc.cast(text, options=_TO_THOUSANDTHS).view(pa.decimal128(22, 0)).cast(pa.int64())


def float_microseconds_to_ns(microseconds: float) -> int:
    whole, fraction = divmod(microseconds, 1)
    return int(whole) * NS_PER_US + round(fraction * NS_PER_US)


def scaled(values: pa.Array, factor: float) -> pa.Array:
    """Numbers or their text, times `factor`, as integers."""
    numbers = np.asarray(values.cast(pa.float64()))
    with np.errstate(over="ignore"):
        return pa.array(np.rint(numbers * factor), pa.int64(), from_pandas=True)


def scaled_number(value: float | str, factor: int) -> int:
    """As `scaled`, for one value. Multiplying a text or a list as it is would repeat it."""
    return round(float(value) * factor)


def id_or_null(ids: pa.Array) -> pa.Array:
    numbers = to_numpy(ids)
    return from_numpy(np.where(numbers == UNSET_ID, -1, numbers))


def without_line_breaks(text: str) -> str:
    """torch_npu ends each item of a list with a semicolon and a line break."""
    return text.replace("\r\n", "")


def count_or_none(value: object) -> int | None:
    """A rank, size or count from JSON, where it can be a number, its text, empty or -1."""
    return int(text) if (text := str(value).strip().removesuffix(".0")).isdecimal() else None


@lru_cache(maxsize=1024)
def step_number(label: str | None) -> int | None:
    """The number in `step50`. A capture without step markers has a label without one."""
    digits = re.fullmatch(r"\D*(\d*)", label or "")
    if not digits:
        raise InvalidInputError(phrase("not_a_step", label=label))
    return count_or_none(digits[1])


@lru_cache(maxsize=4096)
def parse_op_name(name: str) -> tuple[str | None, str | None]:
    """The type, and the last digits of the group's key, in hcom_allReduce__271_0_1 or Default/AllReduce-op7."""
    match = _HCCL_OP_NAME.match(name) or _GRAPH_OP_NAME.search(name.rpartition("/")[2])
    return (match["type"][0].lower() + match["type"][1:], match["digits"]) if match else (None, None)


def choose_device(source: Source, path: Path, found: Collection[int]) -> tuple[int | None, list[tuple[Path, Phrase]]]:
    """The device whose rows are this capture's, and a problem if those of others have no capture to go to."""
    if source.device_id is not None or not found:
        return source.device_id, []
    first, *others = sorted(found)
    return first, [(path, phrase("several_devices", count=len(found), device=first))] if others else []
