"""The sessions that agents have kept on this machine."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalweb.cli.common import Json, Yes, command, console, plain, print_json, say
from evalweb.cli.drafts import look_for_sessions, session_named

if TYPE_CHECKING:
    from evalweb.authoring.candidates import Candidate
    from evalweb.authoring.models import Session

app = typer.Typer()
session_app = typer.Typer(
    help="List, flag, share and purge your agents' sessions.",
    epilog="Example: evalweb session list",
    no_args_is_help=True,
)

_USUAL_AGE = "14d"
Since = Annotated[str, typer.Option(metavar="AGE", help="How far back: 30m, 12h, 7d, 2w.")]
Limit = Annotated[int, typer.Option(metavar="N", min=1, max=10**6, help="At most this many.")]
Repo = Annotated[
    str | None,
    typer.Option(metavar="DIR|all", help="Default: this repository; outside of one, all."),
]
SessionId = Annotated[
    str,
    typer.Argument(
        metavar="SESSION", help="Its id or the agent's, the start of one, or `latest` (in this repository)."
    ),
]


@app.command(epilog="Example: evalweb candidates --since 7d --all")
def candidates(
    since: Since = _USUAL_AGE,
    limit: Limit = 10,
    repo: Repo = None,
    flagged: Annotated[bool, typer.Option("--flagged", help="Only those that were flagged.")] = False,
    with_others: Annotated[
        bool, typer.Option("--all", help="Also list those that cannot be tasks, and why.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Rank your agents' recent sessions by how good a task each would make."""
    with command(as_json):
        from evalweb.authoring import sessions
        from evalweb.authoring.candidates import rank
        from evalweb.authoring.filters import parse_age

        age, root = parse_age(since), sessions.repository_named(repo)
        warnings = look_for_sessions(age, root)
        found = sessions.select(since=age, repo=root, where="is:flagged" if flagged else "")
        ranking = rank(found, limit=limit, with_others=with_others)
        others = ranking.others if with_others else []
        if as_json:
            documents = [_candidate_document(each) for each in (*ranking.candidates, *others)]
            print_json({"candidates": documents, "sessions": len(found), "warnings": warnings})
            return
        for each in ranking.candidates:
            _print(each.session, ", ".join(each.reasons), with_repository=not root, score=each.score)
        if others:
            console().print("These cannot be tasks:\n", style="bold")
        for each in others:
            _print(each.session, " ".join(each.obstacles), with_repository=not root)
        if not found:
            _say_none("flagged session" if flagged else "session", since, root)
        elif ranking.candidates:
            say(f"Make a task of the first: evalweb new {ranking.candidates[0].session.pk}")
        if found and not ranking.candidates and not with_others:
            say("No session here can be a task. Add --all to see why.")
        elif left_out := len(found) - len(ranking.candidates) - len(others):
            flags = "a higher --limit" if with_others else "--all and a higher --limit"
            say(f"{left_out:,} of {len(found):,} not shown. To see them, add {flags}.", style="dim")


@session_app.command("list", epilog="Example: evalweb session list --where 'agent:codex is:red'")
def list_(
    where: Annotated[str, typer.Option(metavar="QUERY", help="A filter, as on the Sessions page.")] = "",
    since: Since = _USUAL_AGE,
    limit: Limit = 20,
    repo: Repo = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """List sessions, newest first."""
    with command(as_json):
        from evalweb.authoring import sessions
        from evalweb.authoring.filters import parse_age
        from evalweb.cli.report import dashboard_link

        age, root = parse_age(since), sessions.repository_named(repo)
        # Built first, so that a mistake in the filter is told before the disk is read.
        found = sessions.select(since=age, repo=root, where=where, limit=limit)
        warnings = look_for_sessions(age, root)
        if as_json:
            print_json({"sessions": [_document(session) for session in found], "warnings": warnings})
            return
        for session in found:
            states = ("failed", "flagged", "shared")
            _print(
                session,
                ", ".join(name for name in states if getattr(session, name)),
                with_repository=not root,
            )
        if found:
            say(f"Replay them: {dashboard_link('/sessions/')}")
        else:
            _say_none("matching session" if where else "session", since, root)


@session_app.command(epilog="Example: evalweb session flag latest")
def flag(
    reference: SessionId,
    undo: Annotated[bool, typer.Option("--undo", help="Take the flag off.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Mark a session as worth a task."""
    with command(as_json):
        from evalweb.authoring import sessions

        sessions.flag(session := _named(reference), not undo)
        _report(session, "No longer flagged." if undo else "Flagged.", as_json)


@session_app.command(epilog="Example: evalweb session share ses_01k2m")
def share(
    reference: SessionId,
    undo: Annotated[bool, typer.Option("--undo", help="Make it private again.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Let everyone who can sign in to the dashboard see a session."""
    with command(as_json):
        from evalweb.accounts.tokens import owner
        from evalweb.authoring import sessions
        from evalweb.cli.report import dashboard_link

        sessions.share(session := _named(reference), not undo, by=owner())
        _report(session, "Private again." if undo else f"Shared: {dashboard_link(session.trace)}", as_json)


@session_app.command(epilog="Example: evalweb session purge ses_01k2m")
def purge(reference: SessionId, yes: Yes = False, as_json: Json = False) -> None:
    """Delete evalweb's copy of a session for good. It is not captured again; the agent's own file stays."""
    with command(as_json):
        from evalweb.cli.traces import purge_after_asking

        purge_after_asking(_named(reference).trace, yes=yes, as_json=as_json)


def _named(reference: str) -> "Session":
    from evalweb.authoring.sessions import find_session, repository_named
    from evalweb.core.ids import NotFound

    if reference != "latest":
        with suppress(NotFound):
            return find_session(reference)
    return session_named(reference, repository_named(None))


def _document(session: "Session") -> dict[str, Any]:
    from evalweb.authoring.session_documents import SessionDocument

    return SessionDocument.from_orm(session).model_dump(mode="json")


def _candidate_document(candidate: "Candidate") -> dict[str, Any]:
    start = candidate.start
    return _document(candidate.session) | {
        "can_be_task": not candidate.obstacles,
        "score": candidate.score,
        "reasons": candidate.reasons,
        "obstacles": candidate.obstacles,
        "start": {"commit": start.commit, "exact": start.exact, "reason": start.reason},
    }


def _print(session: "Session", details: str, *, with_repository: bool, score: int | None = None) -> None:
    out = console()
    facts = [session.agent, f"{session.ended_at.astimezone():%Y-%m-%d %H:%M}"]
    facts += [session.repository_name] if with_repository and session.cwd else []
    facts += [] if score is None else [f"score {score}"]
    out.print(session.pk, style="bold", end="  ")
    out.print(plain("  ".join(facts)), style="dim")
    out.print(plain(f"  {session}"))
    out.print(plain(f"  {details}\n") if details else "", style="cyan")


def _report(session: "Session", done: str, as_json: bool) -> None:
    if as_json:
        print_json(_document(session))
    else:
        say(f"{session.pk}  {session}\n{done}")


def _say_none(noun: str, since: str, root: Path | None) -> None:
    from evalweb.authoring.places import usual_places

    wider = "a longer --since, or --repo all" if root else "a longer --since"
    say(f"There is no {noun} from the last {since}{f' in {root}' if root else ''}. Try {wider}.")
    say(f"Looked in {', '.join(str(place.folder) for place in usual_places())}", style="dim")
