"""Which new files stay out of a patch. The start tree decides, so an agent cannot hide its own work."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_CACHES = (
    *("__pycache__/", "*.py[co]", "*.egg-info/", ".venv/", ".tox/", ".nox/", ".coverage"),
    *(".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/"),
    *("node_modules/", ".eslintcache", ".parcel-cache/", ".gradle/", ".DS_Store"),
)
_TOKEN = re.compile(r"(?<![^/])\*{2,}(?:/|$)|\*+|\[[!^]?\]?[^\]]*\]|\\.|.", re.DOTALL)


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    ignores: bool
    folders_only: bool


def _rules(lines: Iterable[str]) -> list[_Rule]:
    """The last first. Not pathspec's, which cannot judge a folder apart from its files as git does."""
    return list(_read(lines))[::-1]


def _read(lines: Iterable[str]) -> Iterator[_Rule]:
    for line in lines:
        text = re.sub(r"(?<!\\) +$", "", line)
        glob = text.removeprefix("!").removesuffix("/")
        if glob and not text.startswith("#"):
            anywhere = "" if "/" in glob else "(?:.*/)?"
            try:
                pattern = re.compile(anywhere + _TOKEN.sub(_as_regex, glob.removeprefix("/")), re.DOTALL)
            except re.error:
                continue
            yield _Rule(pattern, not text.startswith("!"), text.endswith("/"))


def _as_regex(token: re.Match[str]) -> str:
    text = token[0]
    if text.startswith("*"):
        if text.endswith("/"):
            return "(?:.*/)?"
        whole_name = token.end() == len(token.string) and token.string[: token.start()][-1:] in ("", "/")
        return ".*" if len(text) > 1 and whole_name else "[^/]*"
    if text.startswith("["):
        # An unclosed bracket does not compile, and git matches nothing with it either.
        return "(?!/)" + re.sub(r"^\[!", "[^", text[0] + text[1:].replace("[", r"\["))
    return "[^/]" if text == "?" else re.escape(text[-1])


class Patterns:
    """Lines of a .gitignore, for choosing files. Unlike in git, `!` can take a file back out of a folder."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._rules = _rules(lines)

    def match(self, path: str) -> bool:
        if not self._rules:
            return False
        folders = [path[:at] for at, character in enumerate(path) if character == "/"]
        for rule in self._rules:
            if any(map(rule.pattern.fullmatch, folders if rule.folders_only else [path, *folders])):
                return rule.ignores
        return False


class IgnoreRules:
    def __init__(self, start_tree: Path, files: Sequence[str]) -> None:
        folders = {f"{folder}/" for file in files for folder in PurePosixPath(file).parents}
        self._tracked = {*files, *folders}
        # Deepest first, as in git.
        self._of_folders = [
            (file.removesuffix(".gitignore"), _rules(_lines(start_tree / file)))
            for file in sorted(files, key=len, reverse=True)
            if PurePosixPath(file).name == ".gitignore" and not (start_tree / file).is_symlink()
        ]
        self._caches = _rules(_CACHES)
        self._ignored_folders: dict[str, bool] = {"": False}

    def hides(self, path: str) -> bool:
        """A folder's path ends in a slash."""
        return path not in self._tracked and self._ignored(path)

    def _ignored(self, path: str) -> bool:
        name, is_folder = path.removesuffix("/"), path.endswith("/")
        parent = name[: name.rfind("/") + 1]
        if parent not in self._ignored_folders:
            self._ignored_folders[parent] = self._ignored(parent)
        if self._ignored_folders[parent] or _verdict(self._caches, name, is_folder):
            return True
        for folder, rules in self._of_folders:
            if (
                name.startswith(folder)
                and (said := _verdict(rules, name.removeprefix(folder), is_folder)) is not None
            ):
                return said
        return False


def _verdict(rules: list[_Rule], name: str, is_folder: bool) -> bool | None:
    fitting = (
        rule for rule in rules if (is_folder or not rule.folders_only) and rule.pattern.fullmatch(name)
    )
    return next((rule.ignores for rule in fitting), None)


def _lines(file: Path) -> list[str]:
    return re.split(r"\r?\n", os.fsdecode(file.read_bytes()).removeprefix("\ufeff"))
