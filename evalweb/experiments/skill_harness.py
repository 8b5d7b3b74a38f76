"""Gives a harness one version of a skill, or none, and makes sure that no other copy reaches the agent."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from evalweb.blobs import store
from evalweb.catalog import contents, harnesses
from evalweb.catalog.harness_files import Freezer, unpack_skills
from evalweb.catalog.models import Harness, Suite, TaskVersion
from evalweb.catalog.triggers import holds_prompts, skill_of_suite
from evalweb.core.formats import some_of
from evalweb.experiments.bundling import Bundled
from evalweb.experiments.credentials import redactor_of_machine
from evalweb.experiments.laying import replaces
from evalweb.experiments.options import RunOptions
from evalweb.experiments.subject import agent_of
from runners.failures import InputError
from runners.skill_file import FILE, TRIGGERS_FILE, Skill, name_in, name_of
from runners.skills import copy_skills
from runners.workspace import trees


def skill_of_path(path: str, harness: Harness) -> str | None:
    """The skill that a project's file is part of, if it lies where an agent looks for one."""
    own = re.escape(agent_of(harness).workspace_skills or ".agents/skills")
    found = re.search(rf"(?:^|/)(?:\.[\w-]+/skills?|{own})/([^/]+)/", path)
    return found[1] if found else None


def with_skill(harness: Harness, skill: Skill, siblings: Sequence[Path] = ()) -> tuple[Harness, list[str]]:
    """Beside the harness's other skills. Also returns warnings."""
    return _rebuilt(harness, skill.name, skill, siblings)


def without_skill(harness: Harness, *names: str) -> Harness:
    for name in dict.fromkeys(names):
        harness, _ = _rebuilt(harness, name, None, ())
    return harness


def _rebuilt(
    harness: Harness, name: str, skill: Skill | None, more: Sequence[Path]
) -> tuple[Harness, list[str]]:
    freezer = Freezer(redactor_of_machine())
    with tempfile.TemporaryDirectory() as scratch:
        others = [*unpack_skills(harness, Path(scratch, "had")), *more]
        staged = Path(scratch, "staged")
        folders = [_copy(each, staged) for each in others if name not in (each.name, name_of(each))]
        if skill:
            folders.append(
                own := _copy(skill.folder, Path(scratch, "own")).rename(Path(scratch, "own", name))
            )
            (own / FILE).unlink()
            (own / FILE).write_text(skill.text, encoding="utf-8")
        names, files = sorted(each.name for each in folders), freezer.skills(folders)
    options = {key: value for key, value in harness.options.items() if key != "skills"}
    rebuilt = harnesses.changed(harness, options=options | ({"skills": names} if names else {}), files=files)
    copies = {name, skill.folder.name} if skill else {name}
    return _without_project_skills(rebuilt, copies), freezer.warnings


def _copy(skill: Path, parent: Path) -> Path:
    copy_skills([skill], parent)
    (copy := parent / skill.name).chmod(0o755)
    # They hold the questions and their answers, and are no part of a version.
    for own in (copy / TRIGGERS_FILE, copy / "evals", *filter(holds_prompts, copy.glob("*.toml"))):
        trees.remove(own)
    return copy


def _without_project_skills(harness: Harness, names: Iterable[str]) -> Harness:
    if harness.agent_files is None:
        return harness
    unwanted = set(names)
    # Some agents know a skill by its folder, and others by its front matter.
    unwanted |= {
        folder
        for path, file in harness.agent_files.items()
        if (folder := skill_of_path(path, harness))
        and path.endswith(f"/{folder}/{FILE}")
        and name_in(store.read(file["blob"])) in unwanted
    }
    kept = {
        path: file
        for path, file in harness.agent_files.items()
        if skill_of_path(path, harness) not in unwanted
    }
    return harnesses.changed(harness, agent_files=kept)


def for_skill_suite(suite: Suite, options: RunOptions, bundles: Iterable[Bundled]) -> Iterator[Bundled]:
    """The skill and its siblings, which are the run's `skills` or else those next to it, and no others."""
    if not suite.spec.skill:
        yield from bundles
        return
    if not Path(suite.folder).is_dir():
        raise InputError(
            f"The skill of {suite} is read from beside the suite's folder, which is not on this machine. "
            "Launch it from a checkout, or run an earlier experiment again."
        )
    skill = skill_of_suite(Path(suite.folder), suite.spec.skill)
    chosen = options.skills is not None or (suite.spec.skills is not None and not options.harness)
    for harness, route, warnings in bundles:
        beside = [] if chosen or harness.files else siblings_of(skill)
        harness, said = with_skill(harness, skill, beside)
        in_project = {name for path in harness.agent_files or {} if (name := skill_of_path(path, harness))}
        if not chosen and (absent := sorted(in_project - set(harness.agent_options.skills or []))):
            said.append(f"The project's skills {some_of(absent)} are no siblings, so they are left out.")
        of_file = [f"{skill.name}: {warning}" for warning in skill.warnings]
        yield Bundled(_without_project_skills(harness, in_project), route, [*warnings, *said, *of_file])


def siblings_of(skill: Skill) -> list[Path]:
    found = (file.parent for file in sorted(skill.folder.parent.glob(f"*/{FILE}")))
    return [each for each in found if each != skill.folder and not each.name.startswith(".")]


def holds_copy(version: TaskVersion, harness: Harness, name: str) -> bool:
    """Whether the task's start tree has the skill where an agent looks, once the harness is laid."""
    start = contents.start_template(version)
    replaced = replaces(harness, version, agent_of(harness).workspace_skills)
    for path in start.files():
        may_be = "skill" in path.lower() or path.endswith(f"/{name}")
        if not may_be or (version.task.from_project and replaced(path)):
            continue
        folder = Path(path.removesuffix(f"/{FILE}"))  # A path without it may be a link to a folder.
        is_skill = skill_of_path(f"{folder}/", harness) == folder.name
        if is_skill and name in (folder.name, name_of(start.tree / folder)):
            return True
    return False


def check_home(harness: Harness, name: str) -> None:
    """The agent would find the installed copy, whichever version it was meant to get."""
    if not (home := harness.agent_options.home):
        return
    for pattern in (".*/skills/*", ".config/*/skill*/*"):
        found = sorted(Path(home).glob(pattern))
        if copy := next((each for each in found if name in (each.name, name_of(each))), None):
            raise InputError(
                f"{copy} is another copy of the skill. Give `home` a folder that holds only the login."
            )
