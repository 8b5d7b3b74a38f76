"""Captured sessions, for pages, API and commands alike.

    since, repo = parse_age("14d"), repository_named(None)  # This checkout; "all" gives None.
    scanned = refresh(since=since, repo=repo)  # Only for a person's own command. Print `.warnings`.
    chosen = select(since=since, repo=repo, failed_or_flagged=True, limit=10)  # Or where="agent:codex".
    session = find_session("latest")
    events = [event.whole() for event in session.trace.events.order_by("seq")]

`user` is who asks, and sees their own sessions and the shared ones. By default it is the data folder's owner.
"""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from evalweb.accounts.models import User
from evalweb.accounts.tokens import owner
from evalweb.authoring.filters import parse_filter
from evalweb.authoring.models import FAILED, Session
from evalweb.authoring.origins import repository_around
from evalweb.authoring.places import usual_places
from evalweb.authoring.scanning import Scan, Scanned
from evalweb.core.ids import NotFound
from evalweb.core.storable import storable
from evalweb.traces.models import Trace
from evalweb.traces.privacy import traces_for
from runners.failures import InputError
from runners.textfiles import typed_path


def repository_named(folder: str | None) -> Path | None:
    """For `--repo`: the checkout around a folder, and None for "all". Unnamed, it is this one, if any."""
    if folder == "all":
        return None
    path = typed_path(folder or ".").resolve()
    if not path.is_dir():
        raise InputError(f'"{folder}" is not a folder. Give a repository\'s folder, or "all".')
    root = repository_around(str(path))
    return Path(root) if root else path if folder else None


def refresh(
    *,
    since: timedelta | None = None,
    repo: Path | None = None,
    progress: Callable[[Path], None] = lambda path: None,
) -> Scanned:
    """Reads this machine's agent folders. What it finds is private to the data folder's owner."""
    scan = Scan((timezone.now() - since).timestamp() if since is not None else 0, str(repo or ""), progress)
    for place in usual_places():
        scan.look_in(place)
    return scan.result


def why_not_refresh(user: User) -> str:
    """For a request to the server. Empty if this person may have its disk read."""
    if settings.EVALWEB_REDIS_URL:
        return "A team server does not look through its own disk. Run `evalweb candidates` where you work."
    return (
        "" if user.is_superuser else "Only the data folder's owner may look through this machine's sessions."
    )


def select(
    *,
    since: timedelta | None = None,
    repo: Path | None = None,
    where: str = "",
    failed_or_flagged: bool = False,
    limit: int | None = None,
    user: User | None = None,
) -> QuerySet[Session]:
    """Newest first. All conditions that are given must hold."""
    # No join, which SQLite would begin at the traces, few of which are sessions.
    seen = Exists(traces_for(user or owner()).filter(pk=OuterRef("trace")))
    rows = Session.objects.filter(seen, parse_filter(where))
    if since is not None:
        rows = rows.filter(ended_at__gte=timezone.now() - since)
    if repo:
        root = storable(str(repo))
        below = Q(cwd=root) | Q(cwd__startswith=f"{root}/")
        rows = rows.filter(Q(repository=root) | (Q(repository="") & below))
    if failed_or_flagged:
        rows = rows.filter(FAILED | Q(flagged=True))
    return rows.select_related("trace", "owner").order_by("-ended_at", "-pk")[:limit]


def find_session(reference: str, *, user: User | None = None, repo: Path | None = None) -> Session:
    """By our id, the agent's or the trace's, or the start of one. `repo` narrows only `latest`."""
    if reference == "latest":
        if session := select(user=user, repo=repo).first():
            return session
        raise NotFound(f"There is no session{f' of {repo}' if repo else ''} yet. Work with an agent first.")
    name = storable(reference).strip()
    named = Q(pk__startswith=name.lower()) | Q(trace__id__startswith=name.lower())
    matches = (
        list(select(user=user).filter(named | Q(agent_session_id__startswith=name))[:10]) if name else []
    )
    if not matches:
        raise NotFound(f'No session has the id "{name}". `evalweb candidates --all --repo all` lists them.')
    if len(matches) > 1:
        listed = "".join(f"\n  {session.pk}  {session}" for session in matches)
        raise InputError(f'"{name}" matches more than one session. Give more of the id:{listed}')
    return matches[0]


def flag(session: Session, flagged: bool) -> None:
    session.flagged = flagged
    Session.objects.filter(pk=session.pk).update(flagged=flagged)


def share(session: Session, shared: bool, *, by: User) -> None:
    if by != session.owner:
        raise InputError(f"Only its owner, {session.owner}, decides who sees this session.")
    session.trace.private_to = None if shared else by
    Trace.objects.filter(pk=session.trace_id).update(private_to=session.trace.private_to)
