"""Runs a fuzz target, and keeps one input for each kind of finding instead of stopping at the first.

    pip install atheris
    python -m tests.fuzz.exports FOLDER -max_total_time=600    # or raw, or uploads
    python -m tests.fuzz.exports FOLDER FOLDER/findings/NAME    # replays one, and leaves its files in FOLDER/work

FOLDER gets the corpus and the findings. An input is a list of choices, so it replays only on the same seeds.
"""

import hashlib
import logging
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

from tests.fuzz.choices import Choices

MOST_CPU_SECONDS = 10
MOST_MEMORY_BYTES = 3 * 2**30
_PROJECT = Path(__file__).parents[2]
_WRITING = os.O_WRONLY | os.O_RDWR


class Hang(BaseException):
    """No `Exception`, so that the parser cannot turn it into a problem."""


class Findings(logging.Handler):
    """Also hears of the exceptions that the parser catches and logs."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.input = folder, b""
        folder.mkdir(parents=True, exist_ok=True)

    def emit(self, record):
        error = record.exc_info and record.exc_info[1]
        # A reader that fails costs only its own file, which is as designed.
        if error and (not record.name.endswith(".reading") or isinstance(error, MemoryError)):
            self.add(error)

    def add(self, error):
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_ours(frame)]
        place = f"{Path(frames[-1].filename).stem}-{frames[-1].name.strip('<>')}" if frames else "nowhere"
        path = self.folder / f"{type(error).__name__}-{place}"
        if not path.exists():
            path.write_bytes(self.input)
            path.with_suffix(".txt").write_text("".join(traceback.format_exception(error)), errors="backslashreplace")
            print(f"FINDING {path.name}: {ascii(str(error))[:200]}", file=sys.stderr)


def _is_ours(frame):
    path = Path(frame.filename)
    return path.is_relative_to(_PROJECT) and ".venv" not in path.parts and path.name != "harness.py"


def instrumented():
    return atheris.instrument_imports(include=["npuscope", "npuscope_parser"], exclude=["npuscope.v1"])


def fuzz(prepare):
    """`prepare(work)` returns the function that tries one input's `Choices`, and writes only under `work`."""
    folder, options = Path(sys.argv[1]).absolute(), sys.argv[2:]
    work, corpus, findings = folder / "work", folder / "corpus", Findings(folder / "findings")
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    tempfile.tempdir = str(work)
    attempt = prepare(work)
    _watch(folder, findings)

    def run(data):
        findings.input = data
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
        try:
            attempt(Choices(data))
        except (Exception, Hang) as error:
            findings.add(error)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    if all(option.startswith("-") for option in options):
        options = [*options, str(_seeded(corpus))]
    limits = ["-max_len=256", "-len_control=0", "-timeout=90", "-rss_limit_mb=4096", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *limits, f"-artifact_prefix={findings.folder}/", *options], run, custom_mutator=_mutate)
    atheris.Fuzz()


def _mutate(data, most_bytes, seed):
    """Each try is slow, so most redraw all the choices after some point instead of changing a byte or two."""
    chance = random.Random(seed)
    if chance.random() < 1 / 3:
        return atheris.Mutate(data, most_bytes)
    return (data[: chance.choice([0, chance.randrange(24)])] + chance.randbytes(most_bytes))[:most_bytes]


def _seeded(corpus):
    corpus.mkdir(exist_ok=True)
    for number in range(200):
        (corpus / f"seed-{number}").write_bytes(hashlib.shake_128(bytes([number])).digest(24 + number))
    return corpus


def _watch(folder, findings):
    def hang(*_):
        raise Hang(f"still busy after {MOST_CPU_SECONDS} s")

    def audit(event, arguments):
        if event == "open" and not isinstance(arguments[0], int) and arguments[2] & _WRITING:
            path = Path(os.path.realpath(os.fsdecode(arguments[0])))
            if not path.is_relative_to(folder.resolve()):
                findings.add(refusal := PermissionError(f"a write to {path}"))
                raise refusal

    sys.dont_write_bytecode = True
    sys.addaudithook(audit)
    signal.signal(signal.SIGPROF, hang)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY_BYTES, MOST_MEMORY_BYTES))
    logging.getLogger().addHandler(findings)
    for name in ("npuscope_parser", "npuscope_tuner", "npuscope_advisor"):
        logging.getLogger(name).setLevel(logging.DEBUG)
