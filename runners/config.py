"""Where the data folder is, and settings from the shell and that folder's `.env`."""

import io
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from dotenv.parser import parse_stream

from runners.failures import InputError
from runners.textfiles import read_text, typed_path

_ALIASES = {
    "BENCH_EVAL_AGENT": "EVALWEB_AGENT",
    "BENCH_MODEL": "EVALWEB_MODEL",
    "BENCH_API_KEY": "EVALWEB_API_KEY",
    "BENCH_BASE_URL": "EVALWEB_BASE_URL",
    "BENCH_JUDGE_AGENT": "EVALWEB_JUDGE_PROVIDER",
    "BENCH_JUDGE_PROVIDER": "EVALWEB_JUDGE_PROVIDER",
    "BENCH_JUDGE_MODEL": "EVALWEB_JUDGE_MODEL",
    "BENCH_JUDGE_BASE_URL": "EVALWEB_JUDGE_BASE_URL",
    "BENCH_JUDGE_API_KEY": "EVALWEB_JUDGE_API_KEY",
    "BENCH_JUDGE_AUTH_TOKEN": "EVALWEB_JUDGE_AUTH_TOKEN",
}


def data_home() -> Path:
    return typed_path(os.environ.get("EVALWEB_HOME") or "~/.evalweb").absolute()


def environment() -> dict[str, str]:
    """The shell's variables over those of `.env`. An empty value counts as not set."""
    saved, shell = layers()
    return saved | shell


def layers() -> tuple[dict[str, str], dict[str, str]]:
    """The variables of `.env`, and the shell's."""
    return _with_aliases(_dotenv(data_home() / ".env")), _with_aliases(os.environ)


def _with_aliases(variables: Mapping[str, str]) -> dict[str, str]:
    given = {name: value for name, value in variables.items() if value.strip()}
    return {name: given[alias] for alias, name in _ALIASES.items() if alias in given} | given


def _dotenv(path: Path) -> dict[str, str]:
    return _parsed(read_text(path), path) if path.is_file() else {}


@lru_cache(maxsize=4)
def _parsed(content: str, path: Path) -> dict[str, str]:
    """Every trial asks for the settings, and the parser is slow."""
    variables = {}
    # Two files joined into one leave a byte order mark inside a name, and web pages have no-break spaces.
    saved = content.replace("\ufeff", "").replace("\xa0", " ")
    for binding in parse_stream(io.StringIO(saved)):
        curly = re.search(r"^[^=]*=\s*[“”„‘’]", binding.original.string) and binding.key
        if binding.error or curly or (binding.key and binding.value is None):
            # The line is not quoted: it may hold a key.
            text = binding.original.string
            line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            fix = 'Use straight quotes (").' if curly else "Write NAME=value, and close any quotes."
            raise InputError(f"{path}:{line}: cannot be read. {fix}")
        if binding.key and binding.value:
            variables[binding.key] = binding.value
    return variables
