"""Reads a skill's SKILL.md, and checks it against the Agent Skills format."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from runners.failures import InputError
from runners.nesting import check_yaml
from runners.textfiles import decode, paste_fix, shown, typed_path

FILE, TRIGGERS_FILE = "SKILL.md", "triggers.toml"
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_PLAIN_WITH_COLON = re.compile(r"""^([\w-]+):[ \t]+([^\s"'|>{].*(?::\s|:$).*|[\[@`*].*)$""", re.MULTILINE)
_LINK = re.compile(r"\]\(<?(?![a-z][\w+.-]*:|[#/~${])([^)\s>#]+)")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# JSON leaves these as they are, and YAML refuses them or reads them as a line break.
_NOT_LITERAL = re.compile(r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_MOST_LINES = 500


@dataclass(frozen=True)
class Skill:
    folder: Path
    name: str
    description: str
    text: str
    """All of its SKILL.md, as an agent is given it."""
    warnings: tuple[str, ...] = ()

    def described_as(self, description: str) -> "Skill":
        if not (description := description.strip()):
            raise InputError("The description is empty. Say what the skill does, and when to use it.")
        if description == self.description:
            raise InputError("B's description is the same as A's, so there is nothing to compare. Change it.")
        text = _with_field(self.text, "description", description)
        warnings = tuple(_too_long({"description": description}))
        return replace(self, description=description, text=text, warnings=warnings)

    def named(self, name: str) -> "Skill":
        return (
            self if name == self.name else replace(self, name=name, text=_with_field(self.text, "name", name))
        )


def read_skill(path: Path, *, any_folder: bool = False) -> Skill:
    """From its folder or its SKILL.md. Raises InputError if agents could not offer it."""
    path = typed_path(path).absolute()
    folder = path.parent if path.is_file() and path.name.casefold() == FILE.casefold() else path
    # Not always resolved: a skill is often a link, and its siblings lie beside the link.
    folder = folder.resolve() if ".." in folder.parts else folder
    source = shown(folder / FILE)
    try:
        saved = (folder / FILE).read_bytes()
    except OSError as error:
        inside = [each.parent.name for each in sorted(folder.glob(f"*/{FILE}"))]
        fix = f"Name one skill, such as {shown(folder / inside[0])}" if inside else "Name a skill's folder"
        raise InputError(f"{source}: cannot be read ({error.strerror}). {fix}.") from None
    text = decode(saved, source=source)
    fields, warnings = _fields(text, source)
    name, description = (_required(fields, key, source) for key in ("name", "description"))
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InputError(f'{source}: the name "{name[:80]}" cannot name a folder. Use letters and hyphens.')
    if saved.replace(b"\r\n", b"\n") != text.encode() or not text.startswith("---"):
        warnings.append(
            "It is not plain UTF-8 that begins with ---, so an agent may skip it. Trials get a clean copy."
        )
    if not any_folder and _normal(name) != _normal(folder.name):
        warnings.append(f'The name "{name}" is not its folder\'s, "{folder.name}". Make them the same.')
    warnings += _departures(fields, name, _FRONT_MATTER.sub("", text), folder)
    return Skill(folder, name, description, text.lstrip(), tuple(warnings))


def name_of(folder: Path) -> str:
    """The name by which agents know a skill that need not be sound."""
    try:
        return name_in((folder / FILE).read_bytes()) or folder.name
    except OSError:
        return folder.name


def name_in(saved: bytes) -> str | None:
    """The name in the front matter of a SKILL.md that need not be sound."""
    try:
        return _required(_fields(decode(saved, source=FILE), FILE)[0], "name", FILE)
    except InputError:
        return None


def _fields(text: str, source: str) -> tuple[dict[str, Any], list[str]]:
    if not (found := _FRONT_MATTER.match(text)):
        raise InputError(
            f"{source}:1: has no front matter. Begin with `name:` and `description:` between --- lines."
        )
    quoted = _PLAIN_WITH_COLON.sub(lambda line: f"{line[1]}: {_scalar(line[2].strip())}", found[1])
    warnings, line = list[str](), 1
    for attempt in (found[1], quoted):
        try:
            check_yaml(attempt, source=source, first_line=2)
            fields = yaml.load(attempt, Loader=yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            if not warnings and (mark := getattr(error, "problem_mark", None)):
                line = text.count("\n", 0, found.start(1)) + mark.line + 1
            warnings = ["A value needs quotes to be valid YAML, and a strict agent will skip the skill."]
        else:
            return fields if isinstance(fields, dict) else {}, warnings
    fix = paste_fix(found[1].replace("\n", " "), 1) or "Put the value in quotes, and indent with spaces."
    raise InputError(
        f"{source}:{line}: the front matter is not valid YAML. {fix.replace(' on this line', '')}"
    )


def _required(fields: dict[str, Any], key: str, source: str) -> str:
    if isinstance(value := fields.get(key), str) and value.strip():
        return value.strip()
    raise InputError(f"{source}: the front matter has no `{key}` that is text. Add it.")


def _normal(name: str) -> str:
    return unicodedata.normalize("NFKC", name)


def _too_long(fields: dict[str, Any]) -> Iterator[str]:
    for key, most in _LONGEST.items():
        if (length := len(str(fields.get(key, "")).strip())) > most:
            yield f"The {key} has {length:,} characters. The format allows {most:,}, and agents may cut it."


def _departures(fields: dict[str, Any], name: str, body: str, folder: Path) -> Iterator[str]:
    if name != name.lower() or not all(part.isalnum() for part in _normal(name).split("-")):
        yield "The name may hold only lower-case letters, digits and single hyphens between them."
    yield from _too_long(fields)
    if str(fields.get("disable-model-invocation")).lower() == "true":
        yield "`disable-model-invocation` keeps Claude Code from ever loading it by itself."
    if unknown := [key for key in fields if key not in _KEYS]:
        yield f"Not every agent knows {', '.join(f'`{key}`' for key in unknown)}: the format has no such key."
    if not body.strip():
        yield "It has no instructions below the front matter."
    if (lines := body.count("\n")) > _MOST_LINES:
        yield f"It has {lines:,} lines. Keep it under {_MOST_LINES}, and move the rest to references/."
    for link in dict.fromkeys(_LINK.findall(_CODE.sub("", body))):
        if len(link) < 200 and not (folder / link.replace("%20", " ")).exists():
            yield f"It links to {link}, which does not exist."


def _scalar(value: str) -> str:
    return _NOT_LITERAL.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def _with_field(text: str, key: str, value: str) -> str:
    """Every other byte stays."""
    found = _FRONT_MATTER.match(text)
    assert found
    entry = re.compile(rf"""^["']?{key}["']?[ \t]*:.*\n(?:\n*[ \t].*\n)*""", re.MULTILINE)
    block = entry.sub(lambda _: f"{key}: {_scalar(value)}\n", found[1])
    changed = text[: found.start(1)] + block + text[found.end(1) :]
    with suppress(InputError):
        if _fields(changed, FILE)[0] == _fields(text, FILE)[0] | {key: value}:
            return changed
    raise InputError(
        f"`{key}` cannot be replaced in this {FILE} without changing more. "
        f"Begin a line with `{key}:`, and indent the lines that continue it."
    )
