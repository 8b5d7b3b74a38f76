import os
import threading
import time
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from evalweb.blobs import holding, references, store
from evalweb.core import occupancy
from evalweb.experiments.models import Attempt, Snapshot
from evalweb.pushing.holdings import missing_blobs
from evalweb.pushing.models import Arrival, Upload
from evalweb.traces import purging
from evalweb.traces.models import Event, Trace
from evalweb.upkeep import pruning
from evalweb.upkeep.models import Released
from runners.events import Message
from tests.support.factories import make_trace
from tests.support.suites import FIX_THEN_BREAK, eventually, write_suite
from tests.upkeep import kept

HIDDEN_BUTTONS = ("hidden>Verify the steps", "hidden>Rerun from this step")


@pytest.mark.slow
def test_pruning_frees_bodies_and_snapshots_says_so_and_keeps_the_rest(filled):
    database, record = filled.home / "evalweb.sqlite3", kept.record_of(kept.FIRST)
    before, size = kept.rows_of(database), size_of(filled.home)
    assert "--yes" in filled("prune", "--older-than", "0d", status=2).stderr
    dry = filled.json("prune", "--older-than", "0d", "--dry-run")
    assert kept.rows_of(database) == before

    done = filled.json("prune", "--older-than", "0d", "-y")

    assert done["freed"]["blob_bytes"] == dry["blob_bytes"] > 0
    assert size - size_of(filled.home) == done["freed"]["blob_bytes"] + done["freed"]["database_bytes"]
    assert done["freed"]["database_bytes"] > 0
    changed = {table for table, rows in kept.rows_of(database).items() if rows != before[table]}
    assert changed == {"traces_trace", "traces_event", "experiments_snapshot"}
    shown, _ = kept.show(filled, record)
    answers = {address: str(answer) for address, answer in (shown["api"] | shown["pages"]).items()}
    needing = [each for each in answers if "/steps/" in each or "/requests/" in each or "/snapshots" in each]
    assert len(needing) == 5
    for address, answer in answers.items():
        assert "pruned on" in answer if address in needing else not answer.startswith("status "), address
    assert all(
        "/snapshots" in each or "/steps/" in each for each in kept.differences(record["api"], shown["api"])
    )
    [timeline] = [each for each in record["api"] if each.endswith("/snapshots")]
    verdicts = [
        [each["verdict"] for each in api[timeline]["snapshots"]] for api in (record["api"], shown["api"])
    ]
    assert verdicts[0] == verdicts[1]
    assert all(each in answers[timeline.partition("attempts")[0]] for each in HIDDEN_BUTTONS)
    [experiment] = {each["experiment_id"] for each in before["verifiers_inspection"]} - {None}
    regraded = filled.json("regrade", experiment, "--sandbox", "local", "-y")
    assert (regraded["regraded"], regraded["errors"]) == (4, 0)
    assert filled.json("audit", "add", "--experiment", experiment, "--sandbox", "local", "-y")["passes"] > 0


def size_of(home):
    return sum(each.stat().st_size for each in [*home.glob("blobs/*/*"), home / "evalweb.sqlite3"])


def test_a_blob_is_spared_while_a_row_running_work_or_a_backup_may_need_it(
    run, tmp_path, monkeypatch, admin_client
):
    script = FIX_THEN_BREAK.replace("a * b", f"a * {time.time_ns()}")
    run(write_suite(tmp_path, files={"solution/script.toml": script}), agent="mock", allow_shell=True)
    attempt = Attempt.objects.get()
    named = set(references.blobs_in(Snapshot.objects.all()))
    again, old = Snapshot.objects.get(number=2).step_diff, Snapshot.objects.get(number=2).contents
    for file in (store._place().root / each[:2] / f"{each[2:]}.zst" for each in (again, old)):
        os.utime(file, (0, 0))
    # A trial in another process has made the same change, and not stored its row yet.
    store.put(store.read(again))
    monkeypatch.setattr(occupancy, "is_alone", lambda: False)
    assert pruning.plan(timedelta(days=1)).attempts == 0
    freed = []

    def prune():
        freed.append(pruning.prune(pruning.plan(timedelta(0))))
        connection.close()

    with holding.kept():
        (thread := threading.Thread(target=prune)).start()
        eventually(Released.objects.exists)
        thread.join(0.3)
        assert all(map(store.exists, named))
    thread.join()

    assert (store.exists(again), store.exists(old)) == (True, False)
    assert freed[0].waiting_blobs == Released.objects.count() > 0
    monkeypatch.setattr(occupancy, "is_alone", lambda: True)
    pruning.prune(pruning.plan(timedelta(days=1)))
    assert not (store.exists(again) or Released.objects.exists())
    assert attempt.patch in named
    assert all(map(store.exists, references.blobs_in_use()))
    assert "were pruned on" in admin_client.get(f"/traces/{attempt.trace_id}/model-call/?step=2").text


@pytest.mark.django_db(transaction=True)
def test_what_a_push_left_goes_once_nobody_has_repeated_it_for_days(admin_user):
    blobs = [store.put(os.urandom(32)) for _ in range(4)]
    loose, of_arrival, of_landed, recent = blobs
    Upload.objects.bulk_create(Upload(user=admin_user, digest=each) for each in blobs)
    for each in (loose, of_arrival, of_landed):
        os.utime(store._place().root / each[:2] / f"{each[2:]}.zst", (0, 0))
    arriving, landed = (make_trace([Message(role="user", text="Hi")]) for _ in range(2))
    Event.objects.filter(trace=arriving).update(blob=of_arrival)
    Event.objects.filter(trace=landed).update(blob=of_landed)
    Arrival.objects.create(trace=arriving, user=admin_user, events=2)
    Arrival.objects.update(at=timezone.now() - timedelta(days=3))

    assert pruning.prune(pruning.plan(timedelta(days=30))).blob_bytes > 0

    assert list(filter(store.exists, blobs)) == [of_landed, recent]
    assert missing_blobs(admin_user, blobs) == sorted([loose, of_arrival])
    assert (Trace.objects.get(), Upload.objects.count()) == (landed, 2)


def test_a_purged_trace_offers_no_rerun_and_no_verifying(run, tmp_path, admin_client):
    trial = run(write_suite(tmp_path), agent="mock", allow_shell=True).trials.get()
    page = f"/traces/{trial.trace_id}/"
    assert not any(each in admin_client.get(page).text for each in HIDDEN_BUTTONS)

    purging.purge(trial.trace)

    assert all(each in admin_client.get(page).text for each in HIDDEN_BUTTONS)
    refused = admin_client.post(f"/api/v1/trials/{trial.pk}/attempts/1/snapshots/verify")
    assert "purged" in refused.json()["detail"]
    assert "purged" in admin_client.get(f"{page}steps/0/rerun/").text
