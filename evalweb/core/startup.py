"""Brings Django up, and the data folder up to date. Every command does this first."""

import fcntl
import os
from pathlib import Path

import django
from django.apps import apps
from django.conf import settings
from django.db import DatabaseError, connection

from runners.failures import InputError


def start() -> None:
    if not apps.ready:
        set_up_django()
    if not hasattr(settings, "EVALWEB_HOME"):
        raise InputError(
            "This process already runs another Django project, and Django allows only one. "
            "Call `evalweb run --json` in a subprocess instead."
        )
    try:
        # Held for the check too: SQLite fails at once when two first connections both switch to WAL.
        with (settings.EVALWEB_HOME / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if _shipped_migrations() - _applied_migrations():
                from django.core.management import call_command

                call_command("migrate", verbosity=0, skip_checks=True)
    except DatabaseError as error:
        fix = (
            f"Check the file {connection.settings_dict['NAME']} and the room on its disk."
            if connection.vendor == "sqlite"
            else "Check EVALWEB_DATABASE_URL, and that the server is up."
        )
        raise InputError(f"The database cannot be opened: {str(error).strip()}\n{fix}") from None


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


def _shipped_migrations() -> set[tuple[str, str]]:
    # File names are enough to see that nothing is new, and far quicker than loading the graph.
    return {
        (app.label, file.stem)
        for app in apps.get_app_configs()
        for file in Path(app.path).glob("migrations/0*.py")
    }


def _applied_migrations() -> set[tuple[str, str]]:
    if "django_migrations" not in connection.introspection.table_names():
        return set()
    with connection.cursor() as cursor:
        cursor.execute("SELECT app, name FROM django_migrations")
        return set(cursor.fetchall())
