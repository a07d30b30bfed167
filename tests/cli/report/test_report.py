import tomllib
from importlib.resources import files
from string import Formatter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.v1.advisor_pb2 import Severity
from npuscope.v1.diagnosis_pb2 import CauseKind
from npuscope.v1.report_pb2 import Report
from npuscope_cli.options import Lang
from npuscope_cli.report.terminal import print_report
from npuscope_report.overview import Overview
from npuscope_report.page.blocks import rank_blocks
from npuscope_report.page.timeline import telling_ranks
from npuscope_report.words import Words
from tests.support.sample_reports import MS, cluster_report, hostile_report


@pytest.fixture
def printed(capsys):
    def show(report, **options):
        print_report(Overview(report, Words()), **options)
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize("full", [False, True])
def test_text_from_a_profile_stays_text(printed, full):
    text = printed(hostile_report(), full=full)

    assert r"[bold]=1+1\x1b[2J\u202e" in text
    assert not {"\x1b", "\u202e"} & set(text)


def test_one_mishap_on_every_rank_takes_one_line(printed):
    report = cluster_report(200, 1, slow_rank=5)
    for rank in range(200):
        report.problems.add(
            path=f"r{rank}/trace_view.json", message=f"is cut off after {rank * 999:,} events", rank=rank
        )
        report.problems.add(
            path=f"r{rank}", message="note: has no step markers", rank=rank, severity="PROBLEM_SEVERITY_NOTE"
        )
    report.problems.add(path="r7/kernel_details.csv", message="is empty", rank=7)
    for name in ("first", "second"):
        report.skipped.add(name=name, reason="It needs shapes.")

    text = printed(report)

    assert "200 of 200 ranks | step 1 | 201 input problems | 2 checks skipped" in text
    assert "r0/trace_view.json: is cut off after 0 events (and with other figures on ranks 1-199)" in text
    assert "r7/kernel_details.csv: is empty" in text
    assert "Notes on the input\n  r0: has no step markers (likewise ranks 1-199)" in text
    assert "first, second: It needs shapes." in text
    assert len(text.splitlines()) < 40
    assert printed(report, full=True).count("is cut off") == 200


def test_a_symptom_is_shown_however_many_findings_outrank_it(printed):
    report = cluster_report(2, 1, slow_rank=1)
    for number in range(10):
        report.findings.add(title=f"Cost {number}", recoverable_ns=(10 - number) * MS)
    report.findings.add(title="Blocking read", symptom=True, ranks=[0])

    text = printed(report)

    assert "Cost 0: wins 10 ms" in text
    assert "Blocking read (rank 0): symptom" in text
    assert "+ 7 more findings" in text


@pytest.mark.parametrize(("skipped", "said"), [((), "The rules found nothing"), ("abb", "no all-clear: 2 checks")])
def test_no_finding_is_no_all_clear_where_checks_were_skipped(skipped, said):
    report = Report(skipped=[{"name": name} for name in skipped])

    assert said in Overview(report, Words()).no_findings


def test_the_slowest_rank_sets_the_step():
    report = Report(step_ns=7 * MS)
    for rank, step, idle_ms in [(0, 1, 1), (0, 2, 1), (1, 1, 2), (1, 2, 6)]:
        times = {"computing_ns": 3 * MS, "communication_ns": 0, "exposed_communication_ns": 0, "idle_ns": idle_ms * MS}
        report.steps.add(rank=rank, step=step, length_ns=(3 + idle_ms) * MS, **times)

    overview = Overview(report, Words())

    assert overview.headline == "A step takes 7 ms."
    assert overview.breakdown == "On rank 1 the device computes for 3.00 of 7.00 ms, and idles for 4.00 ms."


def test_a_warm_up_step_is_named_beside_the_mean():
    report = Report(steps=[{"step": n, "length_ns": ms * MS} for n, ms in enumerate([1000, 100, 100], start=1)])

    assert "step 1 takes 1,000 ms, and the median step 100 ms" in Overview(report, Words()).breakdown


@given(
    st.sets(st.integers(0, 3000), min_size=1, max_size=200),
    st.lists(st.lists(st.integers(0, 3000), max_size=9), max_size=9),
    st.data(),
)
def test_charts_stay_small_and_keep_the_main_culprit_in_view(ranks, others_blamed, choices):
    report = Report(coverage={"ranks": sorted(ranks)})
    culprit = choices.draw(st.sampled_from(sorted(ranks)))
    for blamed in [[culprit], *others_blamed]:
        report.causes.add(ranks=blamed)

    blocks, lanes = rank_blocks(sorted(ranks), report.causes), telling_ranks(report)

    assert [rank for block in blocks for rank in block.members] == sorted(ranks)
    assert len(blocks) <= 44
    assert [culprit] in [block.members for block in blocks if block.is_blamed]
    assert culprit in lanes
    assert len(ranks.intersection(lanes)) == len(lanes) == min(len(ranks), 24)


def test_every_phrase_is_in_both_languages():
    phrases = tomllib.loads(files("npuscope_report").joinpath("words.toml").read_text("utf-8"))

    for key, phrase in phrases.items():
        english, chinese = ({name for _, name, _, _ in Formatter().parse(phrase[lang]) if name} for lang in Lang)
        assert english == chinese, key
    assert {name.lower() for name in (*CauseKind.keys(), *Severity.keys())} <= phrases.keys()


def test_one_ranks_figure_does_not_stand_for_anothers(printed):
    report = Report()
    for rank, share in enumerate([36, 3, 36]):
        report.problems.add(path=f"r{rank}/kernels.csv", message=f"lists only {share}% of the time", rank=rank)

    text = printed(report)

    assert "r0/kernels.csv: lists only 36% of the time (likewise rank 2)\n" in text
    assert "r1/kernels.csv: lists only 3% of the time\n" in text


def test_a_cause_on_many_hosts_names_the_first_and_counts_the_rest(printed):
    report = cluster_report(40, 1, slow_rank=0)
    for rank in (0, 5, 8, 16, 24, 32):
        report.causes[0].locations.add(rank=rank, host=f"pod{rank // 8}", node=f"n{rank // 8}", device=rank % 8)

    assert "Where: pod0 (node n0), devices 0, 5 (ranks 0 and 5); pod1 (node n1), device 0 (rank 8); " in printed(report)
    assert "; 2 more hosts.\n" in printed(report)
    assert "pod4 (node n4), device 0 (rank 32).\n" in printed(report, full=True)


def test_ranks_without_a_known_host_are_not_said_to_share_one(printed):
    report = cluster_report(16, 1, slow_rank=5)
    for rank in (5, 14):
        report.causes[0].locations.add(rank=rank, device=rank % 8, device_may_be_renumbered=True)

    assert "Where: devices 5, 6 (host unknown). Device numbers are the job's own" in printed(report)


def test_a_finding_that_repeats_a_cause_is_no_second_gain(printed):
    report = cluster_report(2, 1, slow_rank=1)
    report.findings.add(title="GC pauses", recoverable_ns=29 * MS, cause_index=0)

    assert "What else costs time\n  What the rules found is a part of the causes.\n\n" in printed(report)
    assert "GC pauses: part of cause 1" in printed(report, full=True)
