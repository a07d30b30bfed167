import os
import sys

import pytest

from npuscope.errors import InvalidInputError
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope.workers.runner import open_runner

S3 = {
    "NPUSCOPE_S3_URL": "s3://bucket/team/a/",
    "NPUSCOPE_S3_ENDPOINT": "http://127.0.0.1:1",
    "NPUSCOPE_S3_ACCESS_KEY_ID": "hidden-id",
    "NPUSCOPE_S3_SECRET_ACCESS_KEY": "hidden-key\n",
}
DATABASE = {"NPUSCOPE_DATABASE_URL": "postgres://me:hidden%40@127.0.0.1:1/db\n"}


def test_settings_come_from_the_environment_and_print_no_secret(use, tmp_path):
    use(S3 | DATABASE | {"NPUSCOPE_CACHE_MIB": "3"})
    settings = StoreSettings(tmp_path)
    assert settings.database_url == "postgres://me:hidden%40@127.0.0.1:1/db"
    assert (settings.s3.bucket, settings.s3.prefix, settings.s3.cache_bytes) == ("bucket", "team/a/", 3 * 2**20)
    assert settings.s3.secret_access_key == "hidden-key"
    assert "hidden" not in f"{settings!r} {settings.worker_environment()}"


@pytest.mark.parametrize(
    ("endpoint", "chosen", "addressing"),
    [
        ("https://obs.cn-north-4.myhuaweicloud.com", "", "virtual"),
        ("https://OBS.eu-west-101.myhuaweicloud.eu:443/", "", "virtual"),
        ("https://obs.cn-north-4.myhuaweicloud.com", "path", "path"),
        ("https://obs.example.com", "", "path"),
        ("http://minio:9000", "", "path"),
        ("http://127.0.0.1:1", "", "path"),
    ],
)
def test_only_huawei_cloud_gets_the_bucket_in_its_host_name(use, tmp_path, endpoint, chosen, addressing):
    """Only the settings are read: no client is made."""
    use(S3 | {"NPUSCOPE_S3_ENDPOINT": endpoint, "NPUSCOPE_S3_ADDRESSING": chosen})
    assert StoreSettings(tmp_path).s3.addressing == addressing


def test_empty_settings_mean_the_embedded_store(use, tmp_path):
    use(dict.fromkeys(S3 | DATABASE, ""))
    assert StoreSettings(tmp_path) == StoreSettings(tmp_path, database_url=None, s3=None)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "mysql://me:hidden@127.0.0.1/db"),
        ("DATABASE_URL", "postgresql://me:a@hidden@127.0.0.1/db"),
        ("DATABASE_URL", "postgresql://me:12/hidden@127.0.0.1/db"),
        ("DATABASE_URL", "postgresql://me:hidden/db"),
        ("DATABASE_URL", "host=127.0.0.1 password=hidden"),
        ("S3_URL", "https://hidden@127.0.0.1/bucket"),
        ("S3_URL", ""),
        ("S3_ENDPOINT", "127.0.0.1:9000"),
        ("S3_ENDPOINT", "http://me:hidden@127.0.0.1:9000"),
        ("S3_SECRET_ACCESS_KEY", ""),
        ("S3_ADDRESSING", "dns"),
        ("CACHE_MIB", "8Gi"),
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(use, tmp_path, name, value):
    use(S3 | {f"NPUSCOPE_{name}": value})
    with pytest.raises(InvalidInputError, match=f"NPUSCOPE_{name}") as raised:
        StoreSettings(tmp_path)
    assert "hidden" not in str(raised.value)


@pytest.mark.parametrize(
    ("module", "settings"),
    [("psycopg", DATABASE), ("boto3", S3), ("celery", {"NPUSCOPE_BROKER_URL": "redis://127.0.0.1:1"})],
)
def test_a_missing_extra_says_what_to_install(use, tmp_path, monkeypatch, module, settings):
    use(settings)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InvalidInputError, match=r"needs the cluster extra: run pip install"):
        open_runner() if module == "celery" else Store(StoreSettings(tmp_path))


def test_a_data_folder_whose_name_is_not_utf8_is_refused_in_one_line(npuscope, tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "kernel_details.csv").write_text("Name,Start Time(us),Duration(us)\nAdd,1764250000000001,2\n")
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    (line,) = npuscope("analyze", tmp_path / "job", "--data-dir", folder, status=1).stderr.splitlines()
    assert "is not UTF-8; give another --data-dir" in line
    assert not folder.exists()
