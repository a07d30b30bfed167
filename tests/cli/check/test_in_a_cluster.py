import json
from contextlib import suppress
from pathlib import Path

from npuscope.client import Client
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope_parser.local import ingest
from tests.support.checks import files_left, verdicts, with_faults, write_job_with_a_slow_rank
from tests.support.command_line import command
from tests.support.mesh import SLOW_RANK


def processes_in(folder):
    """Devices' workers run in a folder under their collector's --data-dir."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            found += [link] if link.readlink().is_relative_to(folder) else []
    return found


def test_two_collectors_and_celery_workers_confirm_a_suspect(pytorch, start, valkey, small_cases, tmp_path):
    data_dir, ready = tmp_path / "server", tmp_path / "ready"
    roles = ("cpu_run", "compare", "clean_output_data")
    write_job_with_a_slow_rank(tmp_path / "job")
    store = Store(StoreSettings(data_dir))
    ingest(store, tmp_path / "job")
    store.close()
    worker = start("worker", *roles, "--data-dir", data_dir, "--ready-file", ready, **valkey.settings)
    server = start("serve", "all", "--data-dir", data_dir, "--listen", "127.0.0.1:0", **valkey.settings)
    (tmp_path / "empty").mkdir()

    def collector(node, devices, faults):
        options = ["--node", node, "--check-devices", devices, "--interval", "0.2", "--data-dir", tmp_path / node]
        return start("collect", tmp_path / "empty", "--server", server.address, *options, **with_faults(faults))

    def check(*arguments, status=0):
        return command(tmp_path, "check", *arguments, "--cases", small_cases, "--server", server.address, status=status)

    other = collector("other", "cpu:0-2", {1: "corrupt", 2: "die"})
    with Client.connect(server.address) as client:
        other.wait_until(client.collectors)
        assert "ran on node000, and no node here has that name" in check("--suspects", status=1).stderr
        suspect = collector("node000", f"cpu:{SLOW_RANK}", {SLOW_RANK: "slow"})
        suspect.wait_until(lambda: len(client.collectors()) == 2)
    worker.wait_until(ready.exists)

    printed = check("--suspects", "--peers", "3", "--json")
    assert f"This will use cpu:{SLOW_RANK} of node000; cpu:0, cpu:1, cpu:2 of other" in printed.stderr
    assert verdicts(printed.json) == ["slow", "healthy", "wrong", "unreachable"]
    assert printed.json["devices"][0]["time_ratio"] == 2
    assert [device["suspect"] for device in printed.json["devices"]] == [True, False, False, False]
    assert printed.json["devices"][2]["facts"]["queue"] == f"{other.address}@device_run_1"
    assert json.loads(check("--show", printed.json["id"], "--json").stdout) == printed.json
    server.wait_until(lambda: not files_left(tmp_path))
    other.wait_until(lambda: other.events("devices released"))
    # Python's multiprocessing keeps this one helper for as long as the collector lives.
    assert all("resource_tracker" in Path(f"/proc/{pid}/cmdline").read_text() for pid in other.children())
    other.wait_until(lambda: not processes_in(tmp_path / "other"))
