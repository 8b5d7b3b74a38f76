import random
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection

from evalweb.traces import listing, search, search_views
from evalweb.traces.models import Trace
from evalweb.traces.writer import TraceWriter
from runners.events import Action, Ended, Message, ToolCall
from tests.support.factories import make_experiment, make_trace, make_trial, make_user

pytestmark = [pytest.mark.django_db, pytest.mark.slow]


@pytest.fixture
def reader(monkeypatch):
    """Twenty traces that were written side by side, in another order than that of their days."""
    for name, value in {"FEW_PASSAGES": 5, "_FIRST_TRACES": 2, "_MOST_TRACES": 5, "_MOST_SPANS": 2}.items():
        monkeypatch.setattr(listing, name, value)
    draw, me, other = random.Random(1), make_user("me"), make_user("other")
    writers = []
    for number in range(20):
        trace = Trace.objects.create(agent="ab"[number % 2], private_to=[None, None, me, other][number % 4])
        day = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=draw.randrange(6))
        Trace.objects.filter(pk=trace.pk).update(created_at=day)
        writers.append(TraceWriter(trace))
    for number in range(60):
        writer = writers[min(19, number // 3 + draw.randrange(3))]
        writer.emit(Message(role="agent", text=draw.choice(["common", "common word", "other"])))
        writer.emit(ToolCall(call_id=str(number), name="Bash", action=Action.SHELL, subject="common"))
        writer.flush()
    for writer in writers[1:]:
        writer.end(Ended(outcome=draw.choice(["pass", "fail"])))
    return me


def test_going_trace_by_trace_finds_what_one_query_finds(reader):
    for asked in [{}, {"agent": "a"}, {"outcome": "fail"}, {"tool": "BASH"}, {"until": "2025-01-03"}]:
        asked = search.Search(q="common", **asked)
        everything = list(search.matches(asked, reader))
        assert len(everything) > 7
        assert listing.first_matches(asked, reader, enough=len(everything)) == (everything, True)
        assert listing.first_matches(asked, reader, enough=7) == (everything[:7], False)


def test_the_page_says_when_it_has_not_counted_all_and_still_leads_to_the_last(reader, client, monkeypatch):
    monkeypatch.setattr(search_views, "PAGE", 2)
    monkeypatch.setattr(search_views, "COUNTED", 4)
    client.force_login(reader)
    assert "1–2 of over 4" in client.get("/traces/?q=common").text
    everything, seen = list(search.traces(search.Search(tool="shell"), reader)), []
    for number in range(1, 20):
        answer = client.get(f"/traces/?tool=shell&page={number}")
        seen += answer.context["page"]
        if not answer.context["page"].has_next():
            break
    assert seen == everything and len(seen) > 8
    assert f"of {len(seen)}" in answer.text


def test_sqlite_finds_a_tool_in_its_indexes(reader):
    plan = search.traces(search.Search(tool="shell"), reader).explain()
    assert connection.vendor != "sqlite" or "INDEX call_action (<expr>=? AND trace_id=?)" in plan


@pytest.mark.parametrize("few", [0, 3000])
def test_a_rare_outcome_is_found_as_a_common_one_is(few, monkeypatch):
    monkeypatch.setattr(search, "_FEW_ATTEMPTS", few)
    experiment = make_experiment({"add-neg": "PFF"})
    # The attempt's word counts, whatever the last event says.
    overruled = make_trial(experiment, number=4, state="pass", events=[Ended(outcome="fail")])
    imported = make_trace([Ended(outcome="fail")])
    make_trace([Ended(outcome="pass")])

    found = set(search.traces(search.Search(outcome="fail"), make_user()))

    assert found == {imported, *(trial.trace for trial in experiment.trials.filter(outcome="fail"))}
    assert len(found) == 3 and overruled.trace not in found
