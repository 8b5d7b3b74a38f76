"""Reads a custom agent's `adapter.yaml`, and says where it is wrong."""

import re
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from runners.complaints import validated_in_depth
from runners.exporter_keys import EXPORTER_KEYS
from runners.failures import InputError
from runners.fields import AnyCase, Name, OneOrMany, Spec, Text, Variable
from runners.nesting import check_yaml
from runners.textfiles import paste_fix, read_text, shown, typed_path

_DEEPEST = 4
_Lines = dict[tuple[str, ...], int]


def _id(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9-]{1,31}", text):
        raise ValueError("must be 2 to 32 lower-case letters, digits and hyphens, and begin with a letter")
    return text


def _program(text: str) -> str:
    if "/" in text and not text.startswith(("/", "~/")):
        raise ValueError("must be a name on PATH, or an absolute path")
    if "/" not in text and " " in text:
        raise ValueError("must name one program; put its arguments into a script or into `extra_args`")
    return str(typed_path(text)) if "/" in text else text


def _inside(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not path.parts or text.startswith("~"):
        raise ValueError("must be a folder inside the workspace, such as .my-agent/skills")
    return str(path)


class _Table(Spec):
    model_config = ConfigDict(alias_generator=to_camel)


class Metadata(_Table):
    id: Annotated[Text, AfterValidator(_id)] = Field(examples=["my-agent"])
    version: Name = Field(examples=["1.0.0"])


class Install(_Table):
    kind: Annotated[Literal["none", "npm", "pip"], AnyCase] = Field(examples=["none"])
    package: Name | None = None
    version: Name | None = None


class Runtime(_Table):
    executable: Annotated[Text, AfterValidator(_program)] = Field(examples=["my-agent"])
    install: Install = Install(kind="none")


class Capabilities(_Table):
    single_turn: bool = False
    resume: bool = False
    structured_events: bool = False
    telemetry: bool = False
    skill_invocation_evidence: bool = False


class AdapterSpec(_Table):
    api_version: Literal["evalweb.agent/v1", "comet.eval.agent/v1alpha1"] = Field(
        examples=["evalweb.agent/v1"]
    )
    kind: Literal["EvalAgentAdapter"] = Field(examples=["EvalAgentAdapter"])
    metadata: Metadata = Field(examples=[{"id": "my-agent", "version": "1.0.0"}])
    runtime: Runtime = Field(examples=[{"executable": "my-agent"}])
    credentials: Annotated[list[Variable], OneOrMany] = []
    model_env: Variable | None = None
    base_url_env: Variable | None = None
    skills_dir: Annotated[Text, AfterValidator(_inside)] = ".claude/skills"
    capabilities: Capabilities = Field(examples=[{"singleTurn": True, "structuredEvents": True}])


def read_adapter(path: Path) -> AdapterSpec:
    return _checked(read_text(path), path)


@lru_cache(maxsize=16)
def _checked(text: str, path: Path) -> AdapterSpec:
    """Every trial asks for its agent, and the parser is slow."""
    source, lines = shown(path), _Lines()
    # Text copied from a web page has no-break spaces, which YAML does not count as spaces.
    data = _parse(text.replace("\xa0", " "), source, lines)

    def at(keys: list[str]) -> str:
        """A missing key is placed at the table that lacks it."""
        found = (lines.get(tuple(keys[:depth])) for depth in range(len(keys), 0, -1))
        return f"{source}:{next(filter(None, found), 1)}"

    credentials = data.get("credentials", [])
    for name in credentials if isinstance(credentials, list) else [credentials]:
        # Checked apart from the rest, whose complaints quote the value: this one may be a key.
        if not re.fullmatch(r"[A-Za-z_]\w*", str(name), re.ASCII):
            raise InputError(
                f'{at(["credentials"])}: "credentials" takes names of variables, never their values. '
                "Write, for example, [MY_AGENT_API_KEY]."
            )
    spec = validated_in_depth(AdapterSpec, data, at)
    if len(spec.credentials) > 2:
        raise InputError(f'{at(["credentials"])}: "credentials" names more than two variables. Keep two.')
    if spec.metadata.id != path.parent.name:
        raise InputError(
            f'{at(["metadata", "id"])}: the id "{spec.metadata.id}" is not the name of its folder, '
            f'"{path.parent.name}". Make them the same.'
        )
    if (install := spec.runtime.install).kind != "none" and not install.package:
        raise InputError(
            f'{at(["runtime", "install"])}: an install with {install.kind} needs "package". Add it.'
        )
    taken = {"HOME", "PATH", *EXPORTER_KEYS}
    declared = [("credentials", name) for name in spec.credentials]
    for key, name in [*declared, ("modelEnv", spec.model_env), ("baseUrlEnv", spec.base_url_env)]:
        if name in taken:
            raise InputError(f'{at([key])}: {name} already has another job. Give "{key}" its own variable.')
        taken |= {name} if name else set()
    return spec


def _parse(text: str, source: str, lines: _Lines) -> dict[str, Any]:
    """Every scalar stays text, so that version 1.10 does not become 1.1. Fills `lines` for each key."""

    def plain(node: yaml.Node, keys: tuple[str, ...]) -> Any:
        if len(keys) > _DEEPEST:
            raise InputError(f"{source}:{node.start_mark.line + 1}: is nested too deeply. Flatten it.")
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, (*keys, str(number))) for number, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            return node.value
        table = {}
        for key, value in node.value:
            inner, line = (*keys, str(key.value)), key.start_mark.line + 1
            if inner in lines:
                raise InputError(f'{source}:{line}: "{key.value}" is given twice. Keep one.')
            lines[inner] = line
            if not value.tag.endswith(":null"):
                table[inner[-1]] = plain(value, inner)
        return table

    try:
        check_yaml(text, source=source)
        root = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        line = mark.line + 1 if mark else text.count("\n", 0, getattr(error, "position", 0)) + 1
        usual = "Indent with spaces, close every bracket, and quote text that holds a colon or begins with @."
        raise InputError(
            f"{source}:{line}: is not valid YAML ({problem or 'it cannot be read'}). "
            f"{paste_fix(text, line) or usual}"
        ) from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{source}:1: holds no keys. Begin with `apiVersion: evalweb.agent/v1`.")
    data: dict[str, Any] = plain(root, ())
    return data
