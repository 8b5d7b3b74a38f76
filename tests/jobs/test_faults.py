import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import IntegrityError, OperationalError, connection

from evalweb.core import outages
from evalweb.jobs import clock, queue, registry
from evalweb.jobs.heartbeat import every
from evalweb.jobs.lease_setting import read_lease
from evalweb.jobs.models import Batch
from evalweb.traces.models import Trace
from runners.failures import InputError
from tests.support.factories import signed_in_client
from tests.support.suites import eventually

KEY, PASSWORD = "dummy-value-of-a-key", "dummy/password"


def break_off(*_):
    raise RuntimeError(f"sent {KEY} and {PASSWORD}")


@pytest.fixture
def claim(transactional_db):
    batch = queue.open_batch(Batch(limit=1))
    queue.add(batch.pk, "test", [("1", 0)])
    return queue.claim_next(batch.pk)


@pytest.fixture
def postgresql():
    if connection.vendor != "postgresql":
        pytest.skip("SQLite serves one machine")


def test_no_fault_of_a_job_a_sweep_or_a_beat_logs_a_secret(claim, monkeypatch, caplog):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    monkeypatch.setenv("SOME_URL", "postgresql://me:dummy%2Fpassword@db/evalweb")
    monkeypatch.setitem(registry._handlers, "test", f"{__name__}.break_off")
    monkeypatch.setattr(registry, "_sweepers", [f"{__name__}.break_off"] * 2)

    registry.handle(claim)
    assert caplog.text.count("break_off failed") == 2
    assert "RuntimeError: sent [redacted" in caplog.text
    assert queue.abandoned_jobs(claim.job.batch) == [claim.job]
    with every(0.001, break_off):
        eventually(lambda: "A background check failed" in caplog.text)

    assert KEY not in caplog.text
    assert PASSWORD not in caplog.text


def test_only_what_can_pass_is_waited_for(tmp_path):
    def outage_of(*statements):
        small = sqlite3.connect(tmp_path / "small")
        with pytest.raises(sqlite3.Error) as raised:
            list(map(small.execute, statements))
        small.close()
        error = OperationalError(*raised.value.args)
        error.__cause__ = raised.value
        return outages.outage_in(error)

    assert "database or disk is full" in outage_of("PRAGMA max_page_count = 1", "CREATE TABLE wide (id)")
    assert not outage_of("SELECT * FROM absent")
    assert not any(map(outages.outage_in, [IntegrityError(), FileNotFoundError(2, "gone"), None]))


def test_a_page_says_that_the_store_is_away(db):
    def away(*arguments, **options):
        raise OperationalError("connection to server at db.internal failed")

    client = signed_in_client(raise_request_exception=False)

    for address in ("/", "/api/v1/experiments"):
        with connection.execute_wrapper(away):
            answer = client.get(address)
        assert (answer.status_code, "The database is away" in answer.text) == (503, True)
        assert "db.internal" not in answer.text


@pytest.mark.parametrize("hours", [-1, 1])
def test_a_machine_whose_clock_is_wrong_takes_no_job_back(postgresql, claim, monkeypatch, hours):
    right = time.time
    monkeypatch.setattr(time, "time", lambda: right() + hours * 3600)

    assert abs(clock.now() - right()) < queue.LEASE_S
    assert queue.abandoned_jobs(claim.job.batch) == []


def test_a_frozen_holder_of_the_lock_loses_it(postgresql, claim, settings):
    def take_the_lock():
        with queue.locked(claim.job.batch_id):
            pass
        connection.close()

    def freeze_once(batch):
        if not frozen:
            frozen.append(pool.submit(take_the_lock).result(60))
        settings.EVALWEB_LEASE_S = 60
        Trace.objects.create()

    settings.EVALWEB_LEASE_S, frozen = 0.05, []
    with ThreadPoolExecutor() as pool, outages.patience():
        claim.write(freeze_once)

    assert Trace.objects.count() == 1


def test_the_lease_setting():
    assert (read_lease(None), read_lease(" 90 ")) == (30, 90)
    for text in ("30s", "0", "-5", "nan", "inf"):
        with pytest.raises(InputError, match="EVALWEB_LEASE_S must be a number of seconds"):
            read_lease(text)
