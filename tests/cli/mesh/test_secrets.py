import pytest

from tests.support.command_line import command
from tests.support.servers import free_port

SECRET = "hidden0123456789abcdef"
SERVER_FILES = ("TOKENS_FILE", "CLIENT_CA", "TLS_CERT", "TLS_KEY")
CLIENT_FILES = ("TOKEN_FILE", "TLS_CA", "CLIENT_CERT", "CLIENT_KEY")


@pytest.mark.parametrize(
    ("name", "setting"),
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
def test_a_secret_given_in_place_of_its_file_is_not_printed(npuscope, tmp_path, name, setting):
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
    refusal = npuscope(name, *arguments[name], status=1, **settings).stderr
    assert "hidden" not in refusal
    assert f"NPUSCOPE_{setting}" in refusal


@pytest.mark.parametrize(
    ("name", "settings"),
    [("serve", SERVER_FILES), ("collect", SERVER_FILES + CLIENT_FILES), ("runs", CLIENT_FILES)],
)
def test_an_empty_security_setting_is_refused(tmp_path, monkeypatch, name, settings):
    # Were a setting let through, each command would fail on its address.
    arguments = {
        "serve": ["tuner", "--listen"],
        "collect": [tmp_path, "--once", "--server"],
        "runs": ["list", "--server"],
    }
    for setting in settings:
        with monkeypatch.context() as patch:
            patch.setenv(f"NPUSCOPE_{setting}", "")
            refusal = command(tmp_path / "store", name, *arguments[name], "nowhere", status=1).stderr
        assert f"NPUSCOPE_{setting} is empty" in refusal


def test_a_typed_option_beats_an_empty_setting(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_TOKENS_FILE", "")
    refusal = command(tmp_path, "serve", "tuner", "--tokens-file", "tokens", "--listen", "nowhere", status=1).stderr
    assert "'nowhere' is no address" in refusal
