"""Shows where one `npuscope analyze --out` spends its time: python -m benchmarks.phases FOLDER

To time the parts of the parse, it runs in the command's own process, one capture after another.
"""

import io
import pkgutil
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import redirect_stdout, suppress
from functools import wraps

from npuscope.workers.in_process import InProcessRunner
from npuscope_cli import main as command_line
from npuscope_parser.parsing import prefetch

PHASES = {
    "parse": "npuscope_parser.parsing.tasks:_parse",
    "record and merge": "npuscope_parser.local:store_folder",
    "diagnose and advise": "npuscope_report.service:whole_report",
    "page": "npuscope_report.page:render_page",
}
PARTS_OF_PARSE = {
    "read every file": "npuscope_parser.parse:read_captures",
    "of that, the trace's JSON": "npuscope_parser.readers.trace.trace_file:read_events",
    "derive and summarise": "npuscope_parser.parse:derive_all",
    "write": "npuscope_parser.parse:store_tables",
}


def record_calls(target, seconds):
    module_name, _, name = target.partition(":")
    function = pkgutil.resolve_name(target)

    @wraps(function)
    def timed(*arguments, **keywords):
        started = time.perf_counter()
        try:
            return function(*arguments, **keywords)
        finally:
            seconds.append(time.perf_counter() - started)

    setattr(sys.modules[module_name], name, timed)


def main():
    started, calls = time.perf_counter(), defaultdict(list)
    command_line.tune_process()
    prefetch._start_workers = lambda _: InProcessRunner()
    for phase, target in (PHASES | PARTS_OF_PARSE).items():
        record_calls(target, calls[phase])
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        sys.argv[1:] = ["analyze", sys.argv[1], "--data-dir", f"{scratch}/store", "--out", f"{scratch}/out"]
        with suppress(SystemExit):
            command_line.main()
        total = time.perf_counter() - started
    print(f"imports, hashing and the rest: {total - sum(sum(calls[phase]) for phase in PHASES):.2f} s")
    for phase in PHASES:
        print(f"{phase}: {sum(calls[phase]):.2f} s")
    for part in PARTS_OF_PARSE:
        print(f"  {part}: {sum(calls[part]) / len(calls['write']) * 1000:,.0f} ms a capture")


if __name__ == "__main__":
    main()
