import asyncio
from contextlib import aclosing

import pytest
from django.db import OperationalError

from evalweb.traces import tailing


def test_all_watchers_share_each_query_and_the_last_to_leave_stops_the_poller():
    asked = []

    def probe(keys):
        asked.append(keys)
        return dict.fromkeys(keys, len(asked))

    async def watch(key):
        async with aclosing(tailing.changes(probe, key)) as changes:
            return [await anext(changes) for _ in range(3)]

    async def watch_with_many():
        seen = await asyncio.gather(*(watch(key) for key in "ab" * 25))
        await asyncio.wait_for(asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}), 30)
        return seen

    assert asyncio.run(watch_with_many()) == [[1, 2, 3]] * 50
    assert asked[:3] == [{"a", "b"}] * 3


@pytest.mark.parametrize("trouble", [OperationalError("database is locked"), ValueError("a bug")])
def test_only_changes_are_reported_and_trouble_is_outlived(trouble, caplog):
    answers = iter([{"a": 1}, {"a": 1}, trouble, {"a": 2}, {}])

    def probe(keys):
        if isinstance(answer := next(answers, {}), Exception):
            raise answer
        return answer

    async def watch():
        return [state async for state in tailing.changes(probe, "a")]

    assert asyncio.run(watch()) == [1, 2]
    assert str(trouble) in caplog.text


def test_an_answer_is_read_once_for_all_but_a_failure_is_not_kept(monkeypatch):
    monkeypatch.setattr(tailing, "_READINGS_KEPT_S", 60)
    answers = iter([ValueError("a bug"), "first", "second"])

    def query(key):
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    async def ask():
        with pytest.raises(ValueError, match="a bug"):
            await tailing.read_once(query, "a")
        leaving, *staying = (asyncio.create_task(tailing.read_once(query, "a")) for _ in range(3))
        await asyncio.sleep(0)
        leaving.cancel()
        return [
            *await asyncio.gather(*staying),
            await tailing.read_once(query, "a"),
            await tailing.read_once(query, "b"),
        ]

    assert asyncio.run(ask()) == ["first", "first", "first", "second"]


def test_a_shared_answer_lets_other_tasks_run_and_is_soon_forgotten(monkeypatch):
    monkeypatch.setattr(tailing, "_READINGS_KEPT_S", 0.05)
    query = iter(["before", "after"]).__next__

    async def ask_until_it_changes():
        answers = [await tailing.read_once(query)]
        while answers[-1] == "before" and len(answers) < 1_000_000:
            answers.append(await tailing.read_once(query))
        return answers

    answers = asyncio.run(ask_until_it_changes())
    assert (answers[0], answers[-1]) == ("before", "after")
