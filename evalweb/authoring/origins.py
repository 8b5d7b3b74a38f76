"""Where a session began, as far as the agent's file says."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from runners.failures import InputError
from runners.transcripts import files
from runners.transcripts.base import MISSHAPEN, first
from runners.workspace.git import checkout_around

_HEAD_RECORDS = 200


@dataclass(frozen=True)
class Origin:
    cwd: str = ""
    branch: str = ""
    commit: str = ""
    started_clean: bool | None = None


def read_origin(format: str, path: Path) -> Origin:
    with suppress(*MISSHAPEN):
        if format == "opencode":
            return Origin(_text(files.document(path)["info"].get("directory")))
        head = list(islice(files.records(path), _HEAD_RECORDS))
        if format == "gemini-cli":
            return Origin(_gemini_project(path, first(head, "projectHash") or path.parent.parent.name))
        return _codex(head) if format == "codex" else _claude_code(head)
    return Origin()


def repository_around(folder: str) -> str:
    """Also when the folder itself is gone. Empty if it is in no git checkout."""
    path = Path(folder)
    with suppress(OSError, ValueError, RuntimeError):
        if path.is_absolute():
            return str(checkout_around(path.resolve()) or "")
    return ""


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _commit(value: Any) -> str:
    return value if re.fullmatch(r"[0-9a-f]{4,64}", _text(value)) else ""


def _claude_code(head: list[dict[str, Any]]) -> Origin:
    status = ""
    for record in head:
        match record:
            case {"type": "assistant"}:
                break  # A later status is that of a resumed session.
            case {"attachment": {"context": {"gitStatus": str(status)}}}:
                break
    commit = re.search(r"^Recent commits:\n(\w+) ", status, re.MULTILINE)
    clean = "\nStatus:\n(clean)" in status if "\nStatus:\n" in status else None
    branch = _text(first(head, "gitBranch"))
    return Origin(
        _text(first(head, "cwd")), branch * (branch != "HEAD"), _commit(commit and commit[1]), clean
    )


def _codex(head: list[dict[str, Any]]) -> Origin:
    meta = next(record["payload"] for record in head if record.get("type") == "session_meta")
    git = meta["git"] if isinstance(meta.get("git"), dict) else {}
    return Origin(_text(meta.get("cwd")), _text(git.get("branch")), _commit(git.get("commit_hash")))


def _gemini_project(path: Path, project_hash: str) -> str:
    """The file has only a hash of its folder. Early versions kept no list of them, so "here" is tried too."""
    project = path.parent.parent
    with suppress(InputError):
        return files.text(project / ".project_root").strip()
    known: dict[str, str] = {}
    with suppress(InputError, *MISSHAPEN):
        known = dict(files.document(project.parent.parent / "projects.json")["projects"])
    for folder in (*known, str(Path.cwd()), repository_around(str(Path.cwd()))):
        hashed = hashlib.sha256(folder.encode(errors="replace")).hexdigest()
        if hashed == project_hash or known.get(folder) == project.name:
            return folder
    return ""
