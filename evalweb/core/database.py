"""Django's database settings: SQLite in the data folder, or the PostgreSQL that a URL names."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evalweb.core import extras
from runners.failures import InputError

# Within half a minute, where the system would take two hours.
_NOTICE_A_VANISHED_SERVER = {
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}


def database_settings(url: str | None, home: Path) -> dict[str, Any]:
    if not url:
        return {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": home / "evalweb.sqlite3",
            "OPTIONS": {
                # A transaction that reads before it writes would otherwise fail at once under contention.
                "transaction_mode": "IMMEDIATE",
                "timeout": 20,
                # Temporary files would go to the workspaces' disk, and no write could end while that is full.
                "init_command": "PRAGMA journal_mode=WAL;PRAGMA synchronous=NORMAL;PRAGMA temp_store=MEMORY;",
            },
            # A file, because an in-memory database locks differently between threads.
            "TEST": {"NAME": str(home / "test.sqlite3")},
        }
    import dj_database_url

    try:
        parsed: dict[str, Any] = dict(dj_database_url.parse(url.strip(), conn_health_checks=True))
    except ValueError:
        parsed = {}
    if parsed.get("ENGINE") != "django.db.backends.postgresql":
        raise InputError(
            "EVALWEB_DATABASE_URL is not a PostgreSQL URL. Write postgres://user:password@host/name, with "
            "special characters percent-encoded, or unset it to use SQLite."
        )
    if not find_spec("psycopg"):
        raise InputError(f"PostgreSQL needs the team extra: {extras.install_command('team')}")
    options: dict[str, Any] = {
        "connect_timeout": 10,
        **_NOTICE_A_VANISHED_SERVER,
        **parsed.get("OPTIONS", {}),
    }
    # In transaction mode a cursor does not outlive its transaction.
    pooled = bool(options.pop("pgbouncer", False))
    return parsed | {"OPTIONS": options, "DISABLE_SERVER_SIDE_CURSORS": pooled}
