"""Brings Django up, and the data folder up to date. Every command does this first."""

import os
from pathlib import Path

import django
from django.apps import apps
from django.conf import settings
from django.db import DatabaseError, connection

from evalweb.core import ready_made, upgrading
from evalweb.core.migration_lock import sole_migrator
from evalweb.core.occupancy import entering
from runners.failures import InputError

_FIRST_OF_TEAMS = ("jobs", "0002_workers_and_needs")


def start(*, upgrade: bool = True) -> None:
    """Without `upgrade`, a team's database that is older than this program is refused."""
    if not apps.ready:
        set_up_django()
    if not hasattr(settings, "EVALWEB_HOME"):
        raise InputError(
            "This process already runs another Django project, and Django allows only one. "
            "Call `evalweb run --json` in a subprocess instead."
        )
    # Held for the check too: SQLite fails at once when two first connections both switch to WAL.
    with entering():
        bring_up_to_date(upgrade=upgrade)


def bring_up_to_date(*, keep_copy: bool = True, upgrade: bool = True) -> None:
    """The caller keeps this data folder's other processes out."""
    try:
        applied = applied_migrations()
        on_sqlite, name = connection.vendor == "sqlite", connection.settings_dict["NAME"]
        if on_sqlite and not applied and not connection.introspection.table_names():
            ready_made.create_tables()
            applied, keep_copy = applied_migrations(), False
        upgrading.refuse_newer(applied, f"The database {name}")
        if upgrading.shipped_migrations() - applied:
            from django.core.management import call_command

            if applied and on_sqlite and keep_copy:
                upgrading.keep_copy(Path(name), applied)
            with sole_migrator():
                if not (upgrade or on_sqlite):
                    _refuse_older(applied_migrations())
                call_command("migrate", verbosity=0, skip_checks=True)
        upgrading.shut_out_first_release(settings.EVALWEB_HOME)
    except DatabaseError as error:
        fix = (
            f"Check the file {connection.settings_dict['NAME']} and the room on its disk."
            if connection.vendor == "sqlite"
            else "Check EVALWEB_DATABASE_URL, and that the server is up."
        )
        raise InputError(f"The database cannot be opened: {str(error).strip()}\n{fix}") from None


def _refuse_older(applied: upgrading.Migrations) -> None:
    # Before that migration there was no team, and a worker upgraded the tables like any other command.
    if _FIRST_OF_TEAMS in applied and (ahead := sorted(upgrading.shipped_migrations() - applied)):
        raise InputError(
            f"This evalweb is newer than the team's database, which lacks {'.'.join(ahead[0])}. Nothing was "
            "changed. Upgrade the server and start it first, or install the server's version here."
        )


def set_up_django() -> None:
    # The variable may name the settings of the user's own application, whose tests will need it back.
    users_own = os.environ.get("DJANGO_SETTINGS_MODULE")
    os.environ["DJANGO_SETTINGS_MODULE"] = "evalweb.settings"
    try:
        django.setup()
    finally:
        del os.environ["DJANGO_SETTINGS_MODULE"]
        if users_own is not None:
            os.environ["DJANGO_SETTINGS_MODULE"] = users_own


def applied_migrations() -> set[tuple[str, str]]:
    if "django_migrations" not in connection.introspection.table_names():
        return set()
    with connection.cursor() as cursor:
        cursor.execute("SELECT app, name FROM django_migrations")
        return set(cursor.fetchall())
