"""The `git` program, untouched by the user's settings, hooks and Ctrl-C."""

import os
import subprocess
from pathlib import Path
from typing import IO

from runners.failures import InputError

_TIMEOUT_S = 600
# Set inside git hooks; they would point every command at the hook's repository.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
)


class GitError(Exception):
    pass


def checkout_around(folder: Path) -> Path | None:
    """The nearest folder with a `.git`, from this one upwards."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def git(
    *arguments: str | Path,
    cwd: Path,
    stdin: bytes | IO[bytes] = b"",
    stdout: IO[bytes] | None = None,
    as_user: bool = False,
) -> bytes:
    """`as_user` keeps the user's settings and logins, for reading their own repositories."""
    if as_user:
        env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    else:
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
        }
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=cwd,
            env=env | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            input=stdin if isinstance(stdin, bytes) else None,
            stdin=None if isinstance(stdin, bytes) else stdin,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            timeout=_TIMEOUT_S,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"git did not finish within {_TIMEOUT_S} s") from None
    except FileNotFoundError as error:
        if error.filename == "git":
            raise InputError(
                "git is not on PATH. Install it: evalweb builds every workspace with it."
            ) from None
        raise GitError(f"{cwd} does not exist") from None
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip())
    return done.stdout or b""


def ask(folder: Path, *arguments: str) -> str:
    """One line about the user's repository around `folder`; empty if there is none, or git cannot say."""
    try:
        return os.fsdecode(git(*arguments, cwd=folder, as_user=True)).strip()
    except GitError:
        return ""


def create_repository(git_dir: Path, config: str) -> None:
    """What `git init` makes, without a process and without the machine's templates."""
    for folder in ("objects/info", "refs/heads", "info"):
        (git_dir / folder).mkdir(parents=True)
    (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
    (git_dir / "config").write_text(f"[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n{config}")
