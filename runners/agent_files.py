"""The files through which a project instructs and configures coding agents.

One list serves every agent, since they read each other's: OpenCode takes CLAUDE.md, and a CLAUDE.md often
only imports AGENTS.md.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from runners.workspace.git import ask, git

_NAMES = {
    *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "GEMINI.md", "CODEBUDDY.md", "HERMES.md", ".hermes.md"),
    *(".mcp.json", "opencode.json", "opencode.jsonc", ".geminiignore", ".cursorrules"),
}
_FOLDERS = {".agents", ".claude", ".codebuddy", ".codex", ".gemini", ".hermes", ".opencode", ".qoder"}
# What a CLI keeps in those folders for itself, or for one person.
_PERSONAL = {
    *("settings.local.json", ".credentials.json", "auth.json", "oauth_creds.json", ".env"),
    *("worktrees", "agent-memory-local"),
}
_LITTER = {"node_modules", "__pycache__", ".DS_Store"}


def owner_of(path: str, skills_folder: str | None = None) -> str | None:
    """The folder whose agent file this is, "." at the top. None for any other file."""
    # Asked of every file of a repository, and pathlib is slow.
    names = path.split("/")
    if names[-1] not in _NAMES and not any(
        name in _FOLDERS or name in (skills_folder or "") for name in names
    ):
        return None
    parts = PurePosixPath(path).parts
    if _LITTER.intersection(parts):
        return None
    for depth, part in enumerate(parts):
        if part in _FOLDERS:
            return (
                None
                if _PERSONAL.intersection(parts[depth + 1 : depth + 2])
                else "/".join(parts[:depth]) or "."
            )
    if skills_folder and PurePosixPath(path).is_relative_to(skills_folder):
        return "."
    return str(PurePosixPath(path).parent) if parts[-1] in _NAMES else None


def project_root(folder: Path) -> Path | None:
    """The repository around the folder or, outside git, the folder that holds its `evals/`."""
    if not folder.is_dir():
        return None
    top = ask(folder, "rev-parse", "--show-toplevel")
    around = (each for each in (folder, *folder.parents) if (each / "evals").is_dir())
    found = Path(top) if top else next(around, None)
    # What lies in a home folder is a person's own set-up, logins included.
    return None if not found or Path.home().resolve().is_relative_to(found.resolve()) else found.resolve()


@dataclass
class ProjectFiles:
    files: dict[str, Path] = field(default_factory=dict)
    """By its path in the project, the regular file that holds each one's content."""
    warnings: list[str] = field(default_factory=list)


def find_agent_files(root: Path, skills_folder: str | None = None) -> ProjectFiles:
    """As they are on disk now, committed or not, unless git ignores them or they belong to a suite."""
    listed = set(_listed(root))
    suites = _suite_folders(listed)
    shared = {path for path in listed if not path.startswith(suites)}
    found = ProjectFiles()

    def take(name: str, path: str, followed: frozenset[Path]) -> None:
        real = Path(os.path.realpath(root / path))
        inside = real.relative_to(root).as_posix() if real.is_relative_to(root) else None
        if inside in shared and real.is_file():
            found.files[name] = real
        elif inside and real not in followed and (held := [p for p in shared if p.startswith(f"{inside}/")]):
            for each in held:
                if owner_of(under := name + each.removeprefix(inside), skills_folder):
                    take(under, each, followed | {real})
        elif (root / path).is_symlink():
            found.warnings.append(
                f"{name} links to no shared file of the project, so the harness leaves it out."
            )

    for path in sorted(shared):
        if owner_of(path, skills_folder):
            take(path, path, frozenset())
    return found


def _listed(root: Path) -> Iterator[str]:
    if (root / ".git").exists():
        names = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=root, as_user=True)
        yield from filter(None, os.fsdecode(names).split("\0"))
        return
    # Without ignore rules there is no telling the project's subfolders from what is installed in them.
    yield from (name for name in _NAMES | _FOLDERS if (root / name).is_file() or (root / name).is_symlink())
    for folder in (root / name for name in _FOLDERS if not (root / name).is_symlink()):
        for file in folder.rglob("*"):
            if file.is_symlink() or file.is_file():
                yield file.relative_to(root).as_posix()


def _suite_folders(listed: set[str]) -> tuple[str, ...]:
    """They hold answers, and the agent files of other projects."""
    folders = {"evals/"}
    for path in listed:
        name = path.rpartition("/")[2]
        folder = path.removesuffix(name)
        if name == "suite.toml":
            folders |= {folder} if folder else {"tasks/", "tests/"}
        elif name == "task.json" and f"{folder}instruction.md" in listed:
            folders |= {folder} if folder else {"repo/", "tests/", "solution/"}
    return tuple(folders)
