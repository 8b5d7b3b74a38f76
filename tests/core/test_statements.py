import pytest
from django.db.models import F
from django.forms.models import model_to_dict
from django.utils import timezone

from evalweb.core import statements
from evalweb.traces.models import Event, Passage, Trace

pytestmark = pytest.mark.django_db


def test_rows_come_back_as_the_orm_gives_them():
    trace = statements.create(Trace(agent="100% é", source={"a": [1, None]}))
    events = [Event(trace=trace, seq=seq, kind="message", at=0.5, data={"n": seq}) for seq in range(1, 503)]
    passage = Passage(event=events[-1], text="%s")
    statements.insert(events)
    statements.insert([passage])
    trace.ended_at = timezone.now()
    statements.save(trace)
    by_seq = statements.Select(
        lambda trace_id, seq: Event.objects.select_related("trace").filter(trace=trace_id, seq=seq)
    )

    found = by_seq.get(trace.pk, 502)

    assert [(each.pk, each.data) for each in events] == list(
        trace.events.order_by("seq").values_list("pk", "data")
    )
    assert (found.data, found.passages.get().text) == ({"n": 502}, "%s")
    assert model_to_dict(found.trace) == model_to_dict(trace) == model_to_dict(Trace.objects.get())
    assert found.trace.created_at == trace.created_at
    assert (by_seq.first(trace.pk, 1).pk, by_seq.count(trace.pk, 999)) == (events[0].pk, 0)
    with pytest.raises(Event.DoesNotExist):
        by_seq.get("trc_other", 1)


def test_an_update_changes_only_the_rows_and_columns_that_it_names():
    first, second = (Trace.objects.create(agent=agent) for agent in "ab")
    advance = statements.Update(lambda pk, seq: Trace.objects.filter(pk=pk, last_seq=seq))

    assert advance(first.pk, 0, last_seq=3, source={"x": 1}) == 1
    assert advance(first.pk, 0, last_seq=4, source={}) == 0
    assert advance(second.pk, 0, activity="busy") == 1

    stored = Trace.objects.order_by("agent").values_list("last_seq", "source", "activity")
    assert list(stored) == [(3, {"x": 1}, ""), (0, {}, "busy")]


def test_many_selects_share_a_query_and_keep_their_own_rows(django_assert_num_queries):
    traces = [statements.create(Trace()) for _ in range(2)]
    for trace, count in zip(traces, (5, 1), strict=True):
        statements.insert(
            [Event(trace=trace, seq=seq, kind="raw", at=0, data={}) for seq in range(1, count + 1)]
        )
    statements.delete(traces[0].events.get(seq=5))
    doubled = Event.objects.annotate(twice=F("seq") * 2).order_by("-seq")
    newest = statements.Select(lambda trace_id: doubled.filter(trace=trace_id)[:2])

    with django_assert_num_queries(2):
        found = newest.for_each([(traces[0].pk,), ("trc_other",), (traces[1].pk,)] * 100)

    assert [sorted(event.twice for event in each) for each in found] == [[6, 8], [], [2]] * 100
