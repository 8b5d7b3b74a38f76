import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer

from evalweb.cli import app, completion
from evalweb.cli.overview import SECTIONS
from evalweb.cli.reference import reference, walk
from tests.support.isolation import need_program
from tests.support.suites import write_suite

ROOT = Path(__file__).parents[2]
EVALWEB = typer.main.get_group(app)
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


def parse(line):
    """The command that the line calls. Raises if it would not take these arguments."""
    words = shlex.split(re.split(r" (?:[|&>]|2>)", line)[0], comments=True)
    command, words = EVALWEB, words[words.index("evalweb") + 1 :]
    while hasattr(command, "commands") and not words[0].startswith("-"):
        command = command.commands[words.pop(0)]
    if command is not EVALWEB and "--help" not in words:
        command.make_context("evalweb", words)
    return command


def test_the_overview_lists_every_command_once():
    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(EVALWEB.commands)


def test_every_help_has_an_example_that_the_command_takes():
    for path, command in walk(EVALWEB, "evalweb"):
        assert (command.epilog or "").startswith("Example: "), path
        assert parse(command.epilog) in dict(walk(command, path)).values(), path


def test_every_command_takes_yes():
    for path, command in walk(EVALWEB, "evalweb"):
        assert hasattr(command, "commands") or any("--yes" in each.opts for each in command.params), path


def test_the_reference_is_what_the_commands_say():
    assert (ROOT / "docs/cli.md").read_text() == reference(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_shows_real_commands_and_links_to_what_is_there(page):
    text = page.read_text()
    for block in re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        for line in re.findall(r"^(?:\w+=\S+ )*evalweb .*", block.replace("\\\n", " "), re.MULTILINE):
            parse(line)
    for path, anchor in re.findall(
        r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```|`.*?`", "", text)
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_every_page_is_in_the_readmes_index():
    index = PAGES[0].read_text().partition("## Manual")[2]
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in index] == []


def test_tab_offers_the_suites_and_tasks_that_run_would_find(tmp_path, monkeypatch):
    write_suite(tmp_path, "outer")
    write_suite(tmp_path / "service", "inner", tasks=["sub"])
    for folder in (".git", "service/src", "service/evals/notes"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "service/src")

    assert (completion.suites(), completion.tasks()) == (["inner"], ["sub"])


@pytest.mark.slow
def test_tab_completes_in_bash_once_installed(evalweb, tmp_path):
    write_suite(tmp_path)
    [suite], [task] = tmp_path.glob("evals/*"), tmp_path.glob("evals/*/tasks/*")
    [experiment] = evalweb.json("run", "-a", "mock", "-k", "1", "--allow-shell", "-y")["experiments"]
    typed = ["dia", "run --sand", "run -a gem", "run ''", "diagnose ''", "compare exp"]
    presses = [
        f"COMP_WORDS=(evalweb {words}); COMP_CWORD={words.count(' ') + 1}; "
        '_evalweb_completion evalweb; echo "${COMPREPLY[@]}"'
        for words in typed
    ]
    script = "\n".join(["evalweb --install-completion >&2", "source ~/.bashrc", *presses])
    home = tmp_path / "home"
    home.mkdir()

    said = subprocess.run(
        [need_program("bash"), "-c", script],
        env=evalweb.env | {"HOME": os.fspath(home)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    offered = ["diagnose", "--sandbox", "gemini-cli", suite.name, task.name, experiment["id"]]
    assert said.stdout.splitlines() == offered, said.stderr
