"""Finds skills, and puts them where an agent looks for them."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from runners.agents.base import Agent
from runners.agents.turn import Places
from runners.failures import InputError
from runners.textfiles import shown, typed_path
from runners.workspace import trees


def find_skills(paths: Iterable[str | Path], *, relative_to: Path) -> list[Path]:
    """Each path is a skill's folder, its SKILL.md, or a folder of skills."""
    found: dict[str, Path] = {}
    for given in paths:
        path = (relative_to / typed_path(given)).absolute()
        folder = path.parent if path.name == "SKILL.md" else path
        files = (
            [folder / "SKILL.md"] if (folder / "SKILL.md").is_file() else sorted(folder.glob("*/SKILL.md"))
        )
        if not files:
            raise InputError(
                f"{shown(path)}: holds no skill. Name a folder with a SKILL.md, or a folder of them."
            )
        for skill in (file.parent if file.parent.name != ".." else file.parent.resolve() for file in files):
            if found.setdefault(skill.name, skill).resolve() != skill.resolve():
                raise InputError(
                    f"{shown(skill)} and {shown(found[skill.name])} have one name. Keep one of them."
                )
    return list(found.values())


def copy_skills(skills: Sequence[Path], folder: Path) -> None:
    """Links are followed, since what they point to would not come along."""
    for skill in skills:
        try:
            shutil.copytree(skill, folder / skill.name, ignore=shutil.ignore_patterns(".git"))
        except OSError as error:
            raise InputError(
                f"{shown(skill)}: cannot be copied ({error}). Fix or remove that file."
            ) from None


def place_skills(agent: Agent, skills: Sequence[Path], on_host: Places, *, own_home: bool) -> list[str]:
    """Returns what it put into the workspace, which must stay out of the patch."""
    in_home = agent.home_skills and not own_home
    root, folder = (
        (on_host.home, agent.home_skills) if in_home else (on_host.workspace, agent.workspace_skills)
    )
    with tempfile.TemporaryDirectory() as copies:
        copy_skills(skills, Path(copies))
        for skill in skills:
            with tempfile.TemporaryFile() as archive:
                trees.pack([Path(copies, skill.name)], archive)
                archive.seek(0)
                trees.unpack(archive, root, under=f"{folder}/{skill.name}")
    return [] if in_home else [f"{folder}/{skill.name}" for skill in skills]


def nudged(prompt: str, skills: Sequence[Path]) -> str:
    names = ", ".join(skill.name for skill in skills)
    return f"{prompt}\n\nThese skills are available; use any that fits: {names}." if skills else prompt
