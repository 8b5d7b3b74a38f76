"""Turns a failed validation into lines that name the file, the place and the fix."""

import json
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from runners.failures import InputError

_EXPECTED = {
    "string_type": "text in quotes",
    "list_type": 'a list, such as ["a", "b"]',
    "dict_type": "a table of names and values",
    "model_type": "a table of names and values",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
}

S = TypeVar("S", bound=BaseModel)
T = TypeVar("T")


def validated(spec: type[S], data: dict[str, Any], locate: Callable[[str], str]) -> S:
    """`locate` gives the `file:line` of a key."""
    return validated_in_depth(spec, data, lambda path: locate(path[0] if path else ""))


def validated_in_depth(spec: type[S], data: dict[str, Any], locate: Callable[[list[str]], str]) -> S:
    """`locate` is given the keys that lead to the value, the outermost first."""
    try:
        return spec.model_validate(data)
    except ValidationError as error:
        lines = (f"{locate([*map(str, each['loc'])])}: {_complaint(spec, each)}" for each in error.errors())
        raise InputError("\n".join(lines)) from None


def _complaint(spec: type[BaseModel], error: ErrorDetails) -> str:
    if not error["loc"]:
        return f"{error['msg'].removeprefix('Value error, ')}. Check its keys."
    key = ".".join(str(part) for part in error["loc"] if isinstance(part, str) and part != "[key]")
    *outer, last = map(str, error["loc"])
    if error["type"] == "missing":
        examples = _fields(spec, outer)[last].examples
        example = f", for example {json.dumps(examples[0])}" if examples else ""
        return f'"{key}" is missing. Add it{example}.'
    if error["type"] == "extra_forbidden":
        nearest = get_close_matches(last.lower(), _fields(spec, outer), n=1, cutoff=0)[0]
        return f'"{key}" is not a known key. Did you mean "{nearest}"?'
    given = json.dumps(error["input"], default=str, ensure_ascii=False)[:60]
    if error["type"] in _EXPECTED:
        unit = " of seconds" if error["type"].startswith("float") and key.endswith("_s") else ""
        return f'"{key}" must be {_EXPECTED[error["type"]]}{unit}, not {given}.'
    rule = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f'"{key}" {rule} (it is {given}).'


def _fields(spec: type[BaseModel], path: list[str]) -> dict[str, FieldInfo]:
    """The keys that the table at `path` may have, as a file spells them."""
    fields = {field.alias or name: field for name, field in spec.model_fields.items()}
    # A number is a place in a list of tables.
    if not (path := [key for key in path if not key.isdigit()]):
        return fields
    kinds: list[Any] = [fields[path[0]].annotation, *get_args(fields[path[0]].annotation)]
    inner = next(kind for kind in kinds if hasattr(kind, "model_fields") and kind is not None)
    # In a table of tables, the next key is a name that the user chose.
    named = get_origin(kinds[0]) is dict
    return _fields(inner, path[2:] if named else path[1:])


def read_all(readers: Iterable[Callable[[], T]]) -> Iterator[T]:
    """Each reader's result. If any fails, one error at the end lists every complaint."""
    complaints: list[str] = []
    for read in readers:
        try:
            yield read()
        except InputError as error:
            complaints += str(error).splitlines()
    if complaints:
        raise InputError("\n".join(dict.fromkeys(complaints)))
