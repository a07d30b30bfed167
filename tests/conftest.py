import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope_parser.local import ingest
from tests.support.requirements import missing

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_settings(tmp_path_factory):
    """Keeps every test, and each command that it starts, away from the developer's own store and settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("NPUSCOPE_")]:
            patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data-home")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real profiles."""
    if not SHARED_DATA.is_dir():
        missing("the real profiles in ../shared/data are absent")
    return SHARED_DATA


@pytest.fixture
def copy_of(data, tmp_path):
    """Makes a writable copy of a real profile."""

    def copy(name):
        target = tmp_path / "input" / Path(name).name
        for source in (data / name).rglob("*"):
            if source.is_file():
                destination = target / source.relative_to(data / name)
                destination.parent.mkdir(parents=True, exist_ok=True)
                destination.write_bytes(source.read_bytes())
        return target

    return copy


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    with closing(Store(StoreSettings(tmp_path_factory.mktemp("shared-store")))) as opened:
        yield opened


@pytest.fixture
def store(tmp_path):
    """An empty store."""
    with closing(Store(StoreSettings(tmp_path / "store"))) as opened:
        yield opened


@pytest.fixture(scope="session")
def load(shared_store):
    """Parses the captures under a path, and returns their newest run."""
    return lambda path: shared_store.open_run(ingest(shared_store, path).run)


@pytest.fixture
def npuscope(tmp_path):
    """Runs the real command, with a store of the test's own."""

    def run(*arguments, status=0, **environment):
        result = subprocess.run(
            [sys.executable, "-m", "npuscope_cli", *map(str, arguments)],
            env=os.environ | {"NPUSCOPE_DATA_DIR": str(tmp_path / "store"), "COLUMNS": "200"} | environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stderr
        return result

    run.json = lambda *arguments, **environment: json.loads(run(*arguments, "--json", **environment).stdout)
    return run
