"""The report as one web page, which needs no script and no network."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from npuscope.escaping import printable
from npuscope.v1.advisor_pb2 import Severity
from npuscope.v1.timeline_pb2 import GetTimelineResponse
from npuscope.wording import milliseconds, rank_list
from npuscope_report.folding import fold_problems, fold_skipped
from npuscope_report.overview import Overview, percent
from npuscope_report.page.blocks import rank_blocks
from npuscope_report.page.links import link_matrix
from npuscope_report.page.steps import heat_maps, rank_bars, stack
from npuscope_report.page.timeline import timeline_chart


def render_page(overview: Overview, timeline: GetTimelineResponse) -> str:
    report, words, table = overview.report, overview.words, overview.table
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    blocks = rank_blocks(table.ranks, report.causes)
    template = _environment().get_template("page.html.jinja")
    return template.render(
        report=report,
        words=words,
        overview=overview,
        style=Markup(style),
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        step_bar=stack(
            {part.name: part.time_ns for part in overview.parts}, sum(part.time_ns for part in overview.parts)
        ),
        heat=heat_maps(table, blocks, overview.step_ns, words) if overview.step_ns else None,
        bars=rank_bars(table, blocks) if overview.step_ns else [],
        timeline=timeline_chart(timeline, report),
        matrix=link_matrix(report, words),
        problems=fold_problems(report.problems, words, notes=False),
        notes=fold_problems(report.problems, words, notes=True),
        skipped=fold_skipped(report.skipped, words),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "ms": milliseconds,
        "percent": percent,
        "rank_list": rank_list,
        "severity": lambda finding: Severity.Name(finding.severity).lower(),
    }
    return environment
