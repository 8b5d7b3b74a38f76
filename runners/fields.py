"""Field types for the files that people write: forgiving where the meaning is plain, else strict."""

import os
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("must be a variable's name: letters, digits and _")
    return name


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text.strip()


def _one_line(text: str) -> str:
    if not text.isprintable() or len(text) > 200:
        raise ValueError("must be one line of at most 200 printable characters")
    return text


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str | os.PathLike) else value)
NumberAsText = BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
NoBoolean = BeforeValidator(_no_boolean)

PathAsText = BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)

Text = Annotated[str, PathAsText, AfterValidator(_not_blank)]
Texts = Annotated[list[Text], OneOrMany]
Name = Annotated[Text, NumberAsText, AfterValidator(_one_line)]
Names = Annotated[list[Name], OneOrMany]
Variable = Annotated[str, AfterValidator(_variable_name)]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
