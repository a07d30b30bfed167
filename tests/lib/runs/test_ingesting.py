import os
import threading
from queue import SimpleQueue

from npuscope.captures.manifest import describe_files
from npuscope.errors import UnavailableError
from npuscope.runs.ingesting import Inventory


def test_closing_stops_the_hashing_on_other_threads(tmp_path):
    (tmp_path / "trace_view.json").touch()
    os.truncate(tmp_path / "trace_view.json", 2**34)
    inventory, begun, outcomes = Inventory(tmp_path), threading.Event(), SimpleQueue()

    def identify(capture):
        begun.set()
        try:
            outcomes.put(describe_files(capture, inventory.stopping))
        except UnavailableError as error:
            outcomes.put(error)

    inventory.start_identifying(identify, 2)
    begun.wait()
    inventory.close()
    assert "stopped while hashing" in str(outcomes.get())
