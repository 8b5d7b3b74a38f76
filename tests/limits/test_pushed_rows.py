"""A push with damaged rows is refused clearly, or lands as something that every page can show."""

import io
import json
import os
import re

import pytest
import zstandard
from django.db import transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from evalweb.accounts.tokens import owner
from evalweb.experiments.models import Experiment
from evalweb.pushing import arrivals, landing, packing
from evalweb.pushing.models import Upload
from evalweb.pushing.parcels import Reader, Writer
from evalweb.traces.models import Event, Trace
from runners import limits
from runners.failures import InputError
from tests.limits.damage import damaged
from tests.support.factories import signed_in_client
from tests.support.suites import write_suite

EXAMPLES = int(os.environ.get("EVALWEB_TEST_EXAMPLES", 15))
REPORTING = """echo '<testsuite><testcase name="a"><failure/></testcase></testsuite>' > r.xml; false"""


def as_someone_elses(write):
    """The parcel's lines, with ids and a project that are new here."""
    with Writer() as parcel:
        write(parcel)
        lines = "".join(f"{json.dumps(line)}\n" for line in Reader(parcel.sealed()).lines())
    return (
        re.sub(r'"([a-z]{3})_[0-9a-z]([0-9a-z]{19})"', r'"\1_z\2"', lines)
        .replace('"ours"', '"theirs"')
        .encode()
    )


def write_traces(parcel):
    for record in (*packing.records(Trace.objects.all()), *packing.records(Event.objects.order_by("seq"))):
        parcel.line(record)


def parcel_of(lines):
    return Reader(io.BytesIO(zstandard.compress(lines + b'"end"\n')))


def pages_of(experiment):
    trial = experiment.trials.get()
    ours = [
        experiment.get_absolute_url(),
        f"/trials/{trial.pk}/",
        trial.task.get_absolute_url(),
        "/experiments/",
        "/triage/",
    ]
    attempt = f"trials/{trial.pk}/attempts/1"
    api = [f"experiments/{experiment.pk}", f"trials/{trial.pk}", f"traces/{trial.trace_id}/events"]
    api += [
        attempt,
        f"{attempt}/verdicts",
        f"{attempt}/snapshots",
        f"experiments/{experiment.pk}/report?format=junit",
    ]
    return [*ours, *(f"/api/v1/{path}" for path in api)]


@pytest.mark.slow
@pytest.mark.timeout(240 + EXAMPLES)
def test_damaged_rows_are_refused_or_can_be_shown(run, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "REQUESTS_PER_MINUTE", 10**9)
    suite = write_suite(tmp_path, toml='project = "ours"', verifier=REPORTING, junit="r.xml")
    ours = run(suite, agent=["mock"], allow_shell=True)
    sound = [
        as_someone_elses(write_traces),
        as_someone_elses(lambda parcel: packing.pack_experiment(ours, parcel)),
    ]
    digests = set(re.findall("[0-9a-f]{64}", b"".join(sound).decode()))
    Upload.objects.bulk_create(Upload(user=owner(), digest=digest) for digest in digests)
    client = signed_in_client()

    @transaction.atomic
    def push(traces, rows):
        try:
            arrivals.take_traces(owner(), parcel_of(traces))
            landing.land(owner(), parcel_of(rows), "0" * 64)
        except InputError:
            statuses = set()
        else:
            theirs = Experiment.objects.exclude(pk=ours.pk).get()
            statuses = {
                client.get(path, follow=True).status_code
                for path in (pages_of(theirs) if theirs.trials.exists() else [])
            }
        transaction.set_rollback(True)
        return statuses

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.randoms(use_true_random=True))
    def push_damaged(chance):
        parcels, which = list(sound), chance.choice([0, 1, 1, 1])
        parcels[which] = damaged(sound[which], chance)
        assert push(*parcels) <= {200, 400, 404}

    assert push(*sound) == {200}
    push_damaged()
