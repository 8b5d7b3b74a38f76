"""The test's own database is the laptop. The team's server is a real one, on PostgreSQL."""

import json
import secrets
import subprocess
import sys

import httpx2
import psycopg
import pytest
from typer.testing import CliRunner

from evalweb.cli import app
from evalweb.pushing import client, sending
from tests.support.command import Evalweb
from tests.support.services import migrated_database, postgres_server
from tests.support.suites import write_suite

__all__ = ["migrated_database", "postgres_server"]

_PEOPLE = """
import json
from evalweb.core.startup import start
start()
from evalweb.accounts.models import User
from evalweb.accounts.tokens import create_token
people = {"viewer": ("viewer", False), "member": ("member", False), "lead": ("member", True), "ci": ("member", True)}
users = [User.objects.create(username=name, role=role, may_launch=may) for name, (role, may) in people.items()]
print(json.dumps({user.username: create_token(name="test", user=user) for user in users} | {"owner": create_token(name="test")}))
"""


class Team:
    def __init__(self, command, database_url):
        self.command, self.database_url = command, database_url
        made = subprocess.run(
            [sys.executable, "-c", _PEOPLE], env=command.env, capture_output=True, check=True
        )
        self.tokens = json.loads(made.stdout)
        self.log = command.folder / "server.log"
        with self.log.open("w") as log:
            process = command.start("serve", "--port", "0", stderr=log)
        self.url = process.stdout.readline().removeprefix("Open ").partition("/?")[0]
        assert self.url, self.log.read_text()
        self.http = httpx2.Client(base_url=self.url, timeout=120, trust_env=False)

    def ask(self, method, path, who="lead", **more):
        return self.http.request(
            method, path, headers={"Authorization": f"Bearer {self.tokens[who]}"}, **more
        )

    def get(self, path, who="lead", **query):
        response = self.ask("GET", f"/api/v1{path}", who, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def sql(self, query, *values):
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            cursor = connection.execute(query, values)
            return cursor.fetchall() if cursor.description else None

    def counts(self):
        """The rows of every table that has any."""
        tables = self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        counted = self.sql(" UNION ".join(f"SELECT '{name}', count(*) FROM {name}" for (name,) in tables))
        return {name: count for name, count in counted if count}


@pytest.fixture(scope="package")
def running_team(postgres_server, migrated_database, tmp_path_factory):
    command = Evalweb(tmp_path_factory.mktemp("server"), tmp_path_factory.mktemp("server-data") / "home")
    database_url = postgres_server.start().create_database(like=migrated_database)
    command.extra_env = {"EVALWEB_DATABASE_URL": database_url}
    try:
        team = Team(command, database_url)
        with team.http:
            yield team
    finally:
        for process in command.started:
            process.kill()
            process.communicate()


@pytest.fixture
def team(running_team, monkeypatch):
    """Fails the test if the server meets a fault."""
    monkeypatch.setenv("EVALWEB_SERVER", running_team.url)
    monkeypatch.setenv("EVALWEB_TOKEN", running_team.tokens["lead"])
    seen = len(running_team.log.read_text())
    yield running_team
    assert "Traceback" not in (said := running_team.log.read_text()[seen:]), said


@pytest.fixture
def push(team, monkeypatch):
    """Pushes in this process, and returns what became of the experiment."""

    def push(experiment, who="lead"):
        monkeypatch.setenv("EVALWEB_TOKEN", team.tokens[who])
        with client.Server(None) as server:
            return sending.push(server, experiment)[-1]

    return push


@pytest.fixture
def suite(tmp_path):
    """Writes a suite that the scripted model solves, in a project that no other test has on the server."""
    project = f"project-{secrets.token_hex(4)}"

    def suite(name="calc", toml="", **more):
        settings = (
            f'project = "{project}"\nagent = "mock"\nmodel = "scripted"\npurpose = "regression"\n{toml}'
        )
        return write_suite(tmp_path, name, toml=settings, **more)

    suite.project = project
    return suite


@pytest.fixture
def proxy(monkeypatch):
    """Stands between the client and the server: `proxy.rule(request, forward)` gives each answer."""

    class Proxy:
        requests, pauses = [], []

        def rule(self, request, forward):
            return forward()

    between, handle = Proxy(), httpx2.HTTPTransport.handle_request

    def through(transport, request):
        if not request.headers["user-agent"].startswith("evalweb/"):
            return handle(transport, request)
        between.requests.append(request)
        return between.rule(request, lambda: handle(transport, request))

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", through)
    monkeypatch.setattr(client, "sleep", between.pauses.append)
    return between


@pytest.fixture
def cli(monkeypatch):
    """The command, in this process."""
    monkeypatch.setattr("evalweb.core.startup.start", lambda *_, **__: None)
    monkeypatch.setattr("evalweb.cli.common.signal.signal", lambda *_: None)

    def cli(*arguments, status=0):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return cli
