"""Measures nesting before anything walks it recursively."""

from typing import Any

from runners import limits
from runners.failures import InputError


def deeper_than(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not levels or any(deeper_than(item, levels - 1) for item in items)


def too_deep(source: str) -> InputError:
    return InputError(f"{source}: is nested too deeply: more than {limits.NESTING} levels. Flatten it.")


def check_yaml(text: str, *, source: str, first_line: int = 1) -> None:
    """An alias counts as all that it repeats. Raises YAMLError for text that is no YAML."""
    import yaml

    values, sizes, open_at = 0, dict[str, int](), list[tuple[str | None, int]]()
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_at.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_at.pop()
            sizes[anchor or ""] = values - start
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_at):
                line = first_line + (event.start_mark.line if event.start_mark else 0)
                raise InputError(
                    f"{source}:{line}: is nested too deeply: the alias *{event.anchor} is inside what it "
                    "repeats. Remove it."
                )
            values += sizes.get(event.anchor or "", 1)
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
        if len(open_at) > limits.NESTING:
            raise too_deep(source)
        if values > limits.YAML_VALUES:
            raise InputError(
                f"{source}: holds more than {limits.YAML_VALUES:,} values, counting what its aliases "
                "repeat. Remove some."
            )
