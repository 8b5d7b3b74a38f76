"""Reads `triggers.toml`: the prompts that should, and should not, make an agent load a skill."""

import hashlib
import os
import re
import unicodedata
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from evalweb.catalog.specs import Seconds
from evalweb.core.storable import storable
from runners.complaints import validated
from runners.failures import InputError
from runners.fields import NoBoolean, Spec, Text
from runners.skill_file import Skill, read_skill
from runners.textfiles import parse_toml, place, read_text, shown, typed_path

DEFAULT_TIMEOUT_S = 120.0


class Prompt(Spec):
    prompt: Text = Field(examples=["Write the release notes for 2.4"])


def _as_tables(given: Any) -> Any:
    entries = given if isinstance(given, list) else [given]
    return [{"prompt": each} if isinstance(each, str) else each for each in entries]


Prompts = Annotated[list[Prompt], BeforeValidator(_as_tables)]


class Triggers(Spec):
    k: Annotated[int, Field(ge=1, le=10_000), NoBoolean] | None = None
    timeout_s: Seconds | None = None
    should: Prompts = []
    should_not: Prompts = []

    @property
    def prompts(self) -> dict[str, bool]:
        """Whether each should load the skill."""
        return {each.prompt: side is self.should for side in (self.should, self.should_not) for each in side}


def skill_of_suite(folder: Path, path: str) -> Skill:
    return read_skill(Path(os.path.normpath(folder / typed_path(path.replace("\\", "/")))))


def read_triggers(file: Path, skill: Skill) -> Triggers:
    source = shown(file)
    if not file.exists():
        raise InputError(
            f"{source}: is missing. Write [[should]] and [[should_not]] tables with a `prompt` in it, "
            f"or have them drafted: evalweb trigger {shown(skill.folder)} --draft"
        )
    text = read_text(file)
    triggers = validated(Triggers, storable(parse_toml(text, source=source)), partial(place, source, text))
    check_prompts(triggers, skill.name, source)
    return triggers


def holds_prompts(file: Path) -> bool:
    """Whatever it is called: `--spec` takes any name."""
    try:
        return bool({"should", "should_not"} & parse_toml(read_text(file), source=file.name).keys())
    except InputError:
        return False


def check_prompts(triggers: Triggers, skill: str, source: str) -> None:
    seen: set[str] = set()
    for prompt in (each.prompt for each in [*triggers.should, *triggers.should_not]):
        if sameness(prompt) in seen:
            raise InputError(f'{source}: "{prompt[:80]}" is given twice. Keep one; `k` repeats a prompt.')
        seen.add(sameness(prompt))
        if calls_by_name(prompt, skill):
            raise InputError(
                f'{source}: "{prompt[:80]}" calls the skill by name. The CLI then loads it without asking '
                "the model, and leaves no evidence. Ask in plain words."
            )
    if not seen:
        raise InputError(f'{source}: holds no prompt. Add a [[should]] table with prompt = "…".')


def sameness(prompt: str) -> str:
    return " ".join(unicodedata.normalize("NFC", prompt).split())


def calls_by_name(prompt: str, skill: str) -> bool:
    return bool(re.search(rf"(?:\A\s*/|\$){re.escape(skill)}(?![\w/-])", prompt))


def task_name(prompt: str, should: bool) -> str:
    """The same wherever the prompt stands in its file, so that it keeps its history."""
    words = "-".join(re.findall(r"\w+", prompt.lower()))[:32].strip("-")
    digest = hashlib.sha256(prompt.encode()).hexdigest()[:6]
    return "-".join(filter(None, ["should" if should else "should-not", words, digest]))
