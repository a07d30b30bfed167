"""Reports built by hand, for what no small profile can show."""

import numpy as np

from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_SLOW_COMPUTE
from npuscope.v1.report_pb2 import Report
from npuscope.v1.run_pb2 import Coverage

MS = 1_000_000
HOSTILE = "<script>alert(1)</script>\"'><img src=x onerror=alert(2)>[bold]=1+1\x1b[2J\u202e`<b>`"


def cluster_report(rank_count, step_count, slow_rank):
    """Steps of 100 ms, in which one rank computes for 80 ms and the others for about 50."""
    ranks = range(rank_count)
    report = Report(
        run="cluster", coverage=Coverage(ranks=ranks, world_size=rank_count, size_source=Coverage.SIZE_SOURCE_STATED)
    )
    report.step_ns = 100 * MS
    report.causes.add(kind=CAUSE_KIND_SLOW_COMPUTE, ranks=[slow_rank], recoverable_ns=30 * MS, summary="It is slow.")
    computing = np.random.default_rng(0).integers(49 * MS, 51 * MS, (rank_count, step_count))
    computing[slow_rank] = 80 * MS
    for rank, row in enumerate(computing.tolist()):
        for step, time_ns in enumerate(row, start=1):
            report.steps.add(
                rank=rank,
                step=step,
                length_ns=100 * MS,
                computing_ns=time_ns,
                communication_ns=95 * MS - time_ns,
                exposed_communication_ns=95 * MS - time_ns,
                idle_ns=5 * MS,
                lead_in_ns=3 * MS,
            )
        for peer in ranks[rank % 8 :: 31]:
            report.links.add(rank=rank, peer_rank=peer, transport="RDMA", size_bytes=10**9, gigabytes_per_second=20)
            report.links[-1].peer_speed_ratio = 1
    return report


def hostile_report():
    """Every text that a profile or a server can supply is `HOSTILE`."""
    report = cluster_report(2, 1, slow_rank=1)
    report.run = report.summary = HOSTILE
    cause = report.causes.add(summary=HOSTILE, evidence=[HOSTILE], suggestions=[HOSTILE])
    cause.locations.add(host=HOSTILE, node=HOSTILE)
    cause.kernels.add(name=HOSTILE, input_shapes=HOSTILE)
    for findings in (report.findings, report.minor_findings):
        finding = findings.add(rule=HOSTILE, title=HOSTILE, summary=HOSTILE, suggestions=[HOSTILE])
        finding.evidence.add(name=HOSTILE, detail=HOSTILE, location=HOSTILE)
    report.problems.add(path=HOSTILE, message=HOSTILE)
    report.skipped.add(name=HOSTILE, reason=HOSTILE)
    report.links.add(rank=1, peer_rank=0, transport=HOSTILE, size_bytes=10**9, gigabytes_per_second=20)
    report.links.add(rank=1, unmapped_peer=HOSTILE, transport=HOSTILE, size_bytes=10**9, gigabytes_per_second=1)
    report.links[-1].peer_speed_ratio = 0.05
    return report
