"""What a push may change on the server, and what it may not."""

import io
import json
import tarfile

import pytest

from evalweb.blobs import store
from evalweb.catalog.models import Harness, Solution
from evalweb.experiments.models import Experiment
from evalweb.pushing import packing, sending
from evalweb.pushing.client import Refused, Server
from evalweb.pushing.documents import Again, Offer, Wanted
from evalweb.pushing.parcels import Writer
from evalweb.traces.models import Trace
from runners.failures import InfrastructureError, InputError
from tests.support.factories import make_trace, make_user
from tests.support.suites import write_files, write_task

pytestmark = pytest.mark.slow


def on_branch(experiment, branch):
    Experiment.objects.filter(pk=experiment.pk).update(branch=branch)
    return experiment


def test_only_the_main_branch_and_the_launch_permission_change_what_the_server_runs(run, suite, team, push):
    def runs():
        """Each task's instruction, solution and tags, and the suite's settings."""
        return team.sql(
            """SELECT t.name, v.instruction, s.settings ->> 'trials',
                (SELECT tree FROM catalog_solution WHERE version_id = v.id ORDER BY id DESC LIMIT 1),
                (SELECT count(*) FROM catalog_tag WHERE task_id = t.id)
            FROM catalog_task t JOIN catalog_taskversion v ON v.id = t.current_id
            JOIN catalog_suite s ON s.id = t.suite_id JOIN catalog_project p ON p.id = s.project_id
            WHERE p.name = %s AND NOT t.removed ORDER BY t.name""",
            suite.project,
        )

    folder = suite(tasks=["add", "same"])
    older = on_branch(run(folder), "main")
    push(run(folder, limit=1), "lead"), push(run(folder), "lead")
    before = runs()
    suite(toml="trials = 7", tasks=[])
    write_task(folder / "tasks/add", {"instruction.md": "Fix add. Changed."}, tags=["new"])
    write_task(folder / "tasks/extra")
    write_files(folder, {"tasks/same/solution/notes.txt": "Only the solution differs."})

    for who, branch, why in [("member", "main", "permission to launch"), ("ci", "topic", "the main branch")]:
        done = push(on_branch(run(folder), branch), who)
        assert runs() == before
        assert len(done.notes) == 3 and all(why in note for note in done.notes)
        assert team.get(f"/experiments/{done.id}")["trials_done"] == 3

    assert push(on_branch(run(folder), "main"), "ci").notes == []
    after = runs()
    assert [(name, asked[-8:], trials, tags) for name, asked, trials, _, tags in after] == [
        ("add", "Changed.", "7", 2),
        ("extra", before[0][1][-8:], "7", 1),
        ("same", before[0][1][-8:], "7", 1),
    ]
    assert after[2][3] != before[1][3]

    write_task(folder / "tasks/add")
    run(folder, limit=1)
    assert "A later run" in push(older, "ci").notes[0]
    assert runs() == after
    with pytest.raises(InputError, match="member role"):
        push(older, "viewer")


def test_a_pull_request_changes_no_suite_that_only_ci_pushes(run, suite, team, push):
    def tasks():
        return team.sql(
            """SELECT t.name, t.current_id FROM catalog_task t JOIN catalog_suite s ON s.id = t.suite_id
            JOIN catalog_project p ON p.id = s.project_id WHERE p.name = %s AND NOT t.removed""",
            suite.project,
        )

    folder = suite()
    push(on_branch(run(folder), "main"), "ci")
    before = tasks()
    write_task(folder / "tasks/add", {"instruction.md": "Not reviewed."})
    write_task(folder / "tasks/extra")

    done = push(on_branch(run(folder), "topic"), "ci")

    assert tasks() == before
    assert len(done.notes) == 2 and all("the main branch" in note for note in done.notes)


def test_addresses_paths_and_private_sessions_stay_behind(run, suite, team, push):
    session = make_trace()
    Trace.objects.filter(pk=session.pk).update(private_to=make_user())
    copy = json.dumps({"trajectory_id": session.pk, "said": "private words"})
    experiment = run(suite(files={"solution/trajectory.json": copy}), keep=True)
    judge = {"provider": "openai", "base_url": "http://127.0.0.1:9", "api_key_env": "OTHER_KEY"}
    Experiment.objects.update(base_url="http://127.0.0.1:9", judge=judge)
    trial = experiment.trials.get()

    push(experiment)

    assert team.sql(
        """SELECT e.base_url, e.judge, s.folder, k.folder, k.origins, a.folder
        FROM experiments_experiment e JOIN catalog_suite s ON s.id = e.suite_id
        JOIN catalog_task k ON k.suite_id = s.id JOIN experiments_trial t ON t.experiment_id = e.id
        JOIN experiments_attempt a ON a.trial_id = t.id WHERE e.id = %s""",
        experiment.pk,
    ) == [("", {"provider": "openai"}, "", "", [], "")]
    exported = team.ask("GET", f"/api/v1/tasks/{trial.task_id}/export").raise_for_status().content
    with tarfile.open(fileobj=io.BytesIO(exported)) as archive:
        assert [name for name in archive.getnames() if "solution/" in name] == ["add/solution/script.toml"]
    assert team.sql("SELECT 1 FROM pushing_upload WHERE digest = %s", Solution.objects.get().tree) == []
    assert team.sql("SELECT 1 FROM traces_trace WHERE id = %s", session.pk) == []

    Trace.objects.filter(pk=trial.trace_id).update(private_to=make_user())
    with pytest.raises(Refused, match="private trace"):
        push(experiment)


def test_wrong_rows_are_refused_and_leave_nothing(run, suite, team, push, monkeypatch):
    theirs = run(suite())
    push(theirs, "lead")
    their_trial, mine = theirs.trials.get(), run(suite(files={"instruction.md": "Mine."}))
    secret = store.put(f"only lead has this: {suite.project}".encode())
    with Server(None) as server:
        sending._Sending(server, theirs)._send_blobs([secret])
    records, counts = packing.records, None
    monkeypatch.setattr(
        sending, "blobs_of_values", lambda *row, real=sending.blobs_of_values: real(*row) - {secret}
    )
    wrong = [
        ("experiments.Experiment", {"status": "queued"}, "still running"),
        ("experiments.Experiment", {"launch": theirs.launch}, "someone else's"),
        ("experiments.Experiment", {"id": theirs.pk}, "only a token of theirs"),
        ("experiments.Experiment", {"base_url": "http://127.0.0.1:9"}, "same version of evalweb"),
        ("experiments.Experiment", {"quarantined": {"add": 1}}, "quarantined holds a value"),
        ("experiments.Experiment", {"k": 2**40}, "k holds a value"),
        ("experiments.Experiment", {"route": "nowhere"}, "cannot be worked out"),
        ("experiments.Trial", {"id": their_trial.pk}, "another row has taken"),
        ("experiments.Trial", {"trace": their_trial.trace_id}, "not of its own attempts"),
        ("experiments.Trial", {"experiment": theirs.pk}, "did not come with it"),
        ("experiments.Attempt", {"trace": their_trial.trace_id}, "another experiment's"),
        ("experiments.Attempt", {"patch": secret}, "has not been sent"),
        ("experiments.Verdict", {"attempt": their_trial.attempts.get().pk}, "did not come with it"),
        ("catalog.TaskVersion", {"settings": {"verifier": "true"}}, "does not match its digest"),
        ("catalog.Harness", {"options": {"allow_shell": True}}, "does not match its digest"),
    ]

    for label, changes, said in wrong:

        def changed(rows, label=label, changes=changes):
            return (
                [name, key, values | changes if name == label else values]
                for name, key, values in records(rows)
            )

        monkeypatch.setattr(packing, "records", changed)
        with pytest.raises((Refused, InfrastructureError), match=said):
            push(mine, "member")
        assert team.counts() == (counts := counts or team.counts())

    assert team.ask("GET", f"/api/v1/experiments/{mine.pk}").status_code == 404
    with Server(None) as server:
        offer = Offer(blobs=[secret, their_trial.attempts.get().patch])
        assert server.post("/push/offers", offer, Wanted).blobs == [secret]
    monkeypatch.setattr(packing, "records", records)
    assert push(mine, "member").change == "added"
    assert team.sql("SELECT options FROM catalog_harness WHERE digest = %s", mine.harness_id) == [
        (Harness.objects.get().options,)
    ]


def test_damaged_parcels_get_a_clear_refusal(db, team, suite):
    digest = store.put(suite.project.encode())
    with store.open_compressed(store.put(b"something else")) as other, Writer() as mislabelled:
        mislabelled.line([digest, other.seek(0, 2)])
        other.seek(0)
        mislabelled.copy(other)
        packed = mislabelled.sealed().read()

    with Server(None) as server:
        with pytest.raises(Refused, match="does not match that name"):
            server.send("/push/blobs", io.BytesIO(packed))
        assert server.post("/push/offers", Offer(blobs=[digest]), Wanted).blobs == [digest]
        for path in ("blobs", "traces", "experiments"):
            for body in (b"", b"not Zstandard", packed[: len(packed) // 2], packed):
                with pytest.raises(Refused, match="damaged"):
                    server.send(f"/push/{path}", io.BytesIO(body), fingerprint=digest)
        with pytest.raises(Again):
            server._request("POST", "/push/blobs", (0,), params={"parcel": "0" * 32, "start": 5})
