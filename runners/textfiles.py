"""Reads text, JSON and TOML as editors really save them, and says where they are broken."""

import codecs
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from runners import limits
from runners.failures import InputError
from runners.nesting import deeper_than, too_deep

# UTF-32 comes first, because its mark begins like UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WESTERN_LETTERS = re.compile(r"[À-ÿ]{4}")
_LONGEST_PATH, _LONGEST_NAME = 2048, 255

T = TypeVar("T")


def shown(path: Path) -> str:
    """The path as its user would type it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def typed_path(given: str | os.PathLike[str]) -> Path:
    """With `~` read as a shell does. Raises InputError for a path that the system would not even look up."""
    with suppress(ValueError):
        path = os.path.expanduser(given)  # noqa: PTH111 - Path's raises for an unknown user
        saved = os.fsencode(path)
        fits = len(saved) <= _LONGEST_PATH and all(len(part) <= _LONGEST_NAME for part in saved.split(b"/"))
        if fits and b"\0" not in saved:
            return Path(path)
    raise InputError(
        f"{str(given)[:80]!a} is too long for a path, or holds a character that none can. Check it."
    )


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{shown(path)}: cannot be read ({error.strerror}).") from None
    return decode(data, source=shown(path))


def decode(data: bytes, *, source: str) -> str:
    """The text, with Unix line ends and no byte order mark."""
    for encoding in likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        # Windows-1252 accepts nearly any bytes; a run of accented letters means another alphabet.
        if "\0" not in text and not (encoding == "cp1252" and _WESTERN_LETTERS.search(text)):
            return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{source}: is not text in an encoding that can be told for sure. Save it as UTF-8.")


def likely_encodings(data: bytes) -> Iterator[str]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            yield encoding
            return
    if data.count(0) * 4 > len(data):
        yield "utf-16-le" if data[1::2].count(0) > data[::2].count(0) else "utf-16-be"
    yield "utf-8"
    yield "cp1252"


def parse_json(text: str, *, source: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(table := dict(pairs)) < len(pairs):
            key = next(key for key, times in Counter(key for key, _ in pairs).items() if times > 1)
            raise InputError(f'{place(source, text, key)}: "{key}" is given twice. Keep one.')
        return table

    try:
        return _shallow(json.loads(text, object_pairs_hook=without_repeats), source)
    except json.JSONDecodeError as error:
        where = f"{source}:{error.lineno}:{error.colno}"
        raise InputError(f"{where}: is not valid JSON ({error.msg}). {_json_fix(error)}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{source}: is nested too deeply, or holds too long a number.") from None


def _shallow(value: T, source: str) -> T:
    if deeper_than(value, limits.NESTING):
        raise too_deep(source)
    return value


def _json_fix(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not error.doc.strip():
        return 'The file is empty; begin with {"verifier": "your test command"}.'
    if pasted := paste_fix(error.doc, error.lineno):
        return pasted
    if (before.endswith(",") and rest[:1] in ("}", "]")) or "trailing comma" in error.msg:
        return "Remove the comma after the last item."
    if rest.startswith(("//", "/*", "#")):
        return "Remove the comment: JSON has none."
    if rest[:1] in ("'", "“", "”", "‘", "’") or "property name" in error.msg:
        return 'Put names and text in straight double quotes (").'
    if "escape" in error.msg:
        return "Write a backslash as \\\\."
    if "control character" in error.msg:
        return "Close the quotes on this line; a line break inside text is \\n."
    if not rest:
        return "Close the open bracket or brace."
    if "delimiter" in error.msg:
        return "Add the missing comma or colon before this place."
    return "Text needs double quotes; true, false and null are lower case; the file holds one object."


def paste_fix(text: str, line: int) -> str:
    """For a broken line that was copied from a web page or a chat. Else empty."""
    broken = "".join(text.split("\n")[line - 1 : line])
    if broken.lstrip().startswith("```"):
        return "Remove the ``` lines around it."
    if "\xa0" in re.sub(r'"[^"]*"', "", broken):
        return "Replace the no-break space on this line by a plain one."
    return ""


def parse_toml(text: str, *, source: str) -> dict[str, Any]:
    try:
        return _shallow(tomllib.loads(text), source)
    except tomllib.TOMLDecodeError as error:
        found = re.fullmatch(r"(.*) \(at line (\d+), column (\d+)\)", str(error))
        where, cause = (f"{source}:{found[2]}:{found[3]}", found[1]) if found else (source, str(error))
        fix = (found and paste_fix(text, int(found[2]))) or (
            "Give each key once."
            if "overwrite" in cause or "twice" in cause
            else 'Write one key = value a line, with text in straight quotes, as in purpose = "regression".'
        )
        raise InputError(f"{where}: is not valid TOML ({cause}). {fix}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{source}: is nested too deeply, or holds too long a number.") from None


def place(source: str, text: str, key: str) -> str:
    """`file:line` of the first JSON or TOML key of that name, else the file alone."""
    found = re.search(rf"""(?<![\w-])["']?{re.escape(key)}["']?\s*[:=\]]""", text)
    line = text.count("\n", 0, found.start()) + 1 if found else None
    return f"{source}:{line}" if line else source
