"""Fetches a run's report, and shows it in the terminal or writes it to files."""

import sys
from collections.abc import Iterable
from pathlib import Path

from npuscope.client import Client
from npuscope.escaping import printable
from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope.v1.report_pb2 import GetReportPageRequest, GetReportRequest
from npuscope.v1.run_pb2 import Problem
from npuscope_cli.options import Lang
from npuscope_cli.output import print_json, to_json
from npuscope_cli.report.files import JSON_NAME, PAGE_NAME, write_report_files
from npuscope_report.words import Words


def show_report(
    client: Client,
    run: str,
    *,
    left_out: Iterable[Problem] = (),
    lang: Lang = Lang.EN,
    as_json: bool = False,
    out: Path | None = None,
    rules: AdviseRequest | None = None,
    full: bool = False,
) -> None:
    """Prints the run's report, and writes it to the folder `out`. `rules` chooses the rules and the steps."""
    words, rules = Words(lang.in_api), rules or AdviseRequest()
    request = GetReportRequest(
        run=run,
        language=words.language,
        select=rules.select,
        ignore=rules.ignore,
        thresholds=rules.thresholds,
        steps=rules.steps,
        left_out=left_out,
    )
    if out:
        page = client.reports.GetReportPage(GetReportPageRequest(report=request))
        report = page.report
        write_report_files(out, page.html, to_json(report))
    else:
        report = client.reports.GetReport(request)
    if as_json:
        print_json(report)
    else:
        from npuscope_cli.report.terminal import print_report
        from npuscope_report.overview import Overview

        print_report(Overview(report, words), full=full)
    if out:
        print(printable(words("wrote", page=out / PAGE_NAME, json=out / JSON_NAME)), file=sys.stderr)
