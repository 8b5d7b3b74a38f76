"""The tables of a new SQLite store, ready-made. Running every migration takes seconds.

`python -m evalweb.core.ready_made` prints the script from the migrations. Any that it lacks follow it.
"""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from django.db import connection

SCRIPT = Path(__file__).with_suffix(".sql")
_HEADING = "-- Generated from the migrations by `make schema`.\n"
# SQLite makes these by itself.
_IMPLIED = (
    "sqlite_*",
    "traces_words_config",
    "traces_words_data",
    "traces_words_docsize",
    "traces_words_idx",
)


def create_tables() -> None:
    """All or none, in a database that has none."""
    connection.ensure_connection()
    with connection.wrap_database_errors:
        try:
            connection.connection.executescript(f"BEGIN IMMEDIATE;\n{SCRIPT.read_text()}COMMIT;")
        finally:
            connection.connection.rollback()


def script_of(database: Path) -> str:
    with closing(sqlite3.connect(database)) as migrated:
        wanted = " AND ".join(["name NOT GLOB ?"] * len(_IMPLIED))
        made = migrated.execute(
            f"SELECT sql FROM sqlite_master WHERE {wanted} ORDER BY type != 'table', rowid", _IMPLIED
        ).fetchall()
        applied = migrated.execute("SELECT app, name FROM django_migrations ORDER BY id").fetchall()
    rows = ",\n".join(f"('{app}', '{name}', CURRENT_TIMESTAMP)" for app, name in applied)
    statements = [
        *(sql for (sql,) in made),
        f"INSERT INTO django_migrations (app, name, applied) VALUES\n{rows}",
    ]
    return _HEADING + "".join(f"{statement};\n" for statement in statements)


def _from_migrations() -> str:
    from django.core.management import call_command

    from evalweb.core.startup import set_up_django

    set_up_django()
    call_command("migrate", verbosity=0)
    return script_of(connection.settings_dict["NAME"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.clear()
        os.environ["EVALWEB_HOME"] = home
        print(_from_migrations(), end="")
