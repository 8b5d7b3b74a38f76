"""Finds the trajectories in files and folders, and tells their formats by content."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from runners.failures import InputError
from runners.transcripts import (
    archives,
    atif,
    claude_code,
    codex,
    files,
    gemini_cli,
    harbor,
    hermes,
    inspect_log,
    opencode,
    stdout,
    swe_agent,
)
from runners.transcripts.base import MISSHAPEN, ForeignRun, Sessions, Transcript

_HEAD_LINES = 50
_SUFFIXES = {".json", ".jsonl", ".ndjson", ".traj", ".eval", ".gz", ".txt", ".log", ".out"}
_TELLING_KEY = re.compile(r'"(steps|eval|messages|trajectory|trajectory_format|role|session_id)"\s*:')
_UNKNOWN = (
    "It is in no format that evalweb reads: ATIF, a Harbor job, an Inspect log, a SWE-agent trajectory, "
    "or an agent's session file or JSON output."
)


@dataclass(frozen=True)
class Found:
    name: str
    """As the user would know it."""
    path: Path
    content: Transcript | ForeignRun | InputError


@contextmanager
def discover(paths: Sequence[tuple[str, Path]]) -> Iterator[list[Found]]:
    """Given each path's name. Sub-agents' files come last, by when their parents may have taken them in."""
    with ExitStack() as scratch:
        search = _Search(scratch)
        found = {each.path: each for name, path in paths for each in search.named(name, path)}
        transcripts = [each.content for each in found.values() if isinstance(each.content, Transcript)]
        children = {path for transcript in transcripts for path in transcript.refers_to}
        for each in found.values():
            if isinstance(each.content, Transcript):
                children.update([each.path] if each.content.is_child else [])
                if each.content.session:
                    search.sessions[each.content.format, each.content.session] = each.path
        yield sorted(found.values(), key=lambda each: each.path in children)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except MISSHAPEN as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise InputError(f"It does not have the shape of its format ({cause}).") from None


class _Search:
    def __init__(self, scratch: ExitStack) -> None:
        self._scratch = scratch
        self.sessions: Sessions = {}

    def named(self, name: str, path: Path) -> list[Found]:
        """What the user named must hold something. Within a folder, other files are passed over."""
        found = self._within(name, path.absolute(), named=True)
        empty = "It holds no trajectory." if not found and path.is_dir() else _UNKNOWN
        return found or [Found(name, path, InputError(empty))]

    def _within(self, name: str, path: Path, *, named: bool = False) -> list[Found]:
        content: Transcript | ForeignRun | InputError | None
        try:
            with explained():
                path = path.resolve(strict=True)
                if path.is_dir():
                    if not (content := harbor.detect(path)):
                        return self._folder(name, path)
                elif not path.is_file():
                    raise InputError("It is not a regular file. Save its content to one first.")
                elif not archives.is_zip(path):
                    content = self._file(path, named=named)
                elif not (content := inspect_log.detect_archive(path)) and named:
                    # The stem of "...zip" is "..".
                    stem = path.stem if path.stem.strip(".") else "archive"
                    folder = Path(self._scratch.enter_context(tempfile.TemporaryDirectory()), stem)
                    folder.mkdir(exist_ok=True)
                    archives.unpack(path, folder)
                    return self._within(name, folder)
        except InputError as error:
            content = error
        except (OSError, RuntimeError) as error:
            content = InputError(f"It cannot be read ({getattr(error, 'strerror', error)}).")
        return [Found(name, path, content)] if content else []

    def _folder(self, name: str, folder: Path) -> list[Found]:
        wanted = (
            path
            for path in sorted(folder.iterdir())
            if not path.is_symlink() and not path.name.startswith("._")
            if (path.is_dir() and path.name not in (".git", "node_modules"))
            or path.suffix.lower() in _SUFFIXES
        )
        return [found for path in wanted for found in self._within(f"{name.rstrip('/')}/{path.name}", path)]

    def _file(self, path: Path, *, named: bool) -> Transcript | ForeignRun | None:
        opening = list(islice(files.lines(path), _HEAD_LINES))
        if not opening and named:
            raise InputError("It is empty.")
        values = [files.parsed(line) for line in opening]
        head = [value for value in values if isinstance(value, dict)]
        spread = bool(opening) and values[0] is None and opening[0].startswith(("{", "["))
        if not (spread and opening[0] in ("{", "[")):
            by_line = (
                codex.detect(path, head, self.sessions)
                or claude_code.detect(path, head, self.sessions)
                or gemini_cli.detect(path, head[0] if head else None, self.sessions)
                or stdout.detect(path, head)
            )
            if by_line:
                return by_line
        if not (spread or len(values) == 1) or (spread and not named and path.suffix in (".txt", ".log")):
            return None
        try:
            document = files.document(path) if spread else values[0]
        except InputError:
            # Settings with comments, and logs, are no JSON either.
            if named or any(map(_TELLING_KEY.search, files.lines(path))):
                raise
            return None
        items = document[:_HEAD_LINES] if isinstance(document, list) else []
        return (
            atif.detect(path, document)
            or inspect_log.detect(path, document)
            or opencode.detect(path, document, self.sessions)
            or gemini_cli.detect(path, document, self.sessions)
            or hermes.detect(path, document)
            or swe_agent.detect(path, document)
            or stdout.detect(path, [item for item in items if isinstance(item, dict)], as_array=True)
        )
