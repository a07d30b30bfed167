"""A collector that looks when a test asks it to, and captures for it to find."""

import shutil
from contextlib import ExitStack, closing

import pytest

from npuscope_collector.settings import CollectorSettings
from npuscope_collector.shipping import Shipper
from npuscope_collector.watching import follow_up
from npuscope_collector.watching import watcher as watching
from npuscope_collector.watching.ledger import Ledger
from tests.support.exports import OUTPUT
from tests.support.mesh import capture_folder
from tests.support.waiting import wait_for


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """Makes a watcher that looks, and asks the parser, whenever it is told to. All of a test's share one ledger."""
    monkeypatch.setattr(watching, "_LONGEST_REST_S", 0)
    monkeypatch.setattr(follow_up, "_LONGEST_REST_S", 0)
    with ExitStack() as stack:

        def make(client, folder, **settings):
            ledger = stack.enter_context(closing(Ledger(tmp_path / "state" / "collector.db", "parser")))
            settings = CollectorSettings([folder], **{"node": "node0", "quiet_s": 0} | settings)
            return watching.Watcher(settings, Shipper(client, patience_s=0), ledger)

        yield make


@pytest.fixture
def exported(copy_of):
    """A finished capture with a text export, a database and raw data, in a folder that the user named."""
    job = copy_of("raw-llm")
    folder = next(job.glob("host0*")).rename(job.parent / "rank0")
    shutil.rmtree(job)
    (folder / OUTPUT / "analyse.done").touch()
    return folder


def shipped_after_a_look(watcher):
    watcher.look_if_due()
    return watcher.shipped_count


def look_until(watcher, condition):
    return wait_for(lambda: watcher.look_if_due() or condition())


def keep_ranks(job, *ranks):
    for rank in {0, 1, 2, 3}.difference(ranks):
        shutil.rmtree(capture_folder(job, rank))


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}
