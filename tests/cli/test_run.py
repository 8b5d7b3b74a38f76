import os
import pty
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import trials_of
from tests.support.exchange import write_harbor_task
from tests.support.suites import eventually, is_running, write_files, write_suite, write_task

pytestmark = pytest.mark.slow

STUCK_ON_SECOND = """
    if start == 2:
        daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
        (notes / "cwd").write_text(os.getcwd())
        (notes / "draft").write_text(str(daemon.pid))
        (notes / "draft").rename(notes / "daemon")
        time.sleep(600)
    fix(); finish()
"""


def test_json_is_one_document_and_show_gives_the_same(evalweb, claude, tmp_path):
    claude.does("start != 2 and fix(); finish()")
    write_suite(tmp_path, toml='purpose = "regression"')

    [experiment] = evalweb.json("run", "-y", "-c", "1", "--summary", "out/summary.md")["experiments"]

    [task] = experiment["tasks"]
    assert (experiment["suite"], experiment["k"], experiment["status"]) == ("calc", 3, "finished")
    assert (experiment["pass_at_1"], experiment["pass_at_k"], experiment["pass_hat_k"]) == (2 / 3, 1, 0)
    assert (task["passed"], task["failed"], task["errors"], task["flaky"]) == (2, 1, 0, True)
    assert [trial["code"] for trial in task["trials"]] == [None, "verifier.failed", None]
    assert task["trials"][0]["changed_files"] == ["calc.py"]
    assert task["trials"][0]["usage"].items() >= {"input_tokens": 1000, "cost_usd": 0.25}.items()
    assert evalweb.json("show", experiment["id"][:-3]) == experiment
    assert "| add | ✓✗✓ | 2/3 | $0.75 |" in (tmp_path / "out/summary.md").read_text()
    assert "Attempt 1: fail verifier.failed" in evalweb("show", task["trials"][1]["id"]).stdout


@pytest.mark.parametrize(
    ("purpose", "body", "status", "said"),
    [
        ("regression", "finish()", 1, "Regression: most trials of add failed."),
        ("capability", "finish()", 0, "never passed"),
        ("capability", "replay('err_401')", 3, "No verdict"),
    ],
)
def test_exit_status_and_report(evalweb, claude, tmp_path, purpose, body, status, said):
    claude.does(body)
    write_suite(tmp_path, toml=f'purpose = "{purpose}"')

    assert said in evalweb("run", "calc", "-k", "1", "--yes", status=status).stdout


def test_with_no_terminal_it_says_what_it_would_do_and_names_yes(evalweb, claude, tmp_path):
    write_suite(tmp_path, tasks="ab")
    said = evalweb("run", status=2).stderr

    assert "2 tasks × 3 = 6 trials" in said and "with ANTHROPIC_API_KEY" in said and "--yes" in said
    assert claude.pids == []


@pytest.mark.parametrize(
    ("typed", "status", "denied"), [("y\ny\n", 0, False), ("\ny\n", 0, True), ("y\nn\n", 2, False)]
)
def test_on_a_terminal_it_offers_the_shell_and_asks(evalweb, tmp_path, typed, status, denied):
    write_suite(tmp_path)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed.encode())

    done = evalweb.finish(evalweb.start("run", "-a", "mock", "-k", "1", stdin=terminal), status)

    os.close(keyboard), os.close(terminal)
    assert "run shell commands" in done.stderr and "Run 1 trial?" in done.stderr
    assert ("denied calls" in done.stdout) == denied
    assert ("pass@1" in done.stdout) == (status == 0)


def test_failed_checks_spend_nothing(evalweb, claude, tmp_path):
    write_suite(tmp_path, setup="echo '[red]\033[2J'; false")
    done = evalweb("run", "-y", status=3)

    assert "add: setup fails" in done.stderr and "[red]" in done.stderr and "\033" not in done.stderr
    assert claude.pids == []


def stuck_run(evalweb, claude):
    claude.does(STUCK_ON_SECOND)
    write_suite(evalweb.folder)
    process = evalweb.start("run", "-y", "-c", "1", start_new_session=True)
    eventually((claude.notes / "daemon").exists)
    return process


@pytest.mark.parametrize(
    ("number", "status", "reason"),
    [(signal.SIGINT, 130, "interrupted"), (signal.SIGTERM, 130, "interrupted"), (signal.SIGKILL, -9, "lost")],
)
def test_resume_finishes_a_run_that_was_killed_and_repeats_nothing(evalweb, claude, number, status, reason):
    process = stuck_run(evalweb, claude)
    assert "still running" in evalweb("resume", status=2).stderr
    os.killpg(process.pid, number)
    evalweb.finish(process, status)

    eventually(lambda: not any(map(is_running, [*claude.pids, (claude.notes / "daemon").read_text()])))
    stopped = evalweb.json("show")
    assert (stopped["status"], stopped["stop_reason"]) == ("stopped", reason)
    assert not Path((claude.notes / "cwd").read_text()).exists()

    [finished] = evalweb.json("resume", "latest")["experiments"]
    assert [(trial["outcome"], trial["attempts"]) for trial in trials_of(finished)] == [
        ("pass", 1),
        ("pass", 2),
        ("pass", 1),
    ]
    assert len(claude.pids) == 4


def test_cancel_from_another_terminal(evalweb, claude):
    process = stuck_run(evalweb, claude)

    cancelled = evalweb.json("cancel", "latest")

    assert [trial["outcome"] for trial in trials_of(cancelled)] == ["pass", "cancelled", "cancelled"]
    assert not is_running((claude.notes / "daemon").read_text())
    assert "Cancelled" in evalweb.finish(process, 130).stdout


def test_keep_prints_the_workspaces(evalweb, claude, tmp_path):
    write_suite(tmp_path)
    evalweb.extra_env["TMPDIR"] = str(tmp_path)
    said = evalweb("run", "-y", "-k", "1", "--keep").stderr

    [kept] = [line.split(": ")[1] for line in said.splitlines() if line.startswith("kept ")]
    assert "a + b" in Path(kept, "calc.py").read_text()


def test_import_and_list(evalweb, tmp_path):
    write_task(tmp_path / "tasks/quick", tags=["fast"])
    write_task(tmp_path / "tasks/[bold]slow")

    assert [task["change"] for task in evalweb.json("import", "tasks")["tasks"]] == ["new", "new"]
    assert [task["name"] for task in evalweb.json("list", "--tag", "fast")["tasks"]] == ["quick"]
    assert evalweb.json("list", "--status", "validated") == {"tasks": []}
    assert "[bold]slow" in evalweb("list").stdout

    write_files(tmp_path, {"tasks/new/task.json": "{,}"})
    assert "tasks/new/task.json:1:2" in evalweb.json("import", "tasks", status=2)["error"]


def test_first_use_makes_a_private_data_folder_whatever_the_users_own_app_has_set(evalweb, tmp_path):
    evalweb.home = tmp_path / "new/home"
    evalweb.extra_env = {"DATABASE_URL": "postgres:///theirs", "DJANGO_SETTINGS_MODULE": "theirs.settings"}

    for process in [evalweb.start("token", "create") for _ in range(2)]:
        assert evalweb.finish(process).stdout.strip()
    assert stat.S_IMODE(evalweb.home.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ({"EVALWEB_HOME": "/dev/null/home"}, "Point EVALWEB_HOME at"),
        ({"EVALWEB_DATABASE_URL": "mysql:/x"}, "not a PostgreSQL URL"),
        ({"EVALWEB_DATABASE_URL": "postgres://%2Fnowhere/evalweb"}, "Check EVALWEB_DATABASE_URL"),
    ],
)
def test_a_bad_setting_names_itself(evalweb, setting, said):
    evalweb.extra_env = setting

    assert said in evalweb("list", status=2).stderr


def test_help_loads_no_heavy_package():
    script = "import sys, evalweb.cli; print({'django', 'pydantic', 'rich', 'aiohttp'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_from_python_even_inside_an_event_loop(evalweb, tmp_path):
    script = """if True:
        import asyncio, evalweb
        async def cell():
            result = evalweb.run("calc", agent="mock", trials=2, tasks="add", summary="summary.md")
            print(result.exit_status, result.experiments[0].pass_at_1, len(result.experiments[0].tasks[0].trials))
        asyncio.run(cell())
    """
    write_suite(tmp_path)

    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=evalweb.env) == b"0 1.0 2\n"
    )
    assert "pass@1" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_run_killed_while_grading_keeps_the_agents_work_and_leaves_no_folder(
    evalweb, claude, tmp_path, number, status
):
    stuck_once = (
        f"python3 tests/check.py && if mkdir {tmp_path}/stuck; then pwd > {tmp_path}/copy; sleep 600; fi"
    )
    write_suite(tmp_path, "first", verifier=stuck_once)
    write_suite(tmp_path, "second")
    process = evalweb.start("run", "-y", "-k", "1", "-c", "1")
    copy = eventually(lambda: (tmp_path / "copy").exists() and (tmp_path / "copy").read_text().strip())
    process.send_signal(number)
    evalweb.finish(process, status)

    experiments = evalweb.json("resume")["experiments"]

    assert [(trial["outcome"], trial["attempts"]) for each in experiments for trial in trials_of(each)] == [
        ("pass", 1)
    ] * 2
    assert len(claude.pids) == 2 and not Path(copy).exists()


def test_import_offers_to_run_only_what_can_run(evalweb, tmp_path):
    write_harbor_task(tmp_path / "tasks/train", "[environment]\ngpus = 1")
    said = evalweb("import", "tasks").stderr
    assert "Nothing here can run yet." in said and "evalweb run" not in said

    write_task(tmp_path / "tasks/add")
    assert "Run those that can: evalweb run imported --task add\n" in evalweb("import", "tasks").stderr
