"""Decides which captures make up one run. The answer does not depend on the order in which they arrived."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from npuscope.store.consistency import CLOCK_SLACK_NS
from npuscope_parser.evidence.links import Link, find_links
from npuscope_parser.evidence.members import Member, Span, gap
from npuscope_parser.evidence.verdicts import Verdict


@dataclass
class Cluster:
    """Captures that belong together."""

    members: list[Member]
    folder: PurePosixPath
    ranks: set[int] = field(default_factory=set)
    stands_alone: bool = False
    world_size: int | None = None
    window: Span | None = None
    steps: Span | None = None
    group_keys: set[str] = field(default_factory=set)
    upload_ids: set[int] = field(default_factory=set)
    # The uploads whose collectives contradict those of a member, and whether that is certain.
    contradicted: dict[int, bool] = field(default_factory=dict)

    @staticmethod
    def of(member: Member) -> Cluster:
        return Cluster(
            members=[member],
            folder=PurePosixPath(member.label).parent,
            ranks=set() if member.rank is None else {member.rank},
            stands_alone=not member.rank_known,
            world_size=member.world_size,
            window=member.window,
            steps=member.steps,
            group_keys=set(member.group_keys),
            upload_ids={member.upload_id},
        )

    @property
    def has_known_ranks(self) -> bool:
        return bool(self.ranks) and not self.stands_alone

    def admits(self, other: Cluster) -> bool:
        if not (self.ranks and other.ranks):
            return True
        sizes = {self.world_size, other.world_size} - {None}
        return len(sizes) < 2 and not (self.stands_alone or other.stands_alone) and self.ranks.isdisjoint(other.ranks)

    def contradicts(self, other: Cluster) -> bool:
        """Two groups of one job can pass for each other, so an uncertain contradiction needs most of one side."""
        for ours, theirs in ((self, other), (other, self)):
            are_certain = [ours.contradicted[upload_id] for upload_id in ours.contradicted.keys() & theirs.upload_ids]
            if any(are_certain) or len(are_certain) > min(len(ours.members), len(theirs.members)) / 2:
                return True
        return False

    def note_contradiction(self, upload_id: int, is_certain: bool) -> None:
        self.contradicted[upload_id] = is_certain or self.contradicted.get(upload_id, False)

    def absorb(self, other: Cluster) -> None:
        self.members += other.members
        if other.ranks:
            self.folder = _common_folder(self, other) if self.ranks else other.folder
        self.ranks |= other.ranks
        self.stands_alone |= other.stands_alone
        self.world_size = self.world_size or other.world_size
        self.window, self.steps = _hull(self.window, other.window), _hull(self.steps, other.steps)
        self.group_keys |= other.group_keys
        self.upload_ids |= other.upload_ids
        for upload_id, is_certain in other.contradicted.items():
            self.note_contradiction(upload_id, is_certain)


# How far apart two clusters are, for choosing the nearest; None if they cannot be one run.
Distance = Callable[[Cluster, Cluster], tuple[float, ...] | None]


def group_into_runs(members: Iterable[Member], *, named: bool) -> list[Cluster]:
    """The newest run first. Collectives decide where they can, and then folders and times.

    `named` captures share a run unless they are of one rank, of jobs of two sizes, or contradict each other.
    """
    newest_first = sorted(members, key=lambda m: (m.window or (-1, -1), m.label, m.digest), reverse=True)
    clusters = _join_linked(newest_first, list(find_links(newest_first, named=named)))
    for distance in (_in_one_window, _in_one_folder, _by_name if named else _across_folders):
        clusters = _join_nearest(clusters, distance)
    return sorted(clusters, key=_recency, reverse=True)


def _join_linked(members: list[Member], links: list[Link]) -> list[Cluster]:
    """Follows the best links first, so that a capture joins the job that it fits best. Keeps the members' order."""
    cluster_of = {member.upload_id: Cluster.of(member) for member in members}
    for link in sorted(links, key=_likeliest_first):
        one, other = cluster_of[link.one.upload_id], cluster_of[link.other.upload_id]
        if link.evidence.verdict is Verdict.CONTRADICTED:
            one.note_contradiction(link.other.upload_id, link.evidence.is_certain)
            other.note_contradiction(link.one.upload_id, link.evidence.is_certain)
            continue
        # An agreement outweighs a contradiction, which two groups of one job can fake.
        fits = link.evidence.verdict is Verdict.CONFIRMED or not one.contradicts(other)
        if one is not other and fits and one.admits(other):
            larger, smaller = (one, other) if len(one.members) >= len(other.members) else (other, one)
            larger.absorb(smaller)
            cluster_of.update(dict.fromkeys(smaller.upload_ids, larger))
    return list({id(cluster): cluster for cluster in cluster_of.values()}.values())


def _likeliest_first(link: Link) -> tuple[float, ...]:
    """Contradictions come before all, so that they are known when the other links are followed."""
    one, other = link.one, link.other
    is_apart = gap(one.window, other.window) > 0
    in_two_folders = (one.root, one.label.rpartition("/")[0]) != (other.root, other.label.rpartition("/")[0])
    verdict = link.evidence.verdict
    return verdict is not Verdict.CONTRADICTED, verdict, is_apart, in_two_folders, link.evidence.spread_us


def _recency(cluster: Cluster) -> tuple[bool, bool, int, int]:
    return (
        bool(cluster.ranks),
        not cluster.stands_alone,
        cluster.window[1] if cluster.window else -1,
        len(cluster.ranks),
    )


def _join_nearest(clusters: list[Cluster], distance: Distance) -> list[Cluster]:
    joined: list[Cluster] = []
    for cluster in clusters:
        options = [(distance(other, cluster), place) for place, other in enumerate(joined) if other.admits(cluster)]
        near = [(apart, place) for apart, place in options if apart is not None]
        if possible := [(apart, place) for apart, place in near if not joined[place].contradicts(cluster)]:
            joined[min(possible)[1]].absorb(cluster)
        else:
            joined.append(cluster)
    return joined


def _in_one_window(one: Cluster, other: Cluster) -> tuple[float, ...] | None:
    if not _share_a_folder(one, other) or not (one.window and other.window) or gap(one.steps, other.steps) > 0:
        return None
    return (apart_ns,) if (apart_ns := gap(one.window, other.window)) <= 0 else None


def _in_one_folder(one: Cluster, other: Cluster) -> tuple[float, ...] | None:
    return _near_in_time(one, other) if _share_a_folder(one, other) else None


def _share_a_folder(one: Cluster, other: Cluster) -> bool:
    return one.folder == other.folder and one.members[0].root == other.members[0].root


def _across_folders(one: Cluster, other: Cluster) -> tuple[float, ...] | None:
    """People keep one folder per node. Folders whose ranks have groups, but none in common, hold two jobs."""
    if one.group_keys and other.group_keys and one.group_keys.isdisjoint(other.group_keys):
        return None
    apart = _near_in_time(one, other)
    return apart and (-len(_common_folder(one, other).parts), *apart)


def _by_name(one: Cluster, other: Cluster) -> tuple[float, ...] | None:
    return _near_in_time(one, other) or (math.inf, gap(one.window, other.window))


def _near_in_time(one: Cluster, other: Cluster) -> tuple[float, ...] | None:
    apart_ns, shares_steps = gap(one.window, other.window), gap(one.steps, other.steps) <= 0
    return (not shares_steps, apart_ns) if apart_ns <= (CLOCK_SLACK_NS if shares_steps else 0) else None


def _hull(one: Span | None, other: Span | None) -> Span | None:
    return (min(one[0], other[0]), max(one[1], other[1])) if one and other else one or other


def _common_folder(one: Cluster, other: Cluster) -> PurePosixPath:
    return PurePosixPath(os.path.commonpath([one.folder, other.folder]))
