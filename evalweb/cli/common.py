"""What every command shares: its flags, its start, and how it reports bad input."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalweb.cli import completion, garbage

if TYPE_CHECKING:
    from rich.console import Console

Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON document on stdout, and nothing else there.")
]
Yes = Annotated[
    bool, typer.Option("-y", "--yes", help="Do not ask. An agent passes this only once its user approves.")
]
Sandbox = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        autocompletion=completion.sandboxes,
        help="bubblewrap, docker or local. Default: the first that works.",
    ),
]
ExperimentId = Annotated[
    str | None,
    typer.Argument(
        metavar="EXPERIMENT",
        autocompletion=completion.experiments,
        help="An id, the start of one, or `latest`. Default: all of the latest run.",
    ),
]


@contextmanager
def command(as_json: bool = False, *, opening: bool = True) -> Iterator[None]:
    """Opens the store, and turns whatever stops a command into a message and an exit status."""
    from runners.failures import InfrastructureError, InputError

    # A CI job that is cancelled, or a terminal that is closed, means the same as Ctrl-C. Not under nohup.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        from django.db import DatabaseError, InterfaceError

        from evalweb.core.home import create_env_file
        from evalweb.core.startup import set_up_django, start

        if env_file := create_env_file():
            say(f"Your settings and keys go in {env_file}", style="dim")
        if opening:
            start()
        else:
            set_up_django()
        garbage.loaded()
        yield
        return
    except KeyboardInterrupt:
        message, status = "Interrupted.", 130
    except InputError as error:
        message, status = str(error), 3 if isinstance(error, InfrastructureError) else 2
    except BrokenPipeError:
        raise
    except (OSError, DatabaseError, InterfaceError) as error:
        message, status = f"{error}\nCheck the database, and the room and rights in the data folder.", 3
    say(message, style="red")
    if as_json:
        print_json({"error": message})
    raise typer.Exit(status)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2), flush=True)


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="replace")
    # Names and messages are other people's text, so brackets and colons mean nothing. Logs have no edge.
    width = None if stream.isatty() else 200
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True, width=width)


def plain(text: str) -> str:
    """Without the control characters through which an agent's output could drive the terminal."""
    return "".join(letter if letter.isprintable() or letter in "\n\t" else "\ufffd" for letter in text)


def say(text: str = "", *, style: str | None = None) -> None:
    console(stderr=True).print(plain(text), style=style)


def ask(question: str) -> bool:
    from runners.failures import InputError

    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("There is no terminal to ask on. Add --yes to go ahead.")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
