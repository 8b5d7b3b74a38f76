"""The stores that releases wrote, and what each must show."""

import json
import math
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

from tests.support.command import Evalweb

HERE = Path(__file__).parent
RELEASES = sorted(file.stem for file in HERE.glob("stores/*.json"))
FIRST = "0.1.0"


def unpacked(release, folder):
    with tarfile.open(HERE / "stores" / f"{release}.tar.xz") as tar:
        tar.extractall(folder / "home", filter="data")
    return Evalweb(folder, folder / "home")


def record_of(release):
    return json.loads((HERE / "stores" / f"{release}.json").read_text())


def query(database, sql, *values):
    with closing(sqlite3.connect(database, isolation_level=None)) as store:
        store.row_factory = sqlite3.Row
        return [dict(row) for row in store.execute(sql, values)]


def rows_of(database):
    """By table, without Django's own bookkeeping and the search index."""
    tables = [each["name"] for each in query(database, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    left_out = ("sqlite_", "traces_words", "django_migrations", "django_content_type", "auth_permission")
    return {
        table: query(database, f"SELECT * FROM {table} ORDER BY 1")
        for table in tables
        if not table.startswith(left_out)
    }


def blobs_in(home):
    return {file.parent.name + file.stem for file in home.glob("blobs/*/*.zst")}


def differences(then, now, place=""):
    """A later release may add fields, and nothing else."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from differences(value, now.get(key, "(gone)"), f"{place} {key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{place} {index}")
    elif isinstance(then, float) and isinstance(now, float) and math.isclose(then, now, rel_tol=1e-14):
        return  # A sum's last digit depends on the order in which a database adds.
    elif then != now:
        yield f"{place}: {str(then)[:200]} is now {str(now)[:200]}"


def show(evalweb, record):
    """What the store answers at the record's addresses, and what was said on opening it."""
    (file := evalweb.folder / "record.json").write_text(json.dumps(record))
    argv = [sys.executable, HERE / "show_store.py", file]
    done = subprocess.run(argv, env=evalweb.env, cwd=evalweb.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def assert_shows_all(evalweb, release=FIRST):
    record = record_of(release)
    shown, said = show(evalweb, record)
    changed = list(differences(record["api"], shown["api"]))
    assert not changed, "\n".join(changed)
    for address, phrases in record["pages"].items():
        assert not str(shown["pages"][address]).startswith("status "), address
        assert [each for each in phrases if each not in str(shown["pages"][address])] == [], address
    return said
