"""The export's overlap analysis: how computing, communication and idling divide a device's time."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from npuscope_simulator.records import CommunicationOp, KernelRun, Span


class Overlap(NamedTuple):
    computing: list[Span]
    communication: list[Span]
    exposed: list[Span]
    free: list[Span]


def analyse_overlap(kernels: list[KernelRun], ops: list[CommunicationOp]) -> Overlap:
    computing = [run.span for run in kernels]
    communication = _union(op.span for op in ops)
    busy = _union(computing + communication)
    free = [Span(before.end_ns, after.start_ns) for before, after in pairwise(busy)]
    # Whatever is neither computing nor free is exposed communication.
    first_ns, last_ns = busy[0].start_ns, busy[-1].end_ns
    other = _union([Span(first_ns, first_ns), *computing, *free, Span(last_ns, last_ns)])
    exposed = [Span(before.end_ns, after.start_ns) for before, after in pairwise(other)]
    return Overlap(computing, communication, exposed, free)


def _union(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start_ns <= merged[-1].end_ns:
            merged[-1] = Span(merged[-1].start_ns, max(merged[-1].end_ns, span.end_ns))
        else:
            merged.append(span)
    return merged
