"""Refuses a store that is newer than this program, and copies SQLite before an upgrade."""

import os
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

from django.apps import apps

from evalweb.core.version import __version__
from runners.failures import InputError

Migrations = set[tuple[str, str]]

COPIES_FOLDER = "before-upgrade"
# The second is for an upgrade that failed half-way, whose next try must not push out the good copy.
_COPIES_KEPT = 2
# These follow Django's version and the single sign-on settings, not evalweb's version.
_LIBRARIES = ("auth", "contenttypes", "sessions", "account", "socialaccount")
_NOTE = (
    "A newer evalweb has upgraded this data folder. This folder stops the first release, which would not\n"
    "notice. Upgrade evalweb, or see docs/backup.md for the way back.\n"
)


def shipped_migrations() -> Migrations:
    # File names are enough to see that nothing is new, and far quicker than loading the graph.
    return {
        (app.label, file.stem)
        for app in apps.get_app_configs()
        for file in Path(app.path).glob("migrations/0*.py")
    }


def refuse_newer(applied: Migrations, what: str) -> None:
    if unknown := sorted(each for each in applied - shipped_migrations() if each[0] not in _LIBRARIES):
        raise InputError(
            f"{what} was written by a newer evalweb: this one ({__version__}) does not know its migration "
            f"{'.'.join(unknown[0])}. Nothing was changed. Upgrade evalweb."
        )


def copy_sqlite(source: Path, target: Path) -> None:
    """As it is at one moment, while others go on writing. `target` must be new, or empty."""
    with closing(sqlite3.connect(source, timeout=20)) as database:
        database.execute("VACUUM INTO ?", [str(target)])


def keep_copy(database: Path, applied: Migrations) -> None:
    folder = database.with_name(COPIES_FOLDER)
    draft, copy = folder / "draft", folder / f"evalweb-schema-{len(applied)}.sqlite3"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        for stale in folder.glob("draft*"):
            stale.unlink()
        draft.touch(mode=0o600)
        copy_sqlite(database, draft)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(copy)
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"The database needs an upgrade, but cannot be copied to {folder} first ({error}). "
            "Nothing was changed. Make room on that disk, and try again."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    others = sorted(set(folder.glob("evalweb-schema-*.sqlite3")) - {copy}, key=os.path.getmtime, reverse=True)
    for old in others[_COPIES_KEPT - 1 :]:
        old.unlink()
    print(f"Upgrading the database. A copy of it as it was is in {copy}", file=sys.stderr, flush=True)


def shut_out_first_release(home: Path) -> None:
    """It never asks whether a store is newer, but before all else it opens this name as a file."""
    if not (obstacle := home / "migrate.lock").is_dir():
        with suppress(OSError):
            obstacle.unlink(missing_ok=True)
            obstacle.mkdir()
            (obstacle / "UPGRADE-EVALWEB.txt").write_text(_NOTE)
