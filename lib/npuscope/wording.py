"""Numbers and ranks as people read them."""

from collections.abc import Iterable
from itertools import groupby

_MOST_RANK_RUNS = 8
_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def milliseconds(duration_ns: float) -> str:
    """Three significant digits or whole milliseconds: 0.412 ms, 8.87 ms, 130 ms, 1,204 ms."""
    value = duration_ns / 1e6
    return f"{value:,.0f} ms" if abs(value) >= 99.95 else f"{round(value, 3):.3g} ms"


def figure(name: str, value: float) -> str:
    """The unit that ends the name says how it reads: 8.87 ms, 35%, 1.5 MiB, or a plain number."""
    unit = name.rpartition("_")[2]
    if unit == "ns":
        return milliseconds(value)
    if unit == "ratio":
        return f"{value:.0%}" if abs(value) >= 0.095 else f"{value:.1%}"
    if unit == "bytes":
        power = min(max(int(value).bit_length() - 1, 0) // 10, len(_BYTE_UNITS) - 1)
        return f"{_number(value / 1024**power)} {_BYTE_UNITS[power]}"
    return _number(value)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def rank_list(ranks: Iterable[int]) -> str:
    """`0-3, 7, 8`. A long list is cut short, with its count."""
    ordered = sorted(set(ranks))
    parts: list[str] = []
    for _, pairs in groupby(enumerate(ordered), key=lambda pair: pair[1] - pair[0]):
        run = [rank for _, rank in pairs]
        parts += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else map(str, run)
    if len(parts) > _MOST_RANK_RUNS:
        return f"{', '.join(parts[:_MOST_RANK_RUNS])}, ... ({len(ordered)})"
    return ", ".join(parts)


def name_ranks(ranks: Iterable[int]) -> str:
    """`rank 5`, `ranks 0 and 1` or `ranks 0-3, 7`."""
    ordered = sorted(set(ranks))
    if len(ordered) == 2:
        return f"ranks {ordered[0]} and {ordered[1]}"
    return f"{'rank' if len(ordered) == 1 else 'ranks'} {rank_list(ordered)}"
