"""A real PostgreSQL, Redis and S3 server on loopback, for tests and benchmarks of team mode.

    with Postgres(folder / "pg") as postgres, Redis(folder / "redis") as redis, S3(folder / "s3") as s3:
        env = team_variables(postgres.url, redis.url, s3.url)

A server keeps its port and its data from `stop()` to the next `start()`.
"""

import atexit
import itertools
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

START_S = 120
PASSWORD = "dummy-password"
ACCESS_KEY, SECRET_KEY = "dummy-access-key", "dummy-secret-key"
_numbers = itertools.count(1)
# Below those that the system hands out, which any connection may take while a server is starting.
_untried_ports = iter(random.SystemRandom().sample(range(20_000, 32_000), 2000))


class NotInstalled(Exception):
    pass


def free_ports(count):
    return list(itertools.islice(filter(_is_free, _untried_ports), count))


def _is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def team_variables(database_url, redis_url, blob_url):
    return {
        "EVALWEB_DATABASE_URL": database_url,
        "EVALWEB_REDIS_URL": redis_url,
        "EVALWEB_BLOB_URL": blob_url,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _program(name, hint, also=()):
    if found := shutil.which(name) or next(iter(also), None):
        return str(found)
    raise NotInstalled(f"{name} on PATH ({hint})")


class Service:
    stop_signal = signal.SIGTERM

    def __init__(self, folder):
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "server.log"
        [self.port] = free_ports(1)
        self.process = None
        self.run_as = {}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Returns once the server answers. Does nothing if it runs."""
        if self.process:
            return self
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(
                list(map(str, self._command())), cwd="/", **streams, **self.run_as
            )
        atexit.register(self.stop)
        deadline = time.monotonic() + START_S
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.05)
        return self

    def stop(self):
        if process := self.process:
            self.process = None
            atexit.unregister(self.stop)
            process.send_signal(self.stop_signal)
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
            process.wait()

    def restart(self):
        self.stop()
        self.start()


class Postgres(Service):
    """`settings` are the server's, such as max_connections=300. `url` names a database that is there."""

    # "Fast" shutdown, which cuts clients off.
    stop_signal = signal.SIGINT

    def __init__(self, folder, **settings):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        self.programs = Path(_program("initdb", "apt-get install postgresql", debian)).resolve().parent
        super().__init__(folder)
        self.settings = {"fsync": "off", "shared_buffers": "32MB", "unix_socket_directories": ""} | settings
        self.data = self.folder / "data"
        self.url = self._url("postgres")
        if os.getuid() == 0:
            self.run_as = {"user": "postgres", "group": "postgres", "extra_groups": []}
            # It refuses to run as root, and its own user cannot enter a private folder such as pytest's.
            if not all(each.stat().st_mode & 0o001 for each in self.data.parents):
                self.data = Path(tempfile.mkdtemp(prefix="evalweb-postgres-"))
                atexit.register(shutil.rmtree, self.data, ignore_errors=True)
            self.data.mkdir(exist_ok=True)
            shutil.chown(self.data, "postgres", "postgres")

    def connect(self):
        import psycopg

        return psycopg.connect(self.url, autocommit=True, connect_timeout=10)

    def create_database(self, like=None):
        """The URL of a new database: empty, or a copy of the one at the URL `like`, which nobody may be using."""
        name = f"evalweb_{next(_numbers)}"
        with self.connect() as connection:
            connection.execute(
                f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2] if like else 'template0'}"
            )
        return self._url(name)

    def _url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def _command(self):
        if not (self.data / "PG_VERSION").exists():
            options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
            initdb = [self.programs / "initdb", "-D", self.data, *options]
            subprocess.run(initdb, cwd="/", check=True, stdout=subprocess.DEVNULL, **self.run_as)
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        return [self.programs / "postgres", "-D", self.data, "-h", "127.0.0.1", "-p", self.port, *settings]

    def _answers(self):
        import psycopg

        with suppress(psycopg.OperationalError), self.connect():
            return True
        return False


class Redis(Service):
    """It saves nothing, so a restart empties it."""

    def __init__(self, folder):
        self.program = _program("redis-server", "apt-get install redis-server")
        super().__init__(folder)
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"

    def connect(self):
        import redis

        return redis.Redis.from_url(self.url)

    def flush(self):
        with self.connect() as client:
            client.flushall()

    def _command(self):
        listening = ["--bind", "127.0.0.1", "--port", self.port, "--requirepass", PASSWORD]
        return [self.program, *listening, "--dir", self.folder, "--save", ""]

    def _answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


class S3(Service):
    """SeaweedFS. `url` names a bucket that is there. In its first 15 s, a write may wait until they are over."""

    # It lingers for many seconds after SIGTERM. What it has acknowledged is written.
    stop_signal = signal.SIGKILL

    def __init__(self, folder):
        self.program = _program("weed", "conda-forge's seaweedfs")
        super().__init__(folder)
        self.port, *self._inner_ports = free_ports(8)
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.url = self._url("evalweb")
        self._client = None

    def connect(self):
        import boto3
        from botocore.config import Config

        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        self._client = self._client or boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            region_name="us-east-1",
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )
        return self._client

    def stop(self):
        super().stop()
        for port in (self.port, *self._inner_ports):
            for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                left.unlink(missing_ok=True)

    def create_bucket(self):
        """The URL of a new, empty bucket."""
        name = f"evalweb-{next(_numbers)}"
        self.connect().create_bucket(Bucket=name)
        return self._url(name)

    def _url(self, bucket):
        return f"s3://{ACCESS_KEY}:{SECRET_KEY}@{bucket}/blobs?endpoint={self.endpoint}&region=us-east-1"

    def _command(self):
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "List", "Write"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        inner = [
            "s3.port.grpc",
            *(f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")),
        ]
        options = dict(zip(inner, self._inner_ports, strict=True)) | {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            # Each bucket takes several volumes, which are empty files until they are written to.
            "volume.max": 1000,
            "volume.minFreeSpace": "0",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.config": self.folder / "s3.json",
        }
        return [self.program, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]

    def _answers(self):
        from botocore.exceptions import BotoCoreError, ClientError

        client = self.connect()
        with suppress(BotoCoreError, ClientError):
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="evalweb")
            return True
        return False


def _for_the_session(kind, tmp_path_factory):
    from tests.support.isolation import missing

    try:
        service = kind(tmp_path_factory.mktemp(kind.__name__.lower()))
    except NotInstalled as error:
        missing(str(error))
    with service:
        yield service


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    yield from _for_the_session(Postgres, tmp_path_factory)


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    yield from _for_the_session(Redis, tmp_path_factory)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    yield from _for_the_session(S3, tmp_path_factory)


@pytest.fixture
def database_url(postgres_server):
    """A database without tables."""
    return postgres_server.start().create_database()


@pytest.fixture(scope="session")
def migrated_database(postgres_server, tmp_path_factory):
    """Only to be copied: `postgres_server.create_database(like=migrated_database)`."""
    from tests.support.command import Evalweb

    first_use = Evalweb(tmp_path_factory.mktemp("nowhere"), tmp_path_factory.mktemp("first") / "home")
    first_use.extra_env = {"EVALWEB_DATABASE_URL": postgres_server.start().create_database()}
    first_use("list")
    return first_use.extra_env["EVALWEB_DATABASE_URL"]


@pytest.fixture
def redis_url(redis_server):
    redis_server.start().flush()
    return redis_server.url


@pytest.fixture
def blob_url(s3_server):
    return s3_server.start().create_bucket()


@pytest.fixture
def team_env(s3_server, postgres_server, migrated_database, redis_url, blob_url):
    """The variables of a new team, whose database has its tables. S3 is first, to warm up meanwhile."""
    return team_variables(
        postgres_server.start().create_database(like=migrated_database), redis_url, blob_url
    )
