from dataclasses import replace

from npuscope_parser.local import ingest
from npuscope_simulator import simulate, write_text
from tests.support.command_line import command
from tests.support.mesh import SMALL_JOB


def test_a_local_store_is_pruned_to_a_size_and_an_age(store, job, tmp_path):
    def size_bytes():
        return sum(file.size_bytes for tree in ("captures", "merged") for file in store.files.list_tree(tree))

    def prune(*options):
        return command(store.settings.data_dir, "runs", "prune", *options).stdout

    write_text(simulate(replace(SMALL_JOB, seed=9)), tmp_path / "second")
    ingest(store, job, "old")
    old_bytes = size_bytes()
    ingest(store, tmp_path / "second", "new")
    both_bytes = size_bytes()
    assert prune() == prune("--retain-size", f"{both_bytes}B", "--retain-for", "1h") == "No run is past the limits.\n"
    assert prune("--retain-size", f"{both_bytes - 1}B", "--dry-run") == "Would delete old\n"
    assert prune("--retain-size", f"{both_bytes - 1}B") == "Deleted old\n"
    assert size_bytes() == both_bytes - old_bytes
    assert (prune("--retain-for", "0.001s"), size_bytes()) == ("Deleted new\n", 0)
