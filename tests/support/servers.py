"""Real servers on free loopback ports. A folder's conftest.py imports the fixtures that its tests need."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import pytest

from tests.support.requirements import missing
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
LOOPBACK = "127.0.0.1"
# Tests look for these in logs and errors.
DATABASE_PASSWORD = "database-secret-4f1c"
BROKER_PASSWORD = "broker-secret-9d2e"
S3_KEY_ID, S3_SECRET = "s3-key-id-77ab", "s3-secret-c05d"
SECRETS = (DATABASE_PASSWORD, BROKER_PASSWORD, S3_KEY_ID, S3_SECRET)
_NOBODY = 65534
# Below the ports that the kernel gives to outgoing connections, so that one is still free when a server restarts.
_PORTS = range(20_000, 32_000)
_port_claims = []


@cache
def _search_path():
    where = subprocess.check_output([ROOT / "scripts" / "install-test-servers", "--where"], text=True).strip()
    return os.pathsep.join([f"{where}/bin", os.environ["PATH"]])


def program(name):
    if found := shutil.which(name, path=_search_path()):
        return found
    return missing(f"{name} is not installed: run scripts/install-test-servers")


def free_port():
    """Binding the same number for UDP keeps other test processes from choosing it."""
    while True:
        port, claim = secrets.choice(_PORTS), socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind((LOOPBACK, port))
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            claim.close()
            continue
        _port_claims.append(claim)
        return port


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


class Process:
    """A process that dies with the tests, and that they can kill and start again."""

    def __init__(self, command, log, environment=None, stop_signal=signal.SIGKILL, **options):
        self.log = log
        self._command = [program("setpriv"), f"--pdeathsig={stop_signal.name}", *map(str, command)]
        self._options = {"env": os.environ | (environment or {}), "cwd": log.parent} | options
        self._stop_signal = stop_signal
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._options
            )

    def wait_until(self, condition):
        def check():
            assert self.popen.poll() is None, f"{self._command[2:]} ended:\n{self.log.read_text()[-3000:]}"
            return condition()

        return wait_for(check, f"the process that logs to {self.log}", timeout_s=120)

    def close(self):
        self.popen.send_signal(self._stop_signal)
        self.popen.wait()


def _succeeds(call, errors):
    try:
        call()
    except errors:
        return False
    return True


class Postgres:
    def __init__(self, process, port):
        self.process, self.port = process, port

    def url(self, database, user="npuscope"):
        return f"postgresql://{user}:{DATABASE_PASSWORD}@{LOOPBACK}:{self.port}/{database}"

    def execute(self, statement, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        """The settings for an empty database."""
        name = f"test_{secrets.token_hex(4)}"
        self.execute(f"CREATE DATABASE {name}")
        return {"NPUSCOPE_DATABASE_URL": self.url(name)}


@contextmanager
def run_postgres():
    server, port = Path(program("postgres")).resolve(), free_port()
    import psycopg

    with tempfile.TemporaryDirectory(prefix="npuscope-postgres-") as name:
        folder, user = Path(name), {}
        if os.geteuid() == 0:
            user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            os.chown(folder, _NOBODY, _NOBODY)
        (folder / "password").write_text(DATABASE_PASSWORD)
        options = ["--username=npuscope", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        # An order of text that differs from SQLite's, as in most installations.
        collation = ["--locale=C", "--locale-provider=icu", "--icu-locale=en-US"]
        subprocess.run(
            [server.with_name("initdb"), *options, *collation, "data"],
            cwd=folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **user,
        )
        command = [server, "-D", "data", "-h", LOOPBACK, "-p", port, "-k", "", "-F"]
        with closing(Process(command, folder / "log", stop_signal=signal.SIGQUIT, **user)) as process:
            postgres = Postgres(process, port)
            process.wait_until(lambda: _succeeds(lambda: postgres.execute("SELECT 1"), psycopg.OperationalError))
            yield postgres


class S3:
    def __init__(self, process, port):
        import boto3
        from botocore.config import Config

        self.process, self.endpoint = process, f"http://{LOOPBACK}:{port}"
        session = boto3.Session(S3_KEY_ID, S3_SECRET, region_name="us-east-1")
        self.client = session.client("s3", endpoint_url=self.endpoint, config=Config(retries={"max_attempts": 0}))

    def new_folder(self):
        """The settings for an empty part of the bucket."""
        return {
            "NPUSCOPE_S3_URL": f"s3://npuscope/{secrets.token_hex(4)}",
            "NPUSCOPE_S3_ENDPOINT": self.endpoint,
            "NPUSCOPE_S3_ACCESS_KEY_ID": S3_KEY_ID,
            "NPUSCOPE_S3_SECRET_ACCESS_KEY": S3_SECRET,
        }


@contextmanager
def run_seaweedfs():
    weed = program("weed")
    from botocore.exceptions import BotoCoreError, ClientError

    with tempfile.TemporaryDirectory(prefix="npuscope-s3-") as name:
        folder = Path(name)
        credentials = [{"accessKey": S3_KEY_ID, "secretKey": S3_SECRET}]
        identity = {"name": "npuscope", "credentials": credentials, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.{kind}": free_port() for part in parts for kind in ("port", "port.grpc")}
        options = ports | {
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "dir": folder,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 4096,
            "volume.max": 32,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": folder / "filer.sock",
            "s3.localSocket": folder / "s3.sock",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        command = [weed, "server", "-s3", *(f"-{option}={value}" for option, value in options.items())]
        with ExitStack() as stack:
            for part in parts:
                stack.callback(Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink, True)
            process = stack.enter_context(closing(Process(command, folder / "log")))
            s3, errors = S3(process, ports["s3.port"]), (BotoCoreError, ClientError)
            process.wait_until(lambda: _succeeds(lambda: s3.client.create_bucket(Bucket="npuscope"), errors))
            # After its first write, it holds the others back until it has been up for 15 s.
            for _ in range(2):
                process.wait_until(
                    lambda: _succeeds(lambda: s3.client.put_object(Bucket="npuscope", Key="ready", Body=b"1"), errors)
                )
            yield s3


class Valkey:
    """It saves nothing, so a restart loses every message."""

    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://:{BROKER_PASSWORD}@{LOOPBACK}:{self.port}/0"
        self.settings = {"NPUSCOPE_BROKER_URL": self.url}
        command = ["--bind", LOOPBACK, "--port", self.port, "--requirepass", BROKER_PASSWORD, "--save", "", *options]
        self.process = Process([program("valkey-server"), *command], folder / "valkey.log")
        self.process.wait_until(lambda: accepts(self.port))

    def restart(self):
        self.process.close()
        self.process.start()
        self.process.wait_until(lambda: accepts(self.port))

    def close(self):
        self.process.close()


@cache
def _shared(config, run):
    """A session fixture that several folders import would otherwise be set up once for each."""
    stack = ExitStack()
    config.add_cleanup(stack.close)
    return stack.enter_context(run())


@pytest.fixture(scope="session")
def postgres(pytestconfig):
    return _shared(pytestconfig, run_postgres)


@pytest.fixture(scope="session")
def s3(pytestconfig):
    return _shared(pytestconfig, run_seaweedfs)


@pytest.fixture
def valkey(tmp_path):
    with closing(Valkey(tmp_path)) as server:
        yield server
