"""Drafting trigger prompts, for `trigger --draft` and `init --skill`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalweb.cli import case_flags, drafts
from evalweb.cli.common import console, plain, print_json, say
from evalweb.cli.typed_flags import typed_flags

if TYPE_CHECKING:
    from evalweb.authoring.scaffold import DraftSuite
    from evalweb.skills.drafting import Draft
    from runners.skill_file import Skill

DEFAULT_AGE, DEFAULT_COUNT = "90d", 8

SkillFolder = Annotated[
    Path | None, typer.Option("--skill", metavar="DIR", help="From this skill's trigger prompts.")
]
Should = Annotated[
    list[str] | None, typer.Option(metavar="PROMPT", help="It should load the skill. Repeatable.")
]
ShouldNot = Annotated[
    list[str] | None, typer.Option(metavar="PROMPT", help="It should not load the skill. Repeatable.")
]


def write_triggers(
    skill: "Skill", spec: Path | None, siblings: Sequence[str] | None, flags: Mapping[str, Any]
) -> None:
    from evalweb.core.formats import count
    from evalweb.skills.drafting import new_draft
    from runners.failures import InputError
    from runners.skill_file import TRIGGERS_FILE
    from runners.textfiles import shown

    file, dry_run = spec or skill.folder / TRIGGERS_FILE, flags["dry_run"]
    if not dry_run:
        if os.path.lexists(file) and not flags["force"]:
            raise InputError(
                f"{shown(file)} already exists. Replace it with --force, or look with --dry-run."
            )
        check_writable(file)
    _fill(draft := new_draft(skill, siblings), flags)
    for note in draft.notes:
        say(note, style="yellow")
    if not dry_run:
        file.write_text(draft.text, encoding="utf-8")
        prompts = count(sum(map(len, draft.sides.values())), "prompt")
        again = f"evalweb trigger {shown(skill.folder)}{f' --spec {shown(spec)}' if spec else ''}"
        console(stderr=flags["as_json"]).print(
            plain(f"Wrote {prompts} to {shown(file)}. Read them, then: {again}")
        )
    if flags["as_json"]:
        sides = {
            side: [{"prompt": prompt, "origin": origin} for prompt, origin in prompts.items()]
            for side, prompts in draft.sides.items()
        }
        print_json({"file": str(file), "written": not dry_run, **sides, "notes": draft.notes})
    elif dry_run:
        console().print(plain(draft.text), end="")


def draft_suite(context: typer.Context, folder: Path, skill: "Skill") -> "DraftSuite":
    """For `init`. With no prompt of its own, the suite reads those beside the skill."""
    from evalweb.skills import drafting
    from runners.failures import InputError

    flags, draft = context.params, drafting.new_draft(skill)
    if flags["limit"] or flags["validate"]:
        raise InputError("--limit and --validate do not apply to trigger prompts. Leave them out.")
    if flags["draft_model"] and flags["draft"] is None:
        raise InputError("--draft-model does nothing without --draft. Add that, or leave it out.")
    drafting.add_given(draft, flags["should"] or [], flags["should_not"] or [])
    if flags["draft"] is not None:
        _fill(draft, {**flags, "n": DEFAULT_COUNT, "since": DEFAULT_AGE, "no_traces": False})
    own_prompts = bool(flags["should"] or flags["should_not"] or flags["draft"] is not None)
    suite = drafting.as_suite(draft, folder, own_prompts=own_prompts)
    if not own_prompts and "k" not in typed_flags(context):
        suite.settings["trials"] = None  # The prompts' own `k` holds.
    return suite


def _fill(draft: "Draft", flags: Mapping[str, Any]) -> None:
    from evalweb.authoring import sessions
    from evalweb.authoring.filters import parse_age
    from evalweb.skills import drafting

    since, repo = parse_age(flags["since"]), sessions.repository_named(flags["repo"])
    if not flags["no_traces"]:
        drafts.look_for_sessions(since, repo)
        drafting.add_from_sessions(draft, list(sessions.select(since=since, repo=repo)), flags["n"])
    if any(draft.lacking(flags["n"]).values()):
        drafting.fill_by_model(draft, case_flags.drafter(flags["draft"], flags["draft_model"]), flags["n"])


def check_writable(file: Path) -> None:
    """Before any model is paid for what it will hold."""
    from runners.failures import InputError

    if (
        file.is_dir()
        or not file.parent.is_dir()
        or not os.access(file if file.exists() else file.parent, os.W_OK)
    ):
        raise InputError(f"{file} cannot be written. Name a file in a folder that exists and is yours.")
