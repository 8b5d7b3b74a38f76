"""Opens trajectory files however they were saved: compressed, with a byte order mark, or as UTF-16."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from runners import limits
from runners.failures import InputError
from runners.textfiles import likely_encodings

LARGEST_DOCUMENT, LARGEST_EXPANSION = limits.DOCUMENT_BYTES, limits.UNPACKED_BYTES
_WINDOWS = "evalweb-windows-1252"


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 most likely come from an editor on Windows."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_WINDOWS, _as_windows)


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > LARGEST_EXPANSION:
        raise InputError(f"It unpacks to over {LARGEST_EXPANSION // 10**9} GB, which is too much. Split it.")
    if unpacked > max(limits.ANY_RATIO_BYTES, packed * limits.PACKING_RATIO):
        raise InputError(
            f"It unpacks to over {limits.PACKING_RATIO} times its size, which is too much. "
            "If you trust it, unpack it yourself and import that."
        )


def _unzipped(file: IO[bytes], packed: int) -> gzip.GzipFile:
    """Measured first, since gzip does not say how much it holds, and skipping is quicker than parsing."""
    stream = gzip.GzipFile(fileobj=file)
    # What is wrong with a damaged file is said when the reader gets there.
    with suppress(gzip.BadGzipFile, EOFError, zlib.error):
        while stream.read(2**22):
            check_expansion(packed, stream.tell())
    file.seek(0)
    return gzip.GzipFile(fileobj=file)


@contextmanager
def _opened(path: Path) -> Iterator[IO[str]]:
    try:
        with path.open("rb") as file:
            stream = _unzipped(file, path.stat().st_size) if file.peek(2)[:2] == b"\x1f\x8b" else file
            encoding = next(likely_encodings(stream.read(4096)))
            stream.seek(0)
            yield io.TextIOWrapper(stream, encoding, errors=_WINDOWS if encoding == "utf-8" else "replace")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("Its gzip compression is damaged or cut off. Copy the file again.") from None
    except OSError as error:
        raise InputError(f"It cannot be read ({error.strerror}).") from None


def lines(path: Path) -> Iterator[str]:
    """Those that are not blank."""
    size = 0
    with _opened(path) as file:
        while line := file.readline(LARGEST_DOCUMENT):
            size += len(line)
            if len(line) == LARGEST_DOCUMENT or size > LARGEST_EXPANSION:
                most = f"{LARGEST_DOCUMENT // 10**6} MB a line, {LARGEST_EXPANSION // 10**9} GB in all"
                raise InputError(f"It is too large to import (at most {most}). Split it.")
            if line := line.lstrip("\ufeff").strip():
                yield line


def parsed(line: str) -> Any:
    """None if it is not JSON."""
    try:
        return json.loads(line, strict=False)
    except (ValueError, RecursionError):
        return None


def records(path: Path) -> Iterator[dict[str, Any]]:
    return (record for record in map(parsed, lines(path)) if isinstance(record, dict))


def text(path: Path) -> str:
    with _opened(path) as file:
        whole = file.read(LARGEST_DOCUMENT)
    if len(whole) == LARGEST_DOCUMENT:
        raise InputError(f"It holds over {LARGEST_DOCUMENT // 10**6} MB, which is too much.")
    return whole.lstrip("\ufeff")


def document(path: Path) -> Any:
    whole = text(path)
    try:
        return json.loads(whole, strict=False)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"It is not valid JSON ({error.msg}: {place}). Is it whole?") from None
    except (ValueError, RecursionError):
        raise InputError("Its JSON is nested too deeply, or holds too long a number.") from None


def inside(folder: Path, name: str | Path) -> Path | None:
    """The regular file of that name, unless the name or a link leads out of the folder."""
    try:
        path = (folder / name).resolve()
        return path if path.is_relative_to(folder.resolve()) and path.is_file() else None
    except (OSError, ValueError, RuntimeError):
        return None


def matching(folder: Path, pattern: str) -> list[Path]:
    found = (inside(folder, path.relative_to(folder)) for path in sorted(folder.glob(pattern)))
    return [path for path in found if path]
