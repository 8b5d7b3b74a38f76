"""What `evalweb doctor` says of the three settings of team mode."""

from collections.abc import Callable

from django.conf import settings
from django.db import connection

from evalweb.blobs import store
from evalweb.core.faults import redactor_of_machine
from evalweb.core.wake_ups import LAYER
from evalweb.jobs import roster
from evalweb.monitoring import stores
from runners.doctor.findings import Finding, Status
from runners.failures import InputError

Said = tuple[Status, str]


def check_team() -> list[Finding]:
    """Empty when none of them is set."""
    if connection.vendor == "sqlite" and not (settings.EVALWEB_REDIS_URL or settings.EVALWEB_BLOB_URL):
        return []
    return [_finding("database", _database), _finding("redis", _redis), _finding("blobs", _blobs)]


def _finding(name: str, check: Callable[[], Said]) -> Finding:
    try:
        return Finding(name, *check())
    except (InputError, OSError) as error:
        return Finding(name, Status.FAILED, redactor_of_machine()(str(error)))


def _database() -> Said:
    if connection.vendor == "sqlite":
        return Status.WARNING, "SQLite, which only this machine can use. A team sets EVALWEB_DATABASE_URL."
    stores.check_database()
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_setting('server_version'), current_setting('max_connections')::int")
        version, most = cursor.fetchone()
    said = f"PostgreSQL {version.split()[0]}, for up to {most} connections."
    pooled = connection.settings_dict["DISABLE_SERVER_SIDE_CURSORS"]
    if (places := roster.load().places) > 0.8 * most and not pooled:
        fix = "Each running trial holds one: raise max_connections, or add PgBouncer."
        return Status.WARNING, f"{said} The workers run up to {places} trials at once. {fix}"
    return Status.OK, said


def _redis() -> Said:
    if not settings.EVALWEB_REDIS_URL:
        return Status.SKIPPED, "EVALWEB_REDIS_URL is not set, so trials run where they are launched."
    stores.check_redis()
    if not (workers := roster.load().workers):
        return Status.WARNING, "It answers, but no worker is present. Start one with `evalweb worker`."
    polling = "" if LAYER in settings.CHANNEL_LAYERS else " Live views poll without it."
    return Status.OK, f"It answers. Workers present: {workers}.{polling}"


def _blobs() -> Said:
    store.check(writing=True)
    if not settings.EVALWEB_BLOB_URL:
        return (
            Status.WARNING,
            "They are in this data folder. To share them with other machines, set EVALWEB_BLOB_URL.",
        )
    return Status.OK, f"A blob was written to {store.location()}, read and removed."
