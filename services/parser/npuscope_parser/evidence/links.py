"""Finds which captures ran together and which cannot have, without comparing every pair."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from npuscope.store.consistency import CLOCK_SLACK_NS
from npuscope_parser.evidence.by_order import weigh_by_order
from npuscope_parser.evidence.by_pauses import weigh_by_pauses
from npuscope_parser.evidence.members import Member, gap
from npuscope_parser.evidence.verdicts import ENDS_TOGETHER_US, Evidence, Verdict

# More jobs and windows than this do not share a group's name at one time.
_MOST_REFERENCES = 16


class Link(NamedTuple):
    evidence: Evidence
    one: Member
    other: Member


def find_links(members: Sequence[Member], *, named: bool) -> Iterator[Link]:
    """In each series, a capture is compared with the references: for each job, its lowest rank in that series."""
    references: dict[str, list[Member]] = defaultdict(list)
    for member in sorted(members, key=lambda member: member.rank or 0):
        # By the reference's upload id.
        weighed: dict[int, Evidence | None] = {}
        for series in member.sync_points:
            nearest = _nearest_in_time(references[series], member)
            for reference in nearest:
                if reference.upload_id not in weighed:
                    weighed[reference.upload_id] = evidence = _weigh(reference, member, named)
                    if evidence:
                        yield Link(evidence, reference, member)
            if _becomes_reference(member, nearest, weighed):
                references[series].append(member)


def _nearest_in_time(references: Sequence[Member], member: Member) -> list[Member]:
    return heapq.nsmallest(_MOST_REFERENCES, references, key=lambda each: gap(each.window, member.window))


def _becomes_reference(member: Member, nearest: Sequence[Member], weighed: Mapping[int, Evidence | None]) -> bool:
    """A capture that no reference confirms may be the first of another job. The limit keeps the search linear."""
    verdicts = {evidence.verdict for each in nearest if (evidence := weighed[each.upload_id])}
    overlapping_count = sum(gap(each.window, member.window) <= 0 for each in nearest)
    return Verdict.CONFIRMED not in verdicts and overlapping_count < _MOST_REFERENCES


def _weigh(one: Member, other: Member, named: bool) -> Evidence | None:
    apart_ns = gap(one.window, other.window)
    if one.rank == other.rank or (apart_ns > CLOCK_SLACK_NS and not named):
        return None
    marks_steps = bool(one.steps and other.steps)
    evidence = weigh_by_order(one.sync_points, other.sync_points, overlap=apart_ns <= 0, marks_steps=marks_steps)
    if evidence is None:
        return weigh_by_pauses(one.sync_points, other.sync_points)
    # That a clock is off by more than a whole window needs better evidence than that it could be.
    if evidence.verdict is Verdict.POSSIBLE and evidence.spread_us > ENDS_TOGETHER_US and apart_ns > 0 and not named:
        return Evidence(Verdict.CONTRADICTED, 0, is_certain=False)
    return evidence
