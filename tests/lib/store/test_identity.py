"""A database and its files belong together, and are private."""

import os
import shutil
from contextlib import closing

import pytest

from npuscope.errors import InvalidInputError
from npuscope.store.schema import store_identity
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from tests.support.planted import plant, span

CAPTURES = {0: {"kernels": [span(0, 7, name="MatMul")]}}


def id_of(folder):
    with closing(Store(StoreSettings(folder))) as store:
        return store.id


def forget_identity(store):
    """As a store of schema 0003 is after its migration."""
    store.files.delete_tree("identity")
    with store.database.writing() as connection:
        connection.execute(store_identity.delete())


@pytest.mark.parametrize("has_identity", [True, False])
def test_a_database_and_an_s3_folder_accept_only_each_other(postgres, s3, use, tmp_path, monkeypatch, has_identity):
    own = use(postgres.new_database() | s3.new_folder())
    with closing(Store(StoreSettings(tmp_path))) as store:
        plant(store, CAPTURES)
        if not has_identity:
            forget_identity(store)
    use(postgres.new_database())
    with pytest.raises(InvalidInputError, match="holds the files of another database"):
        id_of(tmp_path)
    use(own | s3.new_folder())
    with pytest.raises(InvalidInputError, match="give every process of one store the same"):
        id_of(tmp_path)
    with monkeypatch.context() as without_s3, pytest.raises(InvalidInputError, match="give every process"):  # noqa: PT012
        without_s3.delenv("NPUSCOPE_S3_URL")
        without_s3.delenv("NPUSCOPE_S3_ENDPOINT")
        id_of(tmp_path)
    use(own)
    assert id_of(tmp_path / "replica") == id_of(tmp_path)


def test_a_data_folder_can_be_moved_and_can_lose_its_files(tmp_path):
    first = id_of(tmp_path / "here")
    (tmp_path / "here").rename(tmp_path / "there")
    shutil.rmtree(tmp_path / "there" / "files")
    assert id_of(tmp_path / "there") == first


def test_a_store_is_private_in_a_folder_that_is_not(tmp_path):
    (tmp_path / "files").mkdir(mode=0o755)
    tmp_path.chmod(0o755)
    umask = os.umask(0)
    try:
        with closing(Store(StoreSettings(tmp_path))) as store:
            plant(store, CAPTURES)
            assert [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == []
    finally:
        os.umask(umask)
    assert tmp_path.stat().st_mode & 0o777 == 0o755
