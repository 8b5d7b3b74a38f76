"""Files that hold a test runner's settings among others. Only the runner's part of them is put back."""

import json
import re
import tomllib
from collections.abc import Collection
from typing import Any

SHARED_FILES = ("pyproject.toml", "setup.cfg", "package.json")
_IN_PYPROJECT = [
    *(("tool", runner) for runner in ("pytest", "tox", "coverage", "nose2")),
    ("project", "entry-points", "pytest11"),
    ("tool", "poetry", "plugins", "pytest11"),
]
_IN_SETUP_CFG = re.compile(
    r"\[\s*(tool:pytest|pytest|tox:|testenv|coverage:|nosetests|unittest)|.*\bpytest11\b", re.S
)
_IN_PACKAGE_JSON = ("jest", "jest-junit", "mocha", "ava", "tap", "c8", "nyc")
_TEST_SCRIPT = re.compile(r"(pre|post)?test(\W.*)?")

Keys = tuple[str, ...]


def with_runner_part(name: str, before: bytes | None, after: bytes, run: Collection[str]) -> bytes | None:
    """`after`, with the runner's part as it was `before`. `run`: the verifier's npm scripts."""
    try:
        old, new = (before or b"").decode("utf-8-sig"), after.decode("utf-8-sig")
        if name == "package.json":
            restored = _package_json(old, new, run)
        else:
            restored = _setup_cfg(old, new) if name == "setup.cfg" else _pyproject(old, new)
        return after if restored == new else restored.encode()
    except (ValueError, TypeError, RecursionError):
        # A runner may be more forgiving than this reader, so nothing of the edit can be trusted.
        return before


def npm_scripts(package_json: bytes | None) -> dict[str, Any]:
    try:
        scripts = _get(json.loads(package_json or b"{}"), ("scripts",))
    except (ValueError, RecursionError):
        return {}
    return scripts if isinstance(scripts, dict) else {}


def _package_json(old: str, new: str, run: Collection[str]) -> str:
    before, after = json.loads(old or "{}"), json.loads(new)
    had, has = npm_scripts(old.encode()), npm_scripts(new.encode())
    # Where there was no test script, writing one is work, and nothing is overridden.
    tests = [name for name in (*had, *has) if _TEST_SCRIPT.fullmatch(name)] if "test" in had else []
    parts = [*(("scripts", name) for name in (*run, *tests)), *((key,) for key in _IN_PACKAGE_JSON)]
    if not (changed := [keys for keys in parts if _get(before, keys) != _get(after, keys)]):
        return new
    for keys in changed:
        _put(after, keys, _get(before, keys))
    return json.dumps(after, indent=2, ensure_ascii=False) + "\n"


def _pyproject(old: str, new: str) -> str:
    import tomlkit

    before, after = tomllib.loads(old), tomllib.loads(new)
    if not (changed := [keys for keys in _IN_PYPROJECT if _get(before, keys) != _get(after, keys)]):
        return new
    document = tomlkit.parse(new)
    for keys in changed:
        _put(document, keys, _get(before, keys))
        _put(after, keys, _get(before, keys))
    # Editing keeps comments and layout, but can miss a table that is spread over the file.
    edited = tomlkit.dumps(document)
    return edited if tomllib.loads(edited) == after else tomlkit.dumps(after)


def _setup_cfg(old: str, new: str) -> str:
    def runners(text: str) -> list[str]:
        return [section.strip() for section in _sections(text) if _IN_SETUP_CFG.match(section)]

    if runners(old) == runners(new):
        return new
    others = "".join(section for section in _sections(new) if not _IN_SETUP_CFG.match(section))
    return "\n\n".join([others.rstrip(), *runners(old)]) + "\n"


def _sections(text: str) -> list[str]:
    # Lines end where Python says they do, as they do for pytest.
    return re.split(r"^(?=\[)", "\n".join(text.splitlines()) + "\n", flags=re.MULTILINE)


def _get(document: Any, keys: Keys) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _put(document: Any, keys: Keys, value: Any) -> None:
    for key in keys[:-1]:
        if key not in document:
            document[key] = {}
        document = document[key]
    if value is not None:
        document[keys[-1]] = value
    elif keys[-1] in document:
        del document[keys[-1]]
