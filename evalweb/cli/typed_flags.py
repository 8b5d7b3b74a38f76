"""Tells the flags that were typed from those that have their default."""

import typer


def typed_flags(context: typer.Context) -> dict[str, str]:
    """By the parameter's name, each in its longest spelling."""
    return {
        each.name: max(each.opts, key=len)
        for each in context.command.params
        if each.name and getattr(context.get_parameter_source(each.name), "name", "") == "COMMANDLINE"
    }
