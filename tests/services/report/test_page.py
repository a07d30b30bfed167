import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from npuscope.v1.report_pb2 import Report
from npuscope.v1.timeline_pb2 import GetTimelineResponse
from npuscope_cli.options import Lang
from npuscope_report.overview import Overview
from npuscope_report.page import render_page
from npuscope_report.words import Words
from tests.support.command_line import command
from tests.support.requirements import missing
from tests.support.sample_reports import MS, cluster_report, hostile_report

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SCREEN = {"width": 1280, "height": 800}
TEXT_ON_SCREEN = """() => [...document.querySelectorAll("header, h1, h3, p")]
    .filter(element => element.getBoundingClientRect().bottom <= innerHeight)
    .map(element => element.innerText).join(" ")"""


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*OFFLINE, "--disable-gpu", "--no-first-run"])


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test if the page logs, alerts or asks for anything."""
    page, trouble = browser.new_page(viewport=SCREEN), []
    for event in ("console", "pageerror"):
        page.on(event, trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def open_file(path):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= SCREEN["width"]
        return page

    yield open_file
    page.close()
    assert trouble == []


@pytest.fixture
def written(tmp_path):
    def write(report, lang=Lang.EN):
        path = tmp_path / "report.html"
        path.write_text(render_page(Overview(report, Words(lang.in_api)), GetTimelineResponse()), "utf-8")
        return path

    return write


@pytest.fixture
def analysed(data, shared_store, tmp_path):
    def analyse(name, *options):
        command(shared_store.settings.data_dir, "analyze", data / name, "--out", tmp_path, *options)
        return tmp_path / "report.html"

    return analyse


def test_the_first_screen_gives_the_verdict_and_the_timeline_marks_the_culprit(visit, analysed):
    page = visit(analysed("text-level2"))

    screen = page.evaluate(TEXT_ON_SCREEN)
    for text in ("2 of 8 ranks", "computes for 9 of 147 ms", "Rank 5, which was not captured", "idles for 43 ms"):
        assert text in screen
    assert re.search(r"symptom [^.]*aten::item", screen)
    assert page.locator("#timeline .blamed").inner_text().split() == ["5", "Not", "captured"]
    assert page.locator("#timeline path.computing").count() == 2


def test_the_first_screen_explains_a_pipeline(visit, analysed):
    screen = visit(analysed("pipeline-4rank")).evaluate(TEXT_ON_SCREEN)

    assert re.search(r"computes 401 ms .* against 231 ms .* 151,936 account for 1[56]\d ms", screen)
    assert "No communication overlaps compute" in screen


def test_the_page_is_in_chinese_and_follows_a_dark_theme(visit, analysed):
    page = visit(analysed("text-level2", "--lang", "zh"))

    assert page.locator("h1").inner_text() == "每个 step 耗时 147 ms。"
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_text_from_a_profile_stays_text(visit, written):
    page = visit(written(hostile_report()))

    assert page.locator("script, img, main b:not(.legend b, figcaption b)").count() == 0
    assert "<script>alert(1)</script>" in page.locator("#findings td").first.inner_text()
    assert not {"\x1b", "\u202e"} & set(page.content())


def test_one_slow_rank_stands_out_among_1024_over_100_steps(visit, written):
    path = written(cluster_report(1024, 100, slow_rank=517))

    assert path.stat().st_size < 5_000_000
    page = visit(path)
    strongest = page.locator(".hue-computing tr:has(td.s7) th")
    assert strongest.all_inner_texts() == ["517"]
    assert strongest.get_attribute("class") == "culprit"
    assert page.locator("#ranks tr").count() < 40


def test_an_outlier_shows_through_its_block_without_being_blamed(written):
    report = cluster_report(100, 300, slow_rank=0)
    del report.causes[:]
    report.steps[77 * 300 + 199].idle_ns = 60 * MS
    report.links[-1].gigabytes_per_second, report.links[-1].peer_speed_ratio = 5, 0.25

    html = written(report).read_text("utf-8")

    assert '<td class="s7" title="Rank 77, step 200: 60 ms">' in html
    assert f'<td class="s7" title="Rank 99 and {report.links[-1].peer_rank}, RDMA: 5.0 GB/s' in html


@pytest.mark.parametrize("lang", Lang)
def test_what_is_unknown_is_not_drawn_as_zero(written, lang):
    report = Report()
    assert Words(lang.in_api)("step_unknown") in written(report, lang).read_text("utf-8")

    report.step_ns = 7 * MS
    report.steps.add(rank=0, step=1, length_ns=7 * MS)
    report.steps.add(rank=1, step=2)
    html = written(report, lang).read_text("utf-8")

    assert Words(lang.in_api)("breakdown_unknown") in html
    assert not re.search(r">0 ms|\bnan\b", html)
