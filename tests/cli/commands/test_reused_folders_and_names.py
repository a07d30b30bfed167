import shutil

import pytest

from npuscope.errors import InvalidInputError
from npuscope.v1 import upload_pb2
from npuscope_parser.local import ingest
from tests.support.mesh import capture_folder, parser  # noqa: F401


def refill(folder, source):
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(source, folder)


def revisions(cli):
    return {run["name"]: run["revision"] for run in cli("runs", "list", "--json").json["runs"]}


@pytest.mark.parametrize("other", ["later", "reseeded", "slow"])
def test_a_folder_that_is_profiled_into_again_keeps_its_earlier_run(either, profiles, tmp_path, other):
    folder = refill(tmp_path / "job", profiles / "healthy")
    first = either("analyze", folder, "--json").json
    before = revisions(either)
    refill(folder, profiles / other)

    comparison = either("compare", first["run"], folder, "--json").json

    assert comparison["candidate"]["selection"]["run"] != first["run"]
    assert either("analyze", folder, "--json").json["problems"] == []
    assert either("report", "--run", first["run"], "--json").json == first
    assert before.items() < revisions(either).items()


def test_a_real_profile_outlives_its_folder(either, data, tmp_path):
    first = either("analyze", refill(tmp_path / "job", data / "text-level2"), "--json").json

    either("analyze", refill(tmp_path / "job", data / "db-level2"))

    assert either("report", "--run", first["run"], "--json").json == first


def test_a_window_that_comes_back_is_its_earlier_run(either, profiles, tmp_path):
    names = [
        either("analyze", refill(tmp_path / "job", profiles / source), "--json").json["run"]
        for source in ("healthy", "later", "healthy", "later")
    ]

    assert names[:2] == names[2:]
    assert revisions(either).keys() == set(names)


def test_changes_within_a_window_update_its_run(either, profiles, tmp_path):
    folder = refill(tmp_path / "job", profiles / "healthy")
    name = either("analyze", folder, "--json").json["run"]

    def ranks_after_analysis():
        report = either("analyze", folder, "--json").json
        assert (report["run"], list(revisions(either))) == (name, [name])
        return report["coverage"]["ranks"]

    for file in list(folder.rglob("communication_matrix.json")):
        file.unlink()
    assert ranks_after_analysis() == [0, 1]
    spare = shutil.move(capture_folder(folder, 1), tmp_path)
    assert ranks_after_analysis() == [0]
    shutil.rmtree(capture_folder(folder, 0))
    shutil.move(spare, folder)
    assert ranks_after_analysis() == [1]


@pytest.mark.parametrize("second_folder", ["first", "second"])
def test_a_name_given_again_moves_to_the_new_run_and_says_so(either, profiles, tmp_path, second_folder):
    assert not either("analyze", refill(tmp_path / "first", profiles / "healthy"), "--run", "x").stderr
    earlier = revisions(either)["x"]

    printed = either("analyze", refill(tmp_path / second_folder, profiles / "reseeded"), "--run", "x")

    assert printed.stderr == f"npuscope: the earlier run x, from {tmp_path / 'first'}, is now named x-2\n"
    assert revisions(either)["x-2"] == earlier
    assert not either("analyze", tmp_path / second_folder, "--run", "x").stderr


def test_joining_another_folders_ranks_is_said(either, profiles, tmp_path):
    for rank in (0, 1):
        shutil.copytree(capture_folder(profiles / "healthy", rank), tmp_path / f"node{rank}" / f"rank{rank}")
        printed = either("analyze", tmp_path / f"node{rank}", "--run", "x")

    assert f"run x also holds 1 capture of other ranks, from {tmp_path / 'node0'};" in printed.stderr


def test_a_name_that_a_folder_gave_stays_with_its_run(either, profiles):
    name = either("analyze", profiles / "healthy", "--json").json["run"]

    assert f"so this one is {name}-2" in either("analyze", profiles / "slow", "--run", name).stderr


@pytest.mark.parametrize(
    "name", ["feature/x", "", ".", "..", "-x", "a\nb", "x" * 201, "名" * 67, "caf\udce9"], ids=ascii
)
def test_an_unusable_name_is_wrong_usage(either, profiles, name):
    assert "--run" in either("analyze", profiles / "healthy", f"--run={name}", status=2).stderr


def test_the_longest_name_can_be_compared(either, profiles):
    name = "名" * 66 + ".x"
    either("analyze", profiles / "healthy", "--run", name)

    assert either("compare", name, profiles / "slow", "--json").json["baseline"]["selection"]["run"] == name


def test_the_store_applies_the_rule_to_any_client(store, parser, profiles):  # noqa: F811
    entry = upload_pb2.FolderEntry(digest="0" * 64, label="rank0")
    with pytest.raises(InvalidInputError, match="without a slash"):
        ingest(store, profiles / "healthy", "feature/x")
    with pytest.raises(InvalidInputError, match="without a slash"):
        parser.client.uploads.PlaceFolder(upload_pb2.PlaceFolderRequest(origin={"run": "feature/x"}, entries=[entry]))
