"""JSON for whole conversations. pydantic's is several times as quick, but refuses lone surrogates."""

import json
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json


def parsed(text: str) -> Any:
    try:
        return from_json(text, cache_strings="keys")
    except ValueError:
        return json.loads(text)


def encoded(value: Any) -> bytes:
    try:
        return to_json(value)
    except PydanticSerializationError:
        return json.dumps(value).encode()
