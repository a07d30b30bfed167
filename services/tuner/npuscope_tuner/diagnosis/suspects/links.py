"""Slow links, and the ops that they stretch."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import Values, group_sum
from npuscope.model.job import Job
from npuscope.model.links import SlowLink
from npuscope.model.replay.replayer import Saving
from npuscope.model.topology.hosts import Host, host_of
from npuscope.model.topology.peers import components
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.prose import sentence
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, Suspect

_BUSY_LINKS = """
SELECT DISTINCT links.rank, member.rank AS peer_rank
FROM links JOIN group_members member ON member.group_key = links.group_key AND member.local_rank = links.peer
WHERE size_bytes >= $least_bytes AND member.rank IS NOT NULL
"""
_BULK_BYTES = 256 * 1024
_MOST_SUSPECTS = 8


@dataclass(frozen=True)
class _Fault:
    """Slow links with one reason, the costliest first. Mending one of them alone would win nothing."""

    links: Sequence[SlowLink]
    # The host whose network they all use, if that is the reason.
    host: Host | None = None


def link_suspects(job: Job, links: Sequence[SlowLink]) -> list[Suspect]:
    least_ns = LEAST_EXCESS_RATIO / 2 * job.duration
    of_hosts, links = _by_host(job, links)
    faults = [fault for fault in (*of_hosts, *_by_rank(links)) if fault.links[0].excess_ns > least_ns]
    if len(faults) > _MOST_SUSPECTS:
        faults[_MOST_SUSPECTS - 1 :] = [_Fault([link for each in faults[_MOST_SUSPECTS - 1 :] for link in each.links])]
    return [_suspect(job, fault) for fault in faults]


def _by_host(job: Job, links: Sequence[SlowLink]) -> tuple[list[_Fault], Sequence[SlowLink]]:
    """The hosts on which several ranks have slow links to other hosts, and the links that remain."""
    faults: list[_Fault] = []
    while True:
        of_host: dict[Host, list[SlowLink]] = defaultdict(list)
        for link in links:
            if link.transport != "HCCS" and len(hosts := {host_of(job.run, end) for end in link.ends}) == 2:
                for each in hosts:
                    of_host[each].append(link)
        # Of two hosts with the same slow links, suspect the one without a quick link, then the one that reports them.
        with_quick_link = _hosts_with_a_quick_link(job, links) if of_host else set()
        counts = {
            host: (len(own), host not in with_quick_link, sum(host_of(job.run, link.rank) == host for link in own))
            for host, own in of_host.items()
        }
        host = max(counts, key=counts.__getitem__, default=None)
        if not host or len(_ends_on(job, host, of_host[host])) < 2 or _common_end(of_host[host]) is not None:
            return faults, links
        is_sure = Counter(counts.values())[counts[host]] == 1
        faults.append(_Fault(of_host[host], host if is_sure else None))
        taken = set(of_host[host])
        links = [link for link in links if link not in taken]


def _hosts_with_a_quick_link(job: Job, slow: Sequence[SlowLink]) -> set[Host]:
    """Those that exchange bulk data with a host to which none of their links is slow."""

    def hosts_of(ends: Iterable[int]) -> frozenset[Host]:
        return frozenset(host_of(job.run, end) for end in ends)

    busy = {hosts_of(ends) for ends in job.run.rows(_BUSY_LINKS, {"least_bytes": _BULK_BYTES})}
    return {host for hosts in busy - {hosts_of(link.ends) for link in slow} if len(hosts) == 2 for host in hosts}


def _by_rank(links: Sequence[SlowLink]) -> list[_Fault]:
    ends = [sorted(link.ends) for link in links]
    component = components(int(np.max(ends, initial=0)) + 1, ends)
    together = defaultdict(list)
    for link in links:
        together[component[link.rank]].append(link)
    # Beside a link that is far slower, one that is a little slow is chance.
    return [_Fault([each for each in own if each.excess_ratio > own[0].excess_ratio / 2]) for own in together.values()]


def _ends_on(job: Job, host: Host, links: Sequence[SlowLink]) -> list[int]:
    return sorted({end for link in links for end in link.ends if host_of(job.run, end) == host})


def _common_end(links: Sequence[SlowLink]) -> int | None:
    common = frozenset.intersection(*(link.ends for link in links))
    return min(common) if len(common) == 1 else None


def _suspect(job: Job, fault: _Fault) -> Suspect:
    links, worst = fault.links, fault.links[0]
    pairs = {link.ends for link in links}
    if fault.host:
        key, ranks = "slow_network", _ends_on(job, fault.host, links)
    elif (common := _common_end(links)) is not None:
        key, ranks = "slow_port", [common]
    else:
        key, ranks = "slow_link" if len(pairs) == 1 else "slow_links", sorted(frozenset.union(*pairs))
    by_group = defaultdict(list)
    for link in links:
        by_group[link.group_key].append(link)
    speeds = {"speed": worst.gigabytes_per_second, "usual_speed": worst.usual_gigabytes_per_second}
    other_ends = frozenset.union(*pairs).difference(ranks)
    return Suspect(
        api.CAUSE_KIND_SLOW_LINK,
        ranks,
        Saving(transfer=sum(_saving_in_group(job, each) for each in by_group.values())),
        sentence(key, ranks=ranks, count=len(pairs), transport=worst.transport, **speeds),
        job.per_step(worst.duration_ns),
        job.per_step(worst.usual_duration_ns),
        evidence=[sentence("other_ends", ranks=sorted(other_ends))] if other_ends else [],
    )


def _saving_in_group(job: Job, links: Sequence[SlowLink]) -> Values:
    """A collective lasts as long as its slowest link. Sends and receives each use one direction of one link."""
    ops, instance = job.ops, job.instances.instance
    in_group = np.array([group.key == links[0].group_key for group in ops.groups])[ops.group]
    ends = [end for link in links for end in link.ends]
    only_ends = group_sum(instance, ~np.isin(ops.rank, ends))[instance] == 0
    stretched = np.where(in_group & (~ops.is_p2p | only_ends), job.transfer, 0)
    excess = sum(link.excess_ns for link in links) if ops.is_p2p[in_group].all() else links[0].excess_ns
    on_busiest_rank = max(group_sum(ops.member, stretched).max(), 1)
    share = min(links[0].excess_ns / links[0].duration_ns, excess * job.window_ratio / on_busiest_rank)
    return np.asarray(stretched * share)
