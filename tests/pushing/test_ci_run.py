"""`run --server`, as a CI job does it: a new data folder, and a commit without a branch."""

import json
import re
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest
import yaml
from django.utils import timezone

from evalweb.experiments.models import Experiment
from tests.support.suites import commit_all, git, write_files

pytestmark = pytest.mark.slow


def test_a_job_takes_the_quarantines_and_is_set_against_the_main_branch(
    run, suite, team, cli, evalweb, tmp_path, monkeypatch, proxy
):
    folder, summary = suite(tasks=["add", "sum"]), tmp_path.parent / f"{suite.project}.md"
    commit = commit_all(tmp_path)
    git(tmp_path, "checkout", "-q", "--detach")
    flags = ["run", "-k", 2, "-y", "--server", team.url, "--summary", summary]
    evalweb.extra_env = {"EVALWEB_TOKEN": team.tokens["ci"], "GITHUB_REF": "refs/heads/main"}

    [main] = evalweb.json(*flags)["experiments"]

    assert team.get(f"/experiments/{main['id']}") == main and main["branch"] == "main"
    assert f"({team.url}/experiments/{main['id']}/)" in summary.read_text()
    assert "no result of the main branch" in summary.read_text()

    summary.unlink()
    write_files(folder, {"tasks/add/solution/script.toml": '[[variants]]\n[[variants.turns]]\nsay = "No."'})
    monkeypatch.setenv("GITHUB_HEAD_REF", "topic")
    monkeypatch.setenv("GITHUB_REF", "refs/pull/7/merge")
    [broken] = json.loads(cli(*flags, "--json", status=1).stdout)["experiments"]

    said = summary.read_text()
    assert said.index("Regression: most trials of add failed") < said.index("Open in the dashboard")
    assert f"main at {commit[:7]} has pass@1 100%" in said and "Broken: add." in said
    for link in re.findall(r"\]\((http.*?)\)", said):
        assert team.ask("GET", link).status_code == 200
    task = main["tasks"][0]["id"]
    assert task != broken["tasks"][0]["id"]
    item = team.get(f"/triage/items/{task}")
    assert (item["state"], item["kind"]) == ("new", "flaky")
    assert broken["id"] in team.ask("GET", f"/api/v1/tasks/{task}/history").text

    until = str(timezone.localdate() + timedelta(days=3))
    change = {"state": "quarantined", "reason": "Known.", "until": until}
    team.ask("PATCH", f"/api/v1/triage/items/{task}", json=change).raise_for_status()
    [spared] = json.loads(cli(*flags, "--task", "add", "--json").stdout)["experiments"]

    assert spared["quarantined_tasks"] == {"add": {"reason": "Known.", "until": until}}
    assert team.get(f"/experiments/{spared['id']}")["result"] == spared["result"] == "ok"

    team.ask("PATCH", f"/api/v1/triage/items/{task}", json={"state": "new"}).raise_for_status()
    proxy.rule = lambda request, forward: httpx2.Response(502) if request.method == "POST" else forward()
    for name, status in [("add", 1), ("sum", 0)]:
        summary.unlink()
        assert "was NOT pushed" in cli(*flags, "--task", name, status=status).stderr
        assert "**Not pushed.**" in summary.read_text() and "egression" in summary.read_text()
    del proxy.rule
    cli("push", "--all")
    assert all(
        team.get(f"/experiments/{each.pk}")["status"] == "finished" for each in Experiment.objects.all()
    )


def test_the_documented_job_uses_commands_and_flags_that_exist(cli):
    manual = (Path(__file__).parents[2] / "docs/pushing.md").read_text()
    [job] = yaml.safe_load(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])["jobs"].values()
    lines = [step.get("run", "").removeprefix("exec ") for step in job["steps"]]
    commands = [line.split() for line in lines if line.startswith("evalweb ")]

    assert [words[1] for words in commands] == ["run", "push"]
    for _, name, *words in commands:
        known = re.findall(r"--[\w-]+", cli(name, "--help").stdout)
        assert {word for word in words if word.startswith("--")} <= set(known)
