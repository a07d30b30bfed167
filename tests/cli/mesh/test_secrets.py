import pytest

from tests.support.servers import free_port

SECRET = "hidden0123456789abcdef"


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        ("runs", "TOKEN_FILE"),
        ("runs", "CLIENT_KEY"),
        ("collect", "TOKEN_FILE"),
        ("collect", "CLIENT_KEY"),
        ("collect", "TOKENS_FILE"),
        ("serve", "TOKENS_FILE"),
        ("serve", "TLS_KEY"),
    ],
)
def test_a_secret_given_in_place_of_its_file_is_not_printed(npuscope, tmp_path, command, setting):
    (tmp_path / "job").mkdir()
    (certificate := tmp_path / "certificate").touch()
    server = ["--server", f"127.0.0.1:{free_port()}"]
    arguments = {
        "runs": ["list", *server],
        "collect": [tmp_path / "job", *server],
        "serve": ["tuner", "--listen", "127.0.0.1:0"],
    }
    settings = {f"NPUSCOPE_{setting}": SECRET}
    if setting.endswith("KEY"):
        settings[f"NPUSCOPE_{setting.replace('KEY', 'CERT')}"] = str(certificate)
    refusal = npuscope(command, *arguments[command], status=1, **settings).stderr
    assert "hidden" not in refusal
    assert f"NPUSCOPE_{setting}" in refusal
