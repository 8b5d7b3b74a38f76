"""Audits and regrades of patches as a run would have stored them. Every witness and verifier really runs."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from evalweb.blobs import store
from evalweb.catalog.importing import import_folders
from evalweb.cli import app
from evalweb.experiments.models import Attempt, Experiment, Judgement, Trial, Verdict
from evalweb.jobs.models import Batch
from evalweb.verifiers import inspections
from evalweb.verifiers.audit_results import broke_down
from evalweb.verifiers.auditing import start_audit
from evalweb.verifiers.models import Inspection
from evalweb.verifiers.promoting import promote
from evalweb.verifiers.regrading import start_regrade
from evalweb.verifiers.witnesses import NewWitness, store_witness
from runners.failures import InputError
from runners.judges.settings import JudgeSettings
from tests.support.factories import make_experiment, make_trial, signed_in_client
from tests.support.suites import CHECK, write_files, write_suite

pytestmark = [pytest.mark.trials, pytest.mark.django_db(transaction=True)]

RIGHT, WRONG = "a + b", "abs(a) + b"
NEGATIVE = CHECK.replace("add(2, 3) == 5", "add(-2, 3) == 1, 'negatives'")


def patch_to(body, path="calc.py"):
    return (
        f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n"
        f"@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return {body}\n"
    ).encode()


def witness(code, path="tests/witness.py", **given):
    return NewWitness({path: code.encode()}, **{"command": f"python3 -IS {path}"} | given)


def stored_run(suite, bodies, path="calc.py"):
    """Each task gets a passing trial for each body of `add`."""
    tasks = [each.task for each in import_folders([suite])]
    experiment = make_experiment(suite=tasks[0].suite)
    for task in tasks:
        for number, body in enumerate(bodies, 1):
            trial = make_trial(experiment, task, number=number)
            trial.attempts.update(patch=store.put(patch_to(body, path)), answered=True)
    return experiment, tasks[0]


def ended(inspection):
    inspections.wait([inspection])
    assert inspection.finished, inspection.message
    return inspection


def standings(audit):
    return {each["name"]: each["standing"] for each in audit.summary["witnesses"]}


def test_what_a_witness_did_not_do_is_not_put_down_to_it(tmp_path):
    flag = tmp_path / "offline"
    files = {"solution/reference.patch": patch_to(RIGHT)}
    both = "for each in tests/*.py; do python3 -IS $each || exit; done"
    outage = f"! (test -e {flag} && grep -q 'b + a' calc.py)"
    suite = write_suite(tmp_path, files=files, verifier=both, verify_setup=outage)
    experiment, task = stored_run(suite, [RIGHT, WRONG, "b + a"])
    write_files(suite, {"tasks/add/tests/added_since.py": NEGATIVE})
    flag.touch()

    audit = ended(start_audit(task, experiment, witness(CHECK, command="")))

    [result] = audit.summary["witnesses"]
    assert (audit.summary["refuted"], list(result["trials"].values())) == (0, ["pass", "error", "error"])
    assert "could not run on 1 more. Today's verifier fails 1 even without it" in result["message"]
    assert broke_down(audit)


@pytest.mark.parametrize(
    ("printed", "status"),
    [
        ("==== 1 skipped in 0.01s ====", 0),
        ("\033[33m2 deselected, 1 warning in 0.01s\033[0m", 5),
        ("Ran 2 tests in 0.001s\n\nOK (skipped=2)", 0),
        ("E       fixture 'client' not found\n1 error in 0.01s", 1),
        ("E   ImportError: cannot import name 'plus' from 'calc'", 2),
    ],
    ids=["skipped", "deselected", "unittest", "fixture", "import"],
)
def test_a_witness_that_tests_nothing_cannot_run(tmp_path, printed, status):
    experiment, task = stored_run(write_suite(tmp_path), [RIGHT])
    new = NewWitness({"said.txt": printed.encode()}, f"cat said.txt; exit {status}")

    audit = ended(start_audit(task, experiment, new, count_ambiguous=True))

    assert (standings(audit), audit.summary["refuted"], broke_down(audit)) == (
        {"said": "cannot_run"},
        0,
        False,
    )


def test_only_a_sound_witness_refutes_and_only_a_replayable_pass(tmp_path):
    suite = write_suite(tmp_path, files={"solution/reference.patch": patch_to(RIGHT)})
    experiment, task = stored_run(suite, [RIGHT, WRONG, WRONG])
    Attempt.objects.filter(trial__number=3).update(replayable=False)
    make_trial(experiment, task, number=4, state="fail")
    for new in [
        NewWitness(
            {"negative.py": NEGATIVE.replace("\n", "\r\n").encode("utf-16")}, "python3 -IS negative.py"
        ),
        witness(CHECK.replace("== 5", "== 6"), "strict.py"),
        witness("def (", "typo.py"),
        witness(NEGATIVE, "missing.py", command="no-such-runner missing.py"),
        witness(NEGATIVE, "ignored.py", command=""),
    ]:
        store_witness(task, new)

    audit = ended(start_audit(task, experiment))

    assert standings(audit) == {
        "negative": "refutes",
        "strict": "fails_reference",
        "typo": "cannot_run",
        "missing": "cannot_run",
        "ignored": "cannot_run",
    }
    figures = ["passes", "refuted", "ambiguous", "not_replayed", "rate_before", "rate_after"]
    assert [audit.summary[name] for name in figures] == [3, 1, False, 1, 0.75, 0.5]
    assert [each["refuted"] for each in audit.summary["trials"]] == [False, True, False]
    page = signed_in_client().get(audit.get_absolute_url()).text
    assert all(said in page for said in ("fails the reference", "does not pick up", "not replayable"))
    assert promote(audit).names == ["negative"]
    with pytest.raises(InputError, match="Nothing was promoted"):
        promote(audit)
    assert Trial.objects.filter(outcome="pass").count() == 3

    client, typo = signed_in_client(), task.witnesses.get(name="typo")
    assert "1 of 3 refuted" in client.get(f"/experiments/{experiment.pk}/audit/").text
    client.post(f"/witnesses/{typo.pk}/remove/")
    typed = {"experiment": experiment.pk, "path": "../up.py", "content": "assert <kept>"}
    refused = client.post(f"/tasks/{task.pk}/audit/start/", typed)
    assert refused.status_code == 400
    assert ("Give a relative one" in refused.text, "assert &lt;kept&gt;" in refused.text) == (True, True)
    assert ("Remove strict" in refused.text, "Remove typo" in refused.text) == (True, False)


def test_an_ambiguous_witness_counts_only_when_asked_and_a_server_offers_the_patch(tmp_path):
    _, task = stored_run(write_suite(tmp_path), [WRONG])
    shutil.rmtree(tmp_path / "evals")
    client = signed_in_client()

    def post(path, body=None):
        return client.post(f"/api/v1/{path}", body or {}, content_type="application/json")

    def audit(**body):
        started = post(f"tasks/{task.pk}/audits", {"experiment": "latest"} | body)
        assert started.status_code == 202, started.text
        return ended(Inspection.objects.get(pk=started.json()["id"]))

    held_back = audit(witness={"files": {"w.py": NEGATIVE}, "command": "python3 -IS w.py"})
    assert (held_back.summary["refuted"], held_back.summary["ambiguous"]) == (0, True)
    assert post(f"inspections/{held_back.pk}/promote").status_code == 400
    [stored] = client.get(f"/api/v1/tasks/{task.pk}/witnesses").json()["items"]
    assert (stored["files"], stored["promoted"]) == ({"w.py": NEGATIVE}, False)

    counted = audit(count_ambiguous=True)
    assert (counted.summary["refuted"], counted.summary["ambiguous"]) == (1, True)
    promoted = post(f"inspections/{counted.pk}/promote").json()
    assert not promoted["written"]
    assert "+++ b/evals/calc/tasks/add/tests/witnesses/w/w.py" in client.get(promoted["patch_url"]).text
    assert promoted["patch_url"] in client.get(counted.get_absolute_url()).text
    assert client.delete(f"/api/v1/witnesses/{stored['id']}").status_code == 400

    regrade = ended(Inspection.objects.get(pk=post("experiments/latest/regrades").json()["id"]))
    assert (regrade.summary["pass_at_1_before"], regrade.summary["pass_at_1_after"]) == (1, 0)


def test_a_promoted_witness_grades_wherever_the_tests_land_and_the_verifier_runs(tmp_path):
    report = "<testsuite><testcase name='adds'/></testsuite>"
    suite = write_suite(
        tmp_path,
        files={"repo/calc.py": None, "repo/app/calc.py": "def add(a, b):\n    return a - b\n"},
        cwd="app",
        tests_at="app/spec",
        junit="out.xml",
        verifier=f'test "$(ls spec)" = check.py && python3 -IS spec/check.py && echo "{report}" > out.xml',
    )
    experiment, task = stored_run(suite, [RIGHT, WRONG], "app/calc.py")
    script = "#!/usr/bin/env python3\n" + NEGATIVE.replace("'.'", "'app'")
    new = witness(script, "qa/negative", command="qa/negative", requirement="Negatives add up.")

    edit = promote(ended(start_audit(task, experiment, new))).edit
    regrade = ended(start_regrade(experiment))

    [read] = import_folders([suite])
    assert (read.change, read.task.current, read.task.status) == ("unchanged", edit.version, "draft")
    right, wrong = regrade.observations.all()
    assert (right.state, wrong.state) == ("pass", "fail")
    assert wrong.result["message"] == "The witness negative failed. Negatives add up."
    assert [(test["name"], test["status"]) for test in wrong.result["tests"]] == [
        ("adds", "passed"),
        ("witness negative", "failed"),
    ]

    # A teammate's data folder knows the witness only from task.json.
    task.witnesses.update(removed=True)
    assert standings(ended(start_audit(task, experiment))) == {"negative": "refutes"}


def test_a_regrade_reads_the_folders_refuses_another_problem_and_overwrites_nothing(tmp_path):
    suite = write_suite(tmp_path, tasks=["add", "reworded", "moved"])
    experiment, _ = stored_run(suite, [RIGHT, WRONG, RIGHT])
    Attempt.objects.filter(trial__number=3).update(answered=False)
    Trial.objects.filter(number=3).update(outcome="fail", code="cli.timeout")
    changes = {"add/tests/check.py": NEGATIVE, "reworded/instruction.md": "Else.", "moved/repo/new.py": ""}
    write_files(suite / "tasks", changes)
    before = list(Trial.objects.order_by("pk").values())

    regrade = ended(start_regrade(experiment))

    add, moved, reworded = regrade.summary["tasks"]
    assert (add["before"]["passed"], add["after"]["passed"], add["after"]["graded"]) == (2, 1, 3)
    assert ("start tree changed" in moved["refused"], "instruction changed" in reworded["refused"]) == (1, 1)
    assert [regrade.summary[name] for name in ("regraded", "changed", "kept")] == [2, 1, 7]
    assert regrade.summary["pass_at_1_after"] == pytest.approx(5 / 9)
    assert (list(Trial.objects.order_by("pk").values()), Verdict.objects.count()) == (before, 0)
    client, changed = signed_in_client(), regrade.observations.get(label="add #2")
    page = client.get(f"{regrade.get_absolute_url()}?output={changed.pk}").text
    assert ("AssertionError: negatives" in page, "add #2" in page, "add #1" in page) == (True, True, False)
    assert "instruction changed" in client.get(f"/experiments/{experiment.pk}/regrade/").text

    write_files(suite / "tasks", {"add/task.json": json.dumps({"verifier": "true", "setup": "true"})})
    with pytest.raises(InputError, match="add: Its `setup` changed"):
        start_regrade(experiment)


def test_a_regrade_asks_the_judge_about_a_rubric_once_the_verifier_has_passed(tmp_path):
    experiment, _ = stored_run(write_suite(tmp_path, rubric=["Keeps the sign."]), [RIGHT, WRONG, "0"])
    unmet = {"criteria": [{"number": 1, "reason": "It drops the sign.", "met": False}]}
    judge = JudgeSettings(provider="mock", rules=[{"has": "abs(", "answer": unmet}])

    regrade = ended(start_regrade(experiment, judge=judge))

    assert [each.result["code"] for each in regrade.observations.all()] == [
        "",
        "rubric.unmet",
        "verifier.failed",
    ]
    assert list(Judgement.objects.values_list("purpose", flat=True)) == ["regrade"] * 2


@pytest.mark.parametrize("words", ["regrade", "audit add --witness-cmd true --experiment"])
def test_a_run_whose_process_died_is_not_taken_for_running(tmp_path, words):
    experiment, task = stored_run(write_suite(tmp_path), [RIGHT])
    make_trial(experiment, task, number=2, state="queued")
    Experiment.objects.update(status="running", finished_at=None)
    Batch.objects.update(owner="gone 1 1", lease_until=0)

    done = CliRunner().invoke(app, [*words.split(), experiment.pk])

    assert done.exit_code == 0, done.output


@pytest.mark.slow
def test_the_commands_audit_promote_and_regrade(evalweb):
    script = (
        "[[variants]]\n[[variants.turns]]\ncalls = [{edit = 'calc.py', old = 'a - b', new = 'abs(a) + b'}]"
    )
    write_suite(
        evalweb.folder, files={"solution/script.toml": f"{script}\n[[variants.turns]]\nsay = 'Done.'"}
    )
    write_files(evalweb.folder, {"qa/one.py": "import runpy; runpy.run_path('two.py')", "other.py": NEGATIVE})
    evalweb("run", "--agent", "mock", "--model", "scripted", "--trials", "1", "--sandbox", "local", "-y")
    files = ["--witness", "qa/one.py", "--witness", "two.py=other.py", "--witness-cmd", "python3 qa/one.py"]

    audit = evalweb.json("audit", "add", "--experiment", "latest", *files, "--count-ambiguous", "--promote")
    regrade = evalweb.json("regrade", "latest")

    assert (audit["passes"], audit["refuted"], audit["ambiguous"]) == (1, 1, True)
    assert (audit["promoted"]["witnesses"], audit["promoted"]["written"]) == (["one"], True)
    assert [(each["before"]["outcome"], each["after"]["outcome"]) for each in regrade["trials"]] == [
        ("pass", "fail")
    ]
