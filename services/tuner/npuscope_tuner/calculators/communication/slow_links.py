"""Links that are slower than like links, and how each transport is used."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from npuscope.model.links import SLOW_SPEED_RATIO, SlowLink, slow_links
from npuscope.model.steps.selection import at_step
from npuscope.model.views import query_model
from npuscope.store.run_data import RunData
from npuscope.tables.communication import LINKS
from npuscope.translation import Phrase, say_all
from npuscope.v1.run_pb2 import Skipped
from npuscope.v1.verdicts_pb2 import FindSlowLinksRequest, FindSlowLinksResponse, SlowLinkVerdict, TransportSummary
from npuscope_tuner.calculator import Calculator, requested_step
from npuscope_tuner.calculators.communication.links import link_rows
from npuscope_tuner.calculators.communication.scope import OPS_IN_SCOPE, Scope, scope_of
from npuscope_tuner.hardware import IS_LARGE_PACKET, Ratings
from npuscope_tuner.phrases import phrase, say
from npuscope_tuner.selection import IN_STEPS, skipped_unless

# Healthy links reach some 70% of their rating, and only with large packets.
_LEAST_UTILIZATION = 0.5
_SATURATING_BYTES = 8_000_000
# Below this, a transfer's time is mostly latency.
_TINY_BYTES = 256 * 1024
_TINY_SHARE_OF_TRANSPORT = 0.5
_TINY_SHARE_OF_STEPS = 0.05

_PACKETS = f"""
SELECT transport, sum(if({IS_LARGE_PACKET}, packet_count, 0)) / nullif(sum(packet_count), 0) AS large_packet_ratio,
    sum(if(packet_bytes < {_TINY_BYTES}, sizes.duration_ns, 0))::BIGINT AS tiny_ns,
    sum(packet_bytes * packet_count) FILTER (packet_bytes >= {_SATURATING_BYTES})
        / nullif(sum(sizes.duration_ns) FILTER (packet_bytes >= {_SATURATING_BYTES}), 0) AS saturated_speed,
    (SELECT sum(length_ns)::BIGINT FROM step_times WHERE {IN_STEPS}) AS steps_ns
FROM comm_sizes sizes JOIN ({OPS_IN_SCOPE}) USING (rank, op_index) GROUP BY transport
"""


def find_slow_links(run: RunData, request: FindSlowLinksRequest) -> FindSlowLinksResponse:
    language = request.language
    # Speeds do not depend on how many steps a rank has.
    scope, ratings = scope_of(run, request, compares_totals=False), Ratings(run, request.hardware, language)
    by_transport: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for link in link_rows(run, scope).to_pylist():
        by_transport[link["transport"]].append(link)
    slow = _verdicts(slow_links(at_step(run, requested_step(request))), language)
    transports = _summaries(run, scope, by_transport, ratings, {link.transport for link in slow}, language)
    uncompared = [name for name, links in by_transport.items() if _busy_pair_count(links) < 2]
    skipped = scope.skipped + skipped_unless(run.ranks_with(LINKS), run.ranks, "slow-link", say("no_traffic", language))
    if uncompared:
        reason = say("no_like_links", language, transports=say("or", language).join(uncompared))
        skipped.append(Skipped(name="like-links", reason=reason))
    if unrated := [each.transport for each in transports if not each.HasField("utilization_ratio")]:
        reason = say("no_rating", language, transports=say("or", language).join(unrated))
        skipped.append(Skipped(name="nominal-bandwidth", reason=reason))
    summary = _summary(slow, language, compared=len(uncompared) < len(by_transport))
    return FindSlowLinksResponse(transports=transports, skipped=skipped, summary=summary, slow_links=slow)


def _summary(slow: Sequence[SlowLinkVerdict], language: int, *, compared: bool) -> str:
    if slow:
        in_all = phrase("slow_link_count", count=len(slow)) if len(slow) > 1 else ""
        return say_all([slow[0].suggestion, in_all], language)
    return say("no_slow_link", language, share=SLOW_SPEED_RATIO) if compared else say("no_links_compared", language)


def _busy_pair_count(links: Sequence[dict[str, Any]]) -> int:
    busy = (link for link in links if link["peer_rank"] is not None and link["size_bytes"] >= _TINY_BYTES)
    return len({frozenset((link["rank"], link["peer_rank"])) for link in busy})


def _verdicts(found: Sequence[SlowLink], language: int) -> list[SlowLinkVerdict]:
    """One for both directions and all groups of a link."""
    by_link: dict[tuple[int, int, str], list[SlowLink]] = defaultdict(list)
    for part in found:
        by_link[min(part.rank, part.peer_rank), max(part.rank, part.peer_rank), part.transport].append(part)
    return [_verdict([low, high], transport, parts, language) for (low, high, transport), parts in by_link.items()]


def _verdict(ranks: list[int], transport: str, parts: Sequence[SlowLink], language: int) -> SlowLinkVerdict:
    size_bytes = sum(part.size_bytes for part in parts)
    speed = size_bytes / sum(part.duration_ns for part in parts)
    expected = size_bytes / sum(part.usual_duration_ns for part in parts)
    what = _what_to_check(transport)
    return SlowLinkVerdict(
        ranks=ranks,
        transport=transport,
        gigabytes_per_second=speed,
        expected_gigabytes_per_second=expected,
        suggestion=say(
            "slow_link", language, transport=transport, ranks=ranks, speed=speed, expected=expected, what=what
        ),
    )


def _summaries(
    run: RunData,
    scope: Scope,
    by_transport: dict[str, list[dict[str, Any]]],
    ratings: Ratings,
    with_slow: set[str],
    language: int,
) -> list[TransportSummary]:
    packets = {row["transport"]: row for row in query_model(run, _PACKETS, scope.parameters).to_pylist()}
    total_ns = sum(link["duration_ns"] for links in by_transport.values() for link in links)
    summaries = []
    for name, links in by_transport.items():
        size_bytes, duration_ns = (sum(link[column] for link in links) for column in ("size_bytes", "duration_ns"))
        speed = size_bytes / duration_ns if duration_ns else None
        nominals = {ratings.nominal(link["rank"], name) for link in links}
        nominal = nominals.pop() if len(nominals) == 1 else None
        # Where single links are slow, they explain a low overall speed.
        advice = _advice(packets[name], duration_ns, None if name in with_slow else nominal) if name in packets else ()
        summaries.append(
            TransportSummary(
                transport=name,
                link_count=len(links),
                size_bytes=size_bytes,
                duration_ns=duration_ns,
                time_ratio=duration_ns / total_ns if total_ns else None,
                gigabytes_per_second=speed,
                utilization_ratio=speed / nominal if nominal and speed is not None else None,
                large_packet_ratio=packets[name]["large_packet_ratio"] if name in packets else None,
                suggestions=[each.say(language) for each in advice],
            )
        )
    return sorted(summaries, key=lambda summary: -summary.duration_ns)


def _advice(packets: dict[str, Any], duration_ns: int, nominal: float | None) -> Iterator[Phrase]:
    name, speed = packets["transport"], packets["saturated_speed"]
    if nominal and speed is not None and speed < _LEAST_UTILIZATION * nominal:
        yield phrase("slow_transport", transport=name, speed=speed, nominal=nominal, what=_what_to_check(name))
    if packets["steps_ns"] and packets["tiny_ns"] > max(
        _TINY_SHARE_OF_TRANSPORT * duration_ns, _TINY_SHARE_OF_STEPS * packets["steps_ns"]
    ):
        yield phrase("tiny_packets", transport=name, size=_TINY_BYTES // 1024)


def _what_to_check(transport: str) -> Phrase:
    key = f"check_{transport.lower()}"
    return phrase(key if key in phrase.entries else "check_link")


CALCULATOR = Calculator("FindSlowLinks", find_slow_links)
