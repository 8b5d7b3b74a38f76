"""Backing the store up, restoring it, and pruning it."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalweb.cli.common import Json, Yes, ask, command, print_json, say

if TYPE_CHECKING:
    from evalweb.upkeep.backing_up import Contents

app = typer.Typer()


@app.command(epilog="Example: evalweb backup evalweb-backup.tar")
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An earlier backup there is replaced.")],
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Write the whole store to one file, while runs go on."""
    with command(as_json):
        from evalweb.core.formats import count, some_of
        from evalweb.upkeep.backing_up import back_up
        from runners.textfiles import typed_path

        made = back_up(typed_path(file))
        say(f"Wrote {file} ({_size(made.bytes)}): {_held(made.contents)}.")
        say(
            "Keep it private: it holds the secret key, password hashes and every trace. "
            "It does not hold .env, with your API keys.",
            style="dim",
        )
        if made.lost_blobs:
            lost = f"{count(len(made.lost_blobs), 'blob')} that the store had already lost"
            say(f"It lacks {lost}: {some_of([each[:12] for each in made.lost_blobs])}.", style="yellow")
        if as_json:
            figures = {"bytes": made.bytes, "blobs": made.blobs, "lost_blobs": made.lost_blobs}
            print_json({"file": str(file), **figures, **asdict(made.contents)})


@app.command(epilog="Example: EVALWEB_HOME=~/evalweb-new evalweb restore evalweb-backup.tar")
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `evalweb backup` wrote.")],
    force: Annotated[
        bool, typer.Option("--force", help="Replace a store that holds data. The old one is kept aside.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Bring a backup back, into SQLite or PostgreSQL."""
    with command(as_json, opening=False):
        from evalweb.upkeep import restoring
        from runners.textfiles import typed_path

        done = restoring.restore(typed_path(file), force=force)
        say(f"Restored the backup of {done.made_at:%Y-%m-%d %H:%M} UTC: {_held(done.contents)}.")
        if done.kept_aside:
            say(f"The store as it was is in {done.kept_aside}. Delete that once you are sure.")
        if done.secret_key_overridden:
            say("Your settings name another secret key than the backup's, so everyone must sign in again.")
        for experiment in done.contents.unfinished_experiments:
            say(f"This was still running. To go on with it: evalweb resume {experiment}")
        if as_json:
            aside = done.kept_aside and str(done.kept_aside)
            print_json({"made_at": done.made_at.isoformat(), "kept_aside": aside, **asdict(done.contents)})


@app.command(epilog="Example: evalweb prune --older-than 90d --dry-run")
def prune(
    older_than: Annotated[
        str, typer.Option(metavar="AGE", help="Of an attempt's end, such as 12h, 90d or 4w.")
    ] = "30d",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be freed.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Free old model-call bodies and snapshots. Verdicts, patches and steps stay."""
    with command(as_json):
        from evalweb.authoring.filters import parse_age
        from evalweb.core.formats import count
        from evalweb.upkeep import pruning

        plan = pruning.plan(parse_age(older_than))
        if plan.attempts:
            say(
                f"{count(plan.attempts, 'attempt')} ended before {plan.before:%Y-%m-%d %H:%M} UTC, with "
                f"{count(plan.model_calls, 'model call')} and {count(plan.snapshots, 'snapshot')}: "
                f"about {_size(plan.blob_bytes + plan.database_bytes)}."
            )
            say(
                "Once pruned, they cannot be rerun from a step. Verdicts, patches and steps stay.",
                style="dim",
            )
        else:
            say(f"No attempt that ended before {plan.before:%Y-%m-%d %H:%M} UTC is left to prune.")
        if plan.attempts and not (dry_run or yes or ask("Prune them? This cannot be undone.")):
            say("Nothing was pruned.")
            raise typer.Exit(1)
        freed = None if dry_run else pruning.prune(plan)
        if freed and (plan.attempts or freed.blob_bytes):
            say(
                f"Freed {_size(freed.blob_bytes)} of blobs and {_size(freed.database_bytes)} of the database."
            )
        if freed and freed.waiting_blobs:
            waiting = count(freed.waiting_blobs, "blob")
            say(f"Kept for now: {waiting}, new enough for running work to need. The next prune looks again.")
        if freed and plan.attempts and not freed.compacted:
            say("Trials are running, so the database's file keeps its size until the next prune.")
        if as_json:
            document = asdict(plan) | {"before": plan.before.isoformat(), "dry_run": dry_run}
            print_json(document | {"freed": freed and asdict(freed)})


def _held(contents: "Contents") -> str:
    from evalweb.core.formats import count

    counts = {"experiment": contents.experiments, "trial": contents.trials, "trace": contents.traces}
    return ", ".join(count(number, noun) for noun, number in counts.items())


def _size(number: int) -> str:
    from django.template.defaultfilters import filesizeformat

    return filesizeformat(number).replace("\xa0", " ")
