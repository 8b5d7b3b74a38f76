"""A real server in another process, read by a real client, while this process writes."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.request import Request, urlopen

import pytest
from django.db import connection
from websockets.exceptions import ConnectionClosed, ConnectionClosedOK

from evalweb.traces.consumers import EVENTS_PER_FRAME
from evalweb.traces.purging import purge
from evalweb.traces.writer import TraceWriter
from runners.events import Ended, Message, ToolCall, ToolOutput, ToolResult
from tests.support.factories import make_trace
from tests.support.live_server import server, server_process
from tests.traces.samples import HOSTILE, in_every_field, said, shell, write
from tests.traces.sockets import frames_to_the_end, next_frame, open_socket

__all__ = ["server", "server_process"]
pytestmark = pytest.mark.slow


def finished(events):
    trace = make_trace(events)
    TraceWriter(trace).end(Ended(outcome="pass"))
    trace.refresh_from_db()
    return trace


def seqs(frames):
    return [event["seq"] for frame in frames for event in frame["events"]]


def test_a_frame_has_the_events_and_the_same_html_as_the_stored_step(server):
    trace = make_trace()
    writer = TraceWriter(trace)
    call, result = shell("a", "make", "built", exit_code=0)

    with open_socket(server, f"traces/{trace.pk}/") as socket:
        write(writer, [call])
        first = next_frame(socket)
        write(writer, [result])
        second = next_frame(socket)
        with urlopen(Request(f"{server.url}/traces/{trace.pk}/steps/", headers=server.headers)) as stored:
            assert second["steps"] == [{"step": 1, "html": stored.read().decode()}]
        writer.end(Ended(outcome="pass"))
        last = next_frame(socket)

    assert first["events"] == [{"seq": 1, "step": 1, "shortened": False, **call.model_dump()}]
    assert "built" not in first["steps"][0]["html"]
    assert [(frame["seq"], frame["ended"]) for frame in (first, second, last)] == [
        (1, False),
        (2, False),
        (3, True),
    ]


def test_reconnecting_anywhere_misses_nothing_and_repeats_nothing(server):
    trace, chance = make_trace(), random.Random(1)

    def run():
        writer = TraceWriter(trace)
        for batch in range(100):
            write(writer, said(7, start=batch * 7 + 1))
            time.sleep(0.01)
        writer.end(Ended(outcome="pass"))
        connection.close()

    events = []
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run)
        while not events or events[-1]["kind"] != "ended":
            with open_socket(
                server, f"traces/{trace.pk}/?after={events[-1]['seq'] if events else 0}"
            ) as socket:
                # As if the connection broke before all of the frame had been dealt with.
                events += next_frame(socket)["events"][: chance.randint(1, 60)]
        running.result()

    assert [event["seq"] for event in events] == list(range(1, 702))
    assert [event["text"] for event in events[:-1]] == [message.text for message in said(700)]


def test_many_clients_on_several_traces_each_get_their_own(server):
    traces = [make_trace() for _ in range(3)]
    with ExitStack() as stack:
        sockets = [stack.enter_context(open_socket(server, f"traces/{trace.pk}/")) for trace in traces * 5]
        for trace in traces:
            writer = TraceWriter(trace)
            write(writer, said(5))
            writer.end(Ended(outcome="pass", text=trace.pk))

        for trace, socket in zip(traces * 5, sockets, strict=True):
            frames = frames_to_the_end(socket)
            assert (seqs(frames), frames[-1]["events"][-1]["text"]) == ([1, 2, 3, 4, 5, 6], trace.pk)


@pytest.mark.parametrize("after", [3, 99])
def test_a_client_that_has_everything_is_told_of_the_end(server, after):
    with open_socket(server, f"traces/{finished(said(2)).pk}/?after={after}&ack=1") as socket:
        assert next_frame(socket) == {"seq": 3, "events": [], "steps": [], "ended": True}
        socket.send("ack")
        with pytest.raises(ConnectionClosedOK):
            next_frame(socket)


def test_a_client_that_asked_for_acks_gets_one_frame_at_a_time(server):
    trace = finished(said(EVENTS_PER_FRAME + 5))

    with open_socket(server, f"traces/{trace.pk}/?ack=1") as socket:
        assert next_frame(socket)["seq"] == EVENTS_PER_FRAME
        with open_socket(server, f"traces/{trace.pk}/") as silent:
            assert seqs(frames_to_the_end(silent)) == list(range(1, trace.last_seq + 1))
        with pytest.raises(TimeoutError):
            socket.recv(timeout=0.3)
        socket.send("ack")
        assert next_frame(socket)["ended"]


def test_a_trace_that_is_purged_under_a_client_ends(server):
    trace = finished(said(EVENTS_PER_FRAME + 5))

    with open_socket(server, f"traces/{trace.pk}/?ack=1") as socket:
        assert next_frame(socket)["seq"] == EVENTS_PER_FRAME
        purge(trace)
        socket.send("ack")
        assert next_frame(socket) == {"seq": 0, "events": [], "steps": [], "ended": True}


@pytest.mark.lengthy
def test_large_events_arrive_in_frames_that_daphne_carries(server):
    wide = [Message(role="agent", text="<" * 31_000) for _ in range(60)]
    trace = finished([*wide, *shell("a", "cat big", "x" * 20_000_000)])

    with open_socket(server, f"traces/{trace.pk}/") as socket:
        frames = frames_to_the_end(socket)

    assert seqs(frames) == list(range(1, 64))
    assert [event["seq"] for frame in frames for event in frame["events"] if event["shortened"]] == [62]


@pytest.mark.parametrize(
    "unit", [HOSTILE, "'", "\x01", "😀", "\u202e", "+" + "'" * 99 + "\n", "\n"], ids=ascii
)
def test_any_text_in_any_field_fits_a_frame(server, unit):
    events = []
    for size in (3000, 5000, 31_000, 200_000):
        text = unit * (size // len(unit))
        events += [
            *in_every_field(text),
            ToolCall(call_id="all", name="x", subject=text),
            ToolOutput(call_id="all", text=text),
            ToolResult(call_id="all", diff=text),
        ]
    trace = finished(events)
    # Output that redaction held back comes as an event of its own.
    stored = trace.events.count()

    assert stored > len(events)
    with open_socket(server, f"traces/{trace.pk}/") as socket:
        assert seqs(frames_to_the_end(socket)) == list(range(1, stored + 1))


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("traces/trc_none/", 4404),
        ("traces/a%00b/", 4404),
        ("experiments/exp_none/", 4404),
        ("traces/a/?after=x", 4400),
    ],
)
def test_a_bad_request_is_told_why(server, path, code):
    with open_socket(server, path) as socket:
        assert next_frame(socket)["error"]
        with pytest.raises(ConnectionClosed) as closed:
            next_frame(socket)

    assert closed.value.rcvd.code == code


def test_a_socket_outlives_a_database_hiccup(server):
    trace = make_trace(said(1))
    if connection.vendor == "postgresql":
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        breaking, mending = f"SELECT pg_terminate_backend(pid) FROM {others}", "SELECT 1"
    else:
        breaking, mending = (
            "ALTER TABLE traces_trace RENAME TO away",
            "ALTER TABLE away RENAME TO traces_trace",
        )

    with open_socket(server, f"traces/{trace.pk}/") as socket, connection.cursor() as cursor:
        assert next_frame(socket)["seq"] == 1
        cursor.execute(breaking)
        try:
            while "waiting for the database" not in server.new_errors():
                time.sleep(0.05)
        finally:
            cursor.execute(mending)
        TraceWriter(trace).end(Ended(outcome="pass"))

        assert seqs(frames_to_the_end(socket)) == [2]
