"""What is far above real work gets a clear refusal, and real work passes."""

import gzip
import http.client
import io
import json
import re
import zipfile
from contextlib import closing

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from evalweb.accounts import rates
from evalweb.accounts.tokens import create_token
from evalweb.experiments import junit
from runners import limits
from runners.agents.adapters_file import read_adapter
from runners.bridge import server as bridge
from runners.bridge.chat_backend import ChatBackend
from runners.failures import InputError
from runners.skill_file import read_skill
from runners.textfiles import parse_json, parse_toml
from runners.workspace import trees
from tests.limits.samples import DOCS
from tests.runners.bridge.clients import post
from tests.support.chat_server import ChatServer, chunk
from tests.support.factories import make_user, signed_in_client
from tests.support.live_server import server, server_process
from tests.support.suites import write_files
from tests.support.trajectories import atif, bring

__all__ = ["server", "server_process"]

UNITS = {"": 1, "MB": 10**6, "GB": 10**9, "MiB": 2**20}


def test_the_manual_states_every_limit():
    rows = re.findall(r"\| ([\d,]+) ?(\w*) \|.*\| `(\w+)` \|", (DOCS / "limits.md").read_text())

    stated = {name: int(number.replace(",", "")) * UNITS[unit] for number, unit, name in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}


@pytest.fixture
def clock(monkeypatch):
    """Stands still until its one item is changed, with three requests a minute."""
    now = [1000.0]
    monkeypatch.setattr(rates, "monotonic", lambda: now[0])
    monkeypatch.setattr(rates, "_allowances", rates.defaultdict(rates.Allowance))
    monkeypatch.setattr(limits, "REQUESTS_PER_MINUTE", 3)
    return now


def test_each_token_and_each_person_has_a_rate_of_its_own(db, clock):
    one, other = (Client(headers={"Authorization": f"Bearer {create_token(name=name)}"}) for name in "ab")
    browser = signed_in_client()

    assert [one.get("/api/v1/me").status_code for _ in range(4)] == [200, 200, 200, 429]
    refused = one.get("/api/v1/me")
    assert (refused["Retry-After"], "3 requests a minute" in refused.json()["detail"]) == ("20", True)
    assert [browser.get("/api/v1/me").status_code for _ in range(3)] == [200] * 3
    assert "That is too fast" in signed_in_client().get("/account/").text
    assert (
        other.get("/api/v1/me").status_code
        == signed_in_client(make_user()).get("/api/v1/me").status_code
        == 200
    )
    clock[0] += 20
    assert [one.get("/api/v1/me").status_code for _ in range(2)] == [200, 429]


def test_too_much_in_a_request_is_a_413(db, settings, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_BYTES", 1000)
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE, settings.DATA_UPLOAD_MAX_NUMBER_FILES = 1000, 2
    client, files = signed_in_client(), [SimpleUploadedFile(f"{name}.json", b"{}") for name in "abc"]

    answers = [
        client.post("/api/v1/me/tokens", {"name": "x" * 1000}, "application/json"),
        client.post("/account/tokens/", {"name": "x" * 1000}),
        client.post("/api/v1/traces/import", {"files": files}),
    ]

    assert [answer.status_code for answer in answers] == [413] * 3
    assert "at most 2 files" in answers[2].json()["detail"]


@pytest.mark.slow
def test_the_server_refuses_a_body_before_it_has_come_and_closes_on_a_huge_message(server):
    def ask(kind, headers, *pieces):
        with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
            connection.request(
                "POST", "/api/v1/me/tokens", None, server.headers | {"Content-Type": kind} | headers
            )
            for piece in pieces:
                connection.send(piece)
            answer = connection.getresponse()
            return answer.status, json.load(answer).get("detail")

    announced = {"Content-Length": 10**12, "Expect": "100-continue"}
    never_ending = [b"100000\r\n" + b" " * 2**20 + b"\r\n"] * (limits.REQUEST_BYTES // 2**20 + 2)
    large = json.dumps({"name": "x" * 5 * 10**6}).encode()
    assert ask("multipart/form-data", announced) == (
        413,
        "An upload holds at most 300 MB. Send less at a time.",
    )
    assert ask("application/json", {"Transfer-Encoding": "chunked"}, *never_ending)[0] == 413
    assert ask("application/json", {"Content-Length": len(large)}, large)[0] == 201

    with (
        connect(f"{server.ws_url}/ws/triage/", additional_headers=server.headers) as socket,
        pytest.raises(ConnectionClosed),
    ):
        socket.send("x" * (limits.MESSAGE_BYTES + 1))
        while socket.recv(timeout=60):
            pass


@pytest.mark.slow
def test_a_websocket_has_a_rate_too(transactional_db, clock, monkeypatch):
    from asgiref.sync import async_to_sync
    from channels.testing import WebsocketCommunicator

    from evalweb.asgi import application

    monkeypatch.setattr(limits, "REQUESTS_PER_MINUTE", 1)
    monkeypatch.setattr(limits, "MESSAGES_PER_MINUTE", 2)
    headers = [(b"authorization", f"Bearer {create_token(name='a')}".encode())]

    async def talk():
        first, second = (WebsocketCommunicator(application, "/ws/triage/", headers) for _ in range(2))
        opened = [(await each.connect(60))[0] for each in (first, second)]
        for _ in range(3):
            await first.send_to("ack")
        while (last := await first.receive_output(60))["type"] != "websocket.close":
            pass
        await first.disconnect(timeout=60)
        return opened, last["code"]

    assert async_to_sync(talk)() == ([True, False], 4429)


def test_the_bridge_refuses_too_long_a_request_or_reply_in_the_agents_protocol(monkeypatch):
    monkeypatch.setattr(bridge, "LARGEST_REQUEST_BYTES", 1000)
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 100_000)

    with (
        ChatServer() as model,
        closing(bridge.Bridge()) as own,
        own.grant(ChatBackend(model.url, "dummy"), model="m") as grant,
    ):
        model.answer(b"data: ", b" " * 200_000, chunk("stop", content="Hi"))
        asked = [
            {"max_tokens": 9, "messages": [{"role": "user", "content": text}]} for text in ("x" * 1000, "Hi")
        ]
        (status, request), (_, reply) = (post(grant, "/v1/messages", body) for body in asked)

    assert (status, json.loads(request)["error"]["type"]) == (413, "request_too_large")
    assert "reply is over" in json.loads(reply)["error"]["message"]


def test_an_archive_that_unpacks_to_too_much_is_refused(db, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ANY_RATIO_BYTES", 10**6)
    monkeypatch.setattr(limits, "ARCHIVE_ENTRIES", 2)
    blanks = b"\n" * 2 * 10**6
    write_files(
        tmp_path,
        {
            "blank.gz": gzip.compress(blanks),
            "small.gz": gzip.compress(json.dumps(atif()).encode() + blanks[:10_000]),
        },
    )
    for name, members in {
        "blank": {"a.json": blanks},
        "many": dict.fromkeys("abc", b""),
        "deep": {"a/" * 200 + "a": b""},
    }.items():
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in members.items():
                archive.writestr(member, content)

    report = bring(*sorted(tmp_path.iterdir()))

    causes = ["500 times its size", "500 times its size", "200 folders deep", "over 2 files"]
    assert [cause in error.message for cause, error in zip(causes, report.errors, strict=True)] == [True] * 4
    assert len(report.traces) == 1


def test_nesting_ends_at_the_limit_in_every_format(tmp_path):
    def lists(levels):
        return "[" * levels + "]" * levels

    def skill(value):
        text = f"---\nname: a\ndescription: b\ncompatibility: {value}\n---\nDo it.\n"
        return read_skill(write_files(tmp_path / "a", {"SKILL.md": text}))

    def report(levels):
        text = "<a>" * (levels - 1) + '<testcase name="t"/>' + "</a>" * (levels - 1)
        return junit.read_tests(write_files(tmp_path, {"r.xml": text}) / "r.xml")

    for read in (
        lambda levels: parse_json(lists(levels), source="it"),
        lambda levels: parse_toml(f"a = {lists(levels - 1)}", source="it"),
        lambda levels: skill(lists(levels - 1)),
        report,
    ):
        assert read(limits.NESTING)
        for levels in (limits.NESTING + 1, 2000):
            with pytest.raises((InputError, junit.UnreadableReport), match="nested"):
                read(levels)

    billion = "[&a0 x, " + ", ".join(f"&a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(9)) + "]"
    assert skill("[&a [x], *a]")
    with pytest.raises(InputError, match="more than 100,000 values"):
        skill(billion)
    with pytest.raises(InputError, match="more than 100,000 values"):
        read_adapter(write_files(tmp_path, {"adapter.yaml": f"a: {billion}"}) / "adapter.yaml")


def test_a_tree_has_limits(tmp_path, monkeypatch):
    trees.pack([write_files(tmp_path / "two", {"a": "12345", "b": "12345"})], archive := io.BytesIO())

    for name, most in (("TREE_ENTRIES", 1), ("TREE_BYTES", 9)):
        with monkeypatch.context() as patch, pytest.raises(InputError, match="A tree holds at most"):
            patch.setattr(limits, name, most)
            trees.unpack(io.BytesIO(archive.getvalue()), tmp_path, under="out")
    with pytest.raises(InputError, match="200 folders deep"):
        trees.pack([write_files(tmp_path / "deep", {"a/" * 200 + "a": ""})], io.BytesIO())
