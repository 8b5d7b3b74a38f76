"""Schemathesis sends every operation what its schema allows and forbids, with real ids and poison mixed in.

EVALWEB_TEST_EXAMPLES=200 makes it a long run.
"""

import json
import os
import random
import re
import shutil
import traceback
from collections import defaultdict
from urllib.parse import quote, urlencode

import pytest
import schemathesis
from django.apps import apps
from django.db import transaction
from django.test import Client
from django.test.client import BOUNDARY, MULTIPART_CONTENT
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode

from evalweb.accounts.tokens import create_token
from evalweb.authoring.sessions import refresh
from evalweb.blobs import store
from evalweb.jobs import threads
from evalweb.skills.models import SkillRun
from evalweb.verifiers.models import Witness
from runners import limits
from tests.limits.damage import places
from tests.support.agent_homes import claude_session, home
from tests.support.factories import make_experiment, make_user
from tests.support.stand_in import CAPTURES
from tests.support.suites import FIX_THEN_BREAK, commit_all, write_suite

__all__ = ["home"]

EXAMPLES = int(os.environ.get("EVALWEB_TEST_EXAMPLES", 2))
TEXTS = [
    "a\0b",
    "a\ud800",
    "é\U0001f600%_'\"<\\",
    "9" * 30,
    "x" * 5000,
    " ",
    "~nobody-here/x",
    "-1",
    "²",
    "nan",
]
TEXTS += ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "9999-12-31", "9" * 5000]
NUMBERS = [2**31, 2**63, 10**400, -(2**63) - 1, -1, 0, 1e308, float("nan"), float("inf")]
# The first of each, which a quick run gives to every value of a request in turn.
WORST = [TEXTS[0], TEXTS[1], NUMBERS[1]]
MODELS = {
    "experiment": "experiments.Experiment",
    "other": "experiments.Experiment",
    "trial": "experiments.Trial",
    "verdict": "experiments.Verdict",
    "judgement": "experiments.Judgement",
    "task": "catalog.Task",
    "suite": "catalog.Suite",
    "trace": "traces.Trace",
    "inspection": "verifiers.Inspection",
    "observation": "verifiers.Observation",
    "solution": "verifiers.Observation",
    "witness": "verifiers.Witness",
    "session": "authoring.Session",
    "token": "accounts.Token",
    "invitation": "accounts.Invitation",
}

# What these need to get past their first check, and chance would not find.
SOUND = {
    "POST /api/v1/runs": {"agent": ["mock"], "sandbox": "local", "allow_shell": True},
    "POST /api/v1/runs/plan": {"agent": ["mock"], "sandbox": "local", "allow_shell": True},
    "POST /api/v1/tasks/{task_id}/crosscheck": {"judge": "mock"},
    "POST /api/v1/tasks/{task_id}/edits": {"instruction": "Fix it well."},
    "PATCH /api/v1/triage/items": {"state": "quarantined", "reason": "Flaky."},
    "PATCH /api/v1/triage/items/{task_id}": {"state": "quarantined", "reason": "Flaky."},
    "POST /api/v1/trials/{trial_id}/reviews": {"scores": {"scope": 3}, "disposition": "accept"},
}


@pytest.fixture
def client(transactional_db, home):
    return Client(headers={"Authorization": f"Bearer {create_token(name='fuzzing')}"})


@pytest.fixture
def real(client, run, tmp_path, home, monkeypatch):
    """Fills the database by real work, and gives values that exist by the name of their field."""
    files = {"solution/script.toml": FIX_THEN_BREAK}
    suite = write_suite(tmp_path / "shop", files=files, review=["scope"])
    commit = commit_all(tmp_path / "shop")
    experiment = run(suite, agent=["mock"], sandbox="local", allow_shell=True)
    trial = experiment.trials.get()
    claude_session(home, "one", "Fix it.", ("pytest", "1 failed", True), cwd=tmp_path / "shop", commit=commit)
    refresh()
    make_user("member")
    for path, body in [
        ("invitations", {}),
        (f"tasks/{trial.task_id}/validate", {"sandbox": "local", "k": 1}),
        (f"tasks/{trial.task_id}/crosscheck", {"judge": "mock"}),
        (f"traces/{trial.trace_id}/comments", {"step": 1, "text": "@member look"}),
    ]:
        answer = client.post(f"/api/v1/{path}", body, "application/json")
        assert answer.status_code < 300, answer.text
    threads.wait_for_pools(120)
    same = {"suite": experiment.suite, "matrix": (matrix := "mtx_" + "0" * 20)}
    make_experiment({"add": "PFE"}, **same)
    make_experiment({"add": "PC"}, status="cancelled", **same)
    skill = {"kind": "help", "skill": "member", "version": "0" * 64, "description": "Named like a person."}
    SkillRun.objects.create(experiment=make_experiment({"add": "R."}, **same), baseline=experiment, **skill)
    Witness.objects.create(task=trial.task, name="negative", digest="0" * 64, command="true")

    # From here on nothing is worked on or deleted for good, and no agent or sandbox can be found.
    monkeypatch.setattr(threads.Pool, "__init__", lambda *_, **__: None)
    monkeypatch.setattr(store, "remove", lambda digest: None)
    (programs := tmp_path / "bin").mkdir()
    for name in ("git", "cp", "sh"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.setattr(limits, "REQUESTS_PER_MINUTE", 10**9)

    ids = {
        name: list(apps.get_model(model).objects.order_by("pk").values_list("pk", flat=True))
        for name, model in MODELS.items()
    }
    harness, version = experiment.harness.digest, trial.version.digest
    return {f"{name}_id": found for name, found in ids.items() if found} | {
        **{name: ids[name] for name in ("experiment", "trial", "task", "suite")},
        **{name: [harness] for name in ("reference", "other", "harness")},
        **{name: [version] for name in ("version", "before", "base")},
        **{name: [1] for name in ("number", "seq", "limit", "trials")},
        "step": list(trial.attempts.get().snapshots.order_by("step").values_list("step", flat=True)),
        "name": ["member"],
        "owner": ["member"],
        "path": ["calc.py"],
        "offset": [0],
        "suites": [[experiment.suite_id]],
        "tasks": [[trial.task_id]],
        "matrix_id": [matrix],
        "parcel": ["0" * 32],
        "text": ["Look."],
        "max_cost_usd": [5],
        "agent": ["mock"],
        "judge": ["mock"],
        "sandbox": ["local"],
    }


def send(client, operation, request):
    def as_bytes(value):
        return str(value).encode(errors="surrogatepass")

    path = re.sub(
        r"{(\w+)}", lambda name: quote(as_bytes(request["path"].get(name[1], 1)), safe=""), operation.path
    )
    query = urlencode({name: as_bytes(value) for name, value in request["query"].items()})
    body, kind = request["body"], "application/json"
    if any(each.media_type == "multipart/form-data" for each in operation.body):
        kind, name = (
            MULTIPART_CONTENT,
            as_bytes(
                body["files"][0]
                if isinstance(body, dict) and isinstance(body.get("files"), list) and body["files"]
                else body
            ),
        )
        heading = b'Content-Disposition: form-data; name="files"; filename="%s"' % name
        content = (CAPTURES / "codex/plain.stdout.jsonl").read_bytes()
        data = b"--%s\r\n%s\r\n\r\n%s\r\n--%s--\r\n" % (
            BOUNDARY.encode(),
            heading,
            content,
            BOUNDARY.encode(),
        )
    else:
        data = "" if body is None else json.dumps(body)
    with transaction.atomic():
        try:
            response = client.generic(operation.method, f"{path}?{query}", data, kind)
            list(response)
            return response.status_code
        finally:
            transaction.set_rollback(True)


def generated(operation):
    """Requests as Schemathesis makes them: the least one first, and the last ones against the schema."""
    cases = []
    for mode in (GenerationMode.POSITIVE, GenerationMode.NEGATIVE):

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy(generation_mode=mode))
        def collect(case):
            cases.append(case)

        try:
            collect()
        except BaseException as error:
            # Nothing can be wrong with a request that takes only free text, or nothing.
            if mode is GenerationMode.POSITIVE or type(error).__name__ not in ("SkipTest", "Unsatisfiable"):
                raise
    for case in cases:
        body = case.body if isinstance(case.body, dict | list | str | int | float) else None
        parts = {"path": case.path_parameters or {}, "query": case.query or {}, "body": body}
        yield json.loads(json.dumps(parts, default=str))


def made_real(request, real, chance, share):
    request = json.loads(json.dumps(request))
    for holder, key in list(places(request)):
        if holder is not request and key in real and chance.random() < share:
            holder[key] = json.loads(json.dumps(chance.choice(real[key])))
    return request


def poisoned(request, operation, schemas):
    """The request with one value at a time replaced, optional ones included."""

    def shapes(schema):
        schema = schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
        return (
            [shape for each in schema["anyOf"] for shape in shapes(each)] if "anyOf" in schema else [schema]
        )

    def values(schema):
        for shape in shapes(schema):
            if shape.get("type") == "array":
                yield from ([value] for value in values(shape.get("items", {})))
            elif shape.get("type") == "object":
                for name, inner in shape.get("properties", {}).items():
                    yield from ({name: value} for value in values(inner))
                if isinstance(inner := shape.get("additionalProperties"), dict):
                    yield from ({text: text} for text in values({"type": "string"}))
                    yield from ({"a": value} for value in values(inner))
            elif shape.get("type") in ("integer", "number"):
                yield from NUMBERS if EXAMPLES > 2 else WORST[2:]
            elif shape.get("type") == "string" and "enum" not in shape:
                yield from TEXTS if EXAMPLES > 2 else WORST[:2]

    declared = operation.definition.raw
    for each in declared.get("parameters", []):
        if each["in"] in request and (EXAMPLES > 2 or each["name"] not in ("limit", "offset")):
            for value in values(each["schema"]):
                yield request | {each["in"]: request[each["in"]] | {each["name"]: value}}
    for content in declared.get("requestBody", {}).get("content", {}).values():
        for value in values(content["schema"]):
            yield request | {"body": (request["body"] or {}) | value if isinstance(value, dict) else value}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")
@pytest.mark.timeout(300 * EXAMPLES)
def test_no_request_ends_in_a_500(client, real):
    document = client.get("/api/v1/openapi.json").json()
    crashes, statuses, chance = {}, defaultdict(set), random.Random(1)

    def try_out(operation, request):
        try:
            statuses[operation.label].add(status := send(client, operation, request))
        except Exception as error:
            ours = [
                each
                for each in traceback.extract_tb(error.__traceback__)
                if "site-packages" not in each.filename
            ]
            status, cause = 500, f"{error!r:.150} at {ours[-1].filename}:{ours[-1].lineno}"
        else:
            cause = f"status {status}"
        if status >= 500:
            crashes.setdefault(
                (operation.label, cause[-60:]), f"{operation.label}: {cause} for {request!a:.400}"
            )
        return status

    for found in schemathesis.openapi.from_dict(document).get_all_operations():
        operation = found.ok()
        requests = list(generated(operation))
        for request in requests:
            try_out(operation, made_real(request, real, chance, 0.8))
        # Poison goes into a request that is otherwise accepted, if there is one.
        for _ in range(12):
            sound = made_real(requests[0], real, chance, 1)
            if operation.label in SOUND:
                sound["body"] = (sound["body"] or {}) | SOUND[operation.label]
            if try_out(operation, sound) < 300:
                break
        for request in poisoned(sound, operation, document["components"]["schemas"]):
            try_out(operation, request)

    assert not crashes, "\n".join(crashes.values())
    assert len(statuses) == sum(map(len, document["paths"].values()))
    assert sum(min(seen) < 300 for seen in statuses.values()) > 0.75 * len(statuses)
