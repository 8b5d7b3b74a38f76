"""A trial outlasts a store that fails under it. `benchmarks/drill.py` does the same to real servers."""

import errno
import itertools
import os
import threading
from types import SimpleNamespace

import pytest
from django.db import OperationalError, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from evalweb.blobs import store
from evalweb.blobs.folder import Folder
from evalweb.core import outages
from evalweb.experiments import attempts, hooks, waiting
from evalweb.experiments.models import Announcement, Judgement, Verdict
from evalweb.jobs import registry
from runners.judges.settings import MOCK, JudgeSettings
from tests.support.factories import make_trial
from tests.support.suites import eventually, write_suite

heard = []


def hear(trial, experiment):
    heard.append(trial.pk)


@pytest.fixture(autouse=True)
def quick_retries_and_a_listener(monkeypatch):
    monkeypatch.setattr(outages, "RETRY_EVERY_S", 0)
    monkeypatch.setattr(outages, "_said_at", {})
    monkeypatch.setattr(hooks, "_hooks", [f"{__name__}.hear"])
    heard.clear()


def every_second_call_in_a_job(monkeypatch, owner, name, error, *, takes_effect=False):
    real, handle, job, failed = getattr(owner, name), registry.handle, threading.local(), []

    def marked(claim):
        job.turns = itertools.cycle([True, False])
        handle(claim)
        del job.turns

    def failing(*arguments):
        if not (hasattr(job, "turns") and next(job.turns)):
            return real(*arguments)
        if takes_effect:
            real(*arguments)
        failed.append(name)
        raise error()

    monkeypatch.setattr(registry, "handle", marked)
    monkeypatch.setattr(owner, name, failing)
    return failed


def connection_lost():
    return OperationalError("server closed the connection unexpectedly")


def no_space():
    return OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("where", "takes_effect"),
    [
        ((BaseDatabaseWrapper, "_commit", connection_lost), False),
        ((BaseDatabaseWrapper, "_commit", connection_lost), True),
        ((Folder, "write", no_space), False),
    ],
    ids=["a commit fails", "a commit's answer is lost", "a blob is refused"],
)
def test_every_write_fails_once_and_all_is_stored_once(
    run, claude, tmp_path, monkeypatch, where, takes_effect
):
    long = f"{os.urandom(8).hex()} " * 3000
    claude.does(f"start == 1 and sys.exit(1); fix(); call('cat', {long!r}); finish()")
    failed = every_second_call_in_a_job(monkeypatch, *where, takes_effect=takes_effect)

    experiment = run(write_suite(tmp_path, rubric=["It adds."]), judge=JudgeSettings(provider=MOCK))

    trial = experiment.trials.get()
    assert failed
    assert (trial.outcome, trial.retried, trial.cost_usd) == ("pass", ["cli.exit.1"], 0.25)
    assert len(claude.pids) == trial.attempt_count == trial.attempts.count() == 2
    assert (Verdict.objects.count(), Judgement.objects.count()) == (1, 1)
    events = list(trial.trace.events.order_by("seq"))
    assert [event.seq for event in events] == list(range(1, trial.trace.last_seq + 1))
    assert [event.kind for event in events].count("ended") == 1
    assert [event.whole().output for event in events if event.blob] == [long]
    start, edited = trial.attempts.last().snapshots.all()
    assert (store.read(start.patch), b"a + b" in store.read(edited.patch)) == (b"", True)
    eventually(lambda: heard or (Announcement.objects.update(lease_until=0) and hooks.announce_forgotten()))
    assert heard == [trial.pk]


def test_a_read_that_fails_during_grading_costs_a_grading_and_no_agent(
    run, claude, tmp_path, monkeypatch, caplog
):
    def away(*arguments, **options):
        raise connection_lost()

    monkeypatch.setattr(attempts, "grade", away)

    trial = run(write_suite(tmp_path)).trials.get()

    assert (trial.outcome, len(claude.pids), Verdict.objects.count()) == ("pass", 1, 1)
    assert "The database cannot be used" in trial.attempts.get().message
    assert "Traceback" not in caplog.text


def test_a_full_disk_fails_no_trial_and_starts_none(run, claude, tmp_path, monkeypatch, caplog):
    full, statvfs = claude.notes / "full", os.statvfs
    no_room = SimpleNamespace(f_blocks=9, f_bavail=0, f_bfree=0, f_frsize=4096)
    monkeypatch.setattr(os, "statvfs", lambda path: no_room if full.exists() else statvfs(path))
    claude.does("(notes / 'full').touch() if start == 1 else fix(); finish()")

    experiment = run(write_suite(tmp_path), wait=False)
    eventually(lambda: experiment.trials.filter(status="queued", attempt_count=1).exists())
    full.unlink()
    waiting.wait([experiment])

    trial = experiment.trials.get()
    assert (trial.outcome, trial.retried, len(claude.pids)) == ("pass", ["worker.lost"], 2)
    assert trial.attempts.first().message.endswith("is full.")
    assert "is full" in caplog.text


def test_the_follower_outlasts_the_database(run, claude, tmp_path):
    experiment, failures = run(write_suite(tmp_path), wait=False), [connection_lost() for _ in range(3)]

    def show_progress():
        if failures:
            raise failures.pop()

    waiting.wait([experiment], show_progress)

    assert (experiment.status, failures) == ("finished", [])


def test_hooks_that_a_crash_cut_off_are_called_by_the_next_sweep(transactional_db, monkeypatch):
    trial = make_trial()
    with monkeypatch.context() as dying, transaction.atomic():
        dying.setattr(transaction, "on_commit", lambda function: None)
        hooks.trial_finished(trial, trial.experiment)
    registry.sweep()
    assert heard == []

    Announcement.objects.update(lease_until=0)
    registry.sweep()
    registry.sweep()

    assert heard == [trial.pk]
