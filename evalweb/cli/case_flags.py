"""The flags of `init` for a suite of cases."""

import shlex
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from evalweb.cli.agent_flags import text_or_file
from evalweb.cli.common import say

if TYPE_CHECKING:
    from evalweb.authoring.case_suites import CaseChoices
    from evalweb.authoring.scaffold import DraftSuite
    from runners.judges.base import Judge


class MatchKind(StrEnum):
    exact = "exact"
    contains = "contains"
    regex = "regex"
    numeric = "numeric"
    json = "json"


def _flag(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Cases")


Cases = Annotated[str | None, _flag("--cases", "FILE", "JSONL, JSON or CSV of `input` and `expected`.")]
Command = Annotated[
    str | None, _flag("--command", "CMD", "Gets each input as JSON on stdin, and prints the answer.")
]
Url = Annotated[str | None, _flag("--url", "URL", "Each input is posted to it as JSON.")]
AnswerAt = Annotated[
    str | None, _flag("--answer-at", "PATH", "Where a JSON reply has the answer, as in choices.0.text.")
]
Match = Annotated[
    MatchKind | None,
    typer.Option(
        case_sensitive=False, help="How an answer is compared. Default: exact.", rich_help_panel="Cases"
    ),
]
Describe = Annotated[
    str | None,
    _flag("--describe", "TEXT|@FILE", "What the application should do, for the judge and --draft."),
]
Draft = Annotated[
    str | None,
    _flag("--draft", "[PROVIDER|JSON]", "A model (default: anthropic) adds 10 cases, or up to --limit."),
]
DraftModel = Annotated[str | None, _flag("--draft-model", "MODEL", "The model that drafts.")]


class WithOptionalDraft(TyperCommand):
    """Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        pairs = zip(args, [*args[1:], "-"], strict=False)
        filled = [
            "--draft=" if word == "--draft" and after.startswith("-") else word for word, after in pairs
        ]
        return super().parse_args(ctx, filled)


def draft_from_cases(flags: Mapping[str, Any], evals: Path) -> "DraftSuite":
    from evalweb.authoring.case_suites import from_cases
    from runners.failures import InputError
    from runners.textfiles import typed_path

    choices, model = _choices(flags, evals), None
    if flags["draft"] is not None:
        if not choices.description:
            raise InputError("--draft writes cases from a description. Add --describe TEXT or @FILE.")
        model = drafter(flags["draft"], flags["draft_model"])
    elif flags["draft_model"]:
        raise InputError("--draft-model does nothing without --draft. Add that, or leave it out.")
    elif not flags["cases"]:
        raise InputError("There are no cases. Add --cases FILE, or --describe TEXT with --draft.")
    file = typed_path(flags["cases"]).absolute() if flags["cases"] else None
    return from_cases(file, choices, drafter=model, limit=flags["limit"])


def draft_from_gsm8k(flags: Mapping[str, Any], source: str | None, evals: Path) -> "DraftSuite":
    from evalweb.authoring.case_suites import from_gsm8k

    return from_gsm8k(source, _choices(flags, evals), limit=flags["limit"])


def _choices(flags: Mapping[str, Any], evals: Path) -> "CaseChoices":
    from evalweb.authoring.case_suites import CaseChoices
    from runners.failures import InputError

    command, described = flags["application"], text_or_file(flags["describe"]) or ""
    answering = {"--command": command, "--url": flags["url"], "--agent": flags["agent"] or None}
    if len(named := [flag for flag, value in answering.items() if value is not None]) > 1:
        raise InputError(f"{' and '.join(named)} both say who answers. Give one.")
    if flags["answer_at"] and not (command or flags["url"]):
        raise InputError("--answer-at reads an application's reply. Add --command or --url.")
    # It will run at the project's root, and was typed for here.
    if command and command.strip() and (below := Path.cwd().relative_to(evals.parent)).parts:
        command = f"cd {shlex.quote(f'./{below}')} && {command}"
    match = flags["match"] and str(flags["match"])
    return CaseChoices(command, flags["url"], flags["answer_at"], match, described.strip() or None)


def drafter(given: str, model: str | None) -> "Judge":
    from runners import config
    from runners.failures import InputError
    from runners.judges import get_judge
    from runners.judges.settings import read_judge

    host = config.environment()
    try:
        settings = read_judge(given, host)
        judge = get_judge(settings.model_copy(update={"model": model or settings.model}), host)
    except InputError as error:
        said = str(error).replace("--judge", "--draft")
        raise InputError(f"--draft asks its model as a judge is asked. {said}") from None
    say(f"Drafting with {judge.description}", style="dim")
    return judge
