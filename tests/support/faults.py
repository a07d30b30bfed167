"""Ships a job through real processes while killing them and cutting their connections."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

import sqlalchemy as sa

from npuscope.store.schema import uploads
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from tests.support.mesh import Command
from tests.support.servers import LOOPBACK, accepts, free_port
from tests.support.waiting import wait_for

KINDS = ("collector", "parser", "worker", "connections")
# Slow enough that a capture is on its way for about half a second.
_COLLECTOR = ["--interval", "100ms", "--quiet-period", "100ms", "--bandwidth", "100kB"]


class Proxy:
    """Passes TCP on from one loopback port to another."""

    def __init__(self, target_port):
        self._listener = socket.create_server((LOOPBACK, 0))
        self.address = f"{LOOPBACK}:{self._listener.getsockname()[1]}"
        self._open = []
        threading.Thread(target=self._accept, args=(target_port,), daemon=True).start()

    def cut(self):
        cut, self._open = self._open, []
        _hang_up(*cut)

    def close(self):
        _hang_up(self._listener, *self._open)

    def _accept(self, target_port):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                try:
                    far = socket.create_connection((LOOPBACK, target_port))
                except OSError:
                    near.close()
                    continue
                self._open += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=_pump, args=pair, daemon=True).start()


def _pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65_536):
            sink.sendall(data)
    _hang_up(source, sink)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()


@dataclass(frozen=True)
class Ordeal:
    faults: Counter
    # The labels of the captures that were made, and of those that the store holds.
    made: list
    stored: list
    report: dict
    undisturbed_report: dict


def ship_under_faults(work, *, collector_count, fault_count, seed):
    """Each collector has one host's 8 ranks. They appear a few at a time, so that every fault meets work under way."""
    chance = random.Random(seed)
    job = Job(dp=2 * collector_count, tp=2, pp=2, steps=2, seed=seed, faults=(Fault(FaultKind.SLOW_COMPUTE, (5,)),))
    captures = write_text(simulate(job), work / "job")
    undisturbed = _report("analyze", work / "job", "--data-dir", work / "undisturbed")
    waiting = chance.sample(sorted(captures), len(captures))
    faults, port = Counter(), free_port()
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(StoreSettings(work / "store"))))
        options = ["--data-dir", work / "store", "--listen", f"{LOOPBACK}:{port}", "--lease", "2s"]
        parser = stack.enter_context(closing(Command(work / "parser.log", "serve", "all", *options)))
        proxy = stack.enter_context(closing(Proxy(port)))
        homes = [work / f"node{number}" for number in range(collector_count)]
        collectors = [stack.enter_context(closing(_collector(home, proxy.address))) for home in homes]
        assert all(command.address for command in (parser, *collectors))
        kinds = [KINDS[number % len(KINDS)] for number in range(fault_count)]
        for done, kind in enumerate(chance.sample(kinds, fault_count), start=1):
            parser.wait_until(lambda: accepts(port))
            while len(waiting) > len(captures) * (1 - done / fault_count):
                rank = waiting.pop()
                captures[rank].rename(homes[rank // 8] / "job" / captures[rank].name)
            time.sleep(chance.uniform(0.3, 1))
            if kind == "connections":
                proxy.cut()
            elif kind == "worker":
                kind = kind if _kill_worker(parser, chance) else "missed"
            else:
                victim = parser if kind == "parser" else collectors[rank // 8]
                victim.close()
                victim.start()
            faults[kind] += 1
        wait_for(lambda: len(_stored(store)) >= len(captures), "every capture", timeout_s=180)
        parser.wait_until(lambda: accepts(port))
        report = _report("report", "--server", f"{LOOPBACK}:{port}")
        return Ordeal(faults, sorted(folder.name for folder in captures.values()), _stored(store), report, undisturbed)


def _kill_worker(parser, chance):
    def kill():
        with suppress(OSError, IndexError):
            os.kill(chance.choice(parser.children()), signal.SIGKILL)
            return True

    # A killed worker starts again only when there is work for it, so there may be none.
    deadline = time.monotonic() + 5
    return parser.wait_until(lambda: kill() or (time.monotonic() > deadline and "none")) is True


def _collector(home, server):
    (home / "job").mkdir(parents=True)
    options = ["--server", server, "--node", home.name, "--data-dir", home / "state", *_COLLECTOR]
    return Command(home / "collector.log", "collect", home / "job", *options)


def _stored(store):
    with store.database.reading() as connection:
        return sorted(connection.scalars(sa.select(uploads.c.label)))


def _report(*arguments):
    report = json.loads(subprocess.check_output([sys.executable, "-m", "npuscope_cli", *arguments, "--json"]))
    for location in (location for cause in report["causes"] for location in cause["locations"]):
        # Only a server knows which node sent a capture.
        location.pop("node", None)
    return report
