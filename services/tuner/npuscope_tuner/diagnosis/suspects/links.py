"""Slow links, and the ops that they stretch."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from npuscope.model.arrays import Values, group_sum
from npuscope.model.job import Job
from npuscope.model.links import SlowLink, slow_links
from npuscope.model.replay.replayer import Saving
from npuscope.model.topology.peers import components
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.prose import sentence
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, Suspect

# Looser than a verdict on speed alone could be, as the replay has the last word.
_SPEED_RATIO = 0.88
_MOST_SUSPECTS = 8


def link_suspects(job: Job) -> list[Suspect]:
    """Slow links that share a rank are one suspect, as mending one of them alone would win nothing."""
    least_ns = LEAST_EXCESS_RATIO / 2 * job.duration
    links = [each for each in slow_links(job.run, job.steps, _SPEED_RATIO) if _excess(each) > least_ns]
    if not links:
        return []
    ends = [[link.rank, link.peer_rank] for link in links]
    component = components(int(np.max(ends)) + 1, ends)
    together = defaultdict(list)
    for link in links:
        together[component[link.rank]].append(link)
    clusters = list(together.values())
    clusters[_MOST_SUSPECTS - 1 :] = [[link for cluster in clusters[_MOST_SUSPECTS - 1 :] for link in cluster]]
    return [_suspect(job, cluster) for cluster in clusters if cluster]


def _excess(link: SlowLink) -> int:
    return link.duration_ns - link.usual_duration_ns


def _suspect(job: Job, links: Sequence[SlowLink]) -> Suspect:
    pairs = {frozenset((link.rank, link.peer_rank)) for link in links}
    ranks, worst = sorted(frozenset.union(*pairs)), links[0]
    common = frozenset.intersection(*pairs) if len(pairs) > 1 else ()
    saving = np.zeros(len(job.ops))
    for group_key in {link.group_key for link in links}:
        saving += _saving_in_group(job, [link for link in links if link.group_key == group_key])
    return Suspect(
        api.CAUSE_KIND_SLOW_LINK,
        ranks,
        Saving(transfer=saving),
        sentence(
            "slow_link" if len(pairs) == 1 else "slow_links",
            ranks=ranks,
            count=len(pairs),
            transport=worst.transport,
            speed=worst.gigabytes_per_second,
            usual_speed=worst.usual_gigabytes_per_second,
        ),
        job.per_step(worst.duration_ns),
        job.per_step(worst.usual_duration_ns),
        evidence=[sentence("common_end", rank=rank) for rank in common],
    )


def _saving_in_group(job: Job, links: Sequence[SlowLink]) -> Values:
    """A collective lasts as long as its slowest link. Sends and receives each use one direction of one link."""
    ops, instance = job.ops, job.instances.instance
    in_group = np.array([group.key == links[0].group_key for group in ops.groups])[ops.group]
    rank = ops.ranks[ops.member]
    ends = [end for link in links for end in (link.rank, link.peer_rank)]
    only_ends = group_sum(instance, ~np.isin(rank, ends))[instance] == 0
    stretched = np.where(in_group & (~ops.is_p2p | only_ends), job.transfer, 0)
    excess = sum(map(_excess, links)) if ops.is_p2p[in_group].all() else _excess(links[0])
    on_busiest_rank = max(group_sum(ops.member, stretched).max(), 1)
    return np.asarray(stretched * min(_excess(links[0]) / links[0].duration_ns, excess / on_busiest_rank))
