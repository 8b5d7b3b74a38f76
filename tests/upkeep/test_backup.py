import errno
import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import zstandard

from evalweb.blobs import store
from evalweb.catalog.models import Harness
from evalweb.core.upgrading import shipped_migrations
from evalweb.upkeep import archive, backing_up, databases
from runners.failures import InputError
from tests.support.command import Evalweb, trials_of
from tests.support.suites import eventually, write_suite
from tests.upkeep import kept

pytestmark = pytest.mark.slow
WAITING_SCRIPT = """
[[variants]]
[[variants.turns]]
calls = [{edit = "calc.py", old = "a - b", new = "a + b"}]
[[variants.turns]]
calls = [{shell = "touch FOLDER/began; until [ -e FOLDER/go ]; do sleep 0.1; done"}]
[[variants.turns]]
say = "Fixed."
"""


def test_a_backup_taken_during_a_run_replaces_another_store_and_the_run_resumes_there(
    evalweb, filled, backed_up, tmp_path
):
    write_suite(tmp_path, files={"solution/script.toml": WAITING_SCRIPT.replace("FOLDER", str(tmp_path))})
    running = evalweb.start("run", "calc", "-a", "mock", "-k", 1, "--sandbox", "local", "--allow-shell", "-y")
    eventually(lambda: (tmp_path / "began").exists() or running.poll() is not None, timeout_s=180)
    assert running.poll() is None, running.communicate()
    old_rows = kept.rows_of(filled.home / "evalweb.sqlite3")

    [experiment] = evalweb.json("backup", "during.tar")["unfinished_experiments"]

    assert "Stop it" in evalweb("restore", "during.tar", "--force", status=2).stderr
    assert "--force" in filled("restore", "during.tar", status=2).stderr
    restored = filled("restore", "during.tar", "--force").stderr
    assert f"evalweb resume {experiment}" in restored
    [aside] = filled.home.glob("before-restore-*")
    assert str(aside) in restored
    assert kept.rows_of(aside / "evalweb.sqlite3") == old_rows
    assert kept.blobs_in(aside) == kept.blobs_in(backed_up.home)
    assert (filled.home / "secret_key").read_text() == (evalweb.home / "secret_key").read_text()
    # The first process is still at work on its own store, which must not matter to this one.
    resuming = filled.start("resume", experiment, "-y", "--json")
    eventually(
        lambda: len(kept.query(filled.home / "evalweb.sqlite3", "SELECT 1 FROM experiments_attempt")) == 2
    )
    (tmp_path / "go").touch()
    [trial] = trials_of(json.loads(filled.finish(resuming).stdout)["experiments"][0])
    assert trial["outcome"] == "pass"
    evalweb.finish(running)


def test_everything_survives_the_way_from_sqlite_to_postgresql_and_s3_and_back(
    backed_up, tmp_path, postgres_server, migrated_database, blob_url
):
    team, laptop = Evalweb(tmp_path, tmp_path / "team"), Evalweb(tmp_path, tmp_path / "laptop")
    database_url = postgres_server.start().create_database(like=migrated_database)
    team.extra_env = {"EVALWEB_DATABASE_URL": database_url, "EVALWEB_BLOB_URL": blob_url}

    assert team.json("restore", backed_up.folder / "backup.tar")["kept_aside"] is None
    made = team.json("backup", "team.tar")
    kept.assert_shows_all(team)
    laptop("restore", "team.tar")

    assert (made["blobs"], made["lost_blobs"]) == (backed_up.made["blobs"], [])
    assert len(kept.blobs_in(laptop.home)) == made["blobs"]
    assert not (team.home / "blobs").exists()
    before, after = (comparable(each.home / "evalweb.sqlite3") for each in (backed_up, laptop))
    assert list(kept.differences(before, after)) == []
    assert (laptop.home / "secret_key").read_text() == "dummy-secret-key"
    assert (laptop.home / "adapters/own/launch").stat().st_mode & 0o777 == 0o700
    assert (tmp_path / "team.tar").stat().st_mode & 0o777 == 0o600
    with tarfile.open(tmp_path / "team.tar") as tar:
        assert ".env" not in tar.getnames()
    assert not [*team.home.glob("staging-*"), *laptop.home.glob("staging-*")]

    # The bucket is lost, and the database has moved on since the backup.
    team.extra_env["EVALWEB_BLOB_URL"] = str(tmp_path / "blobs")
    with psycopg.connect(database_url, autocommit=True) as database:
        database.execute("INSERT INTO catalog_project (name) VALUES ('later')")
    aside = team.json("restore", "team.tar", "--force")["kept_aside"]

    assert len(kept.blobs_in(tmp_path)) == made["blobs"]
    (unpacked := tmp_path / "aside").mkdir()
    archive.unpack(Path(aside, "backup.tar"), unpacked)
    later = "SELECT name FROM catalog_project WHERE name = 'later'"
    assert kept.query(unpacked / archive.DATABASE, later) == [{"name": "later"}]
    with psycopg.connect(database_url) as database:
        assert database.execute(later).fetchall() == []


def comparable(database):
    """PostgreSQL puts a JSON object's keys in an order of its own."""

    def read(value):
        return (
            json.loads(value) if str(value).startswith(("{", "[")) and value.endswith(("}", "]")) else value
        )

    rows = kept.rows_of(database)
    del rows["accounts_teamkey"]  # Only PostgreSQL makes one.
    return {
        table: [{key: read(value) for key, value in row.items()} for row in rows[table]] for table in rows
    }


def test_an_older_backup_is_migrated_in_place_of_a_damaged_store(tmp_path):
    old, evalweb = kept.unpacked(kept.FIRST, tmp_path / "old").home, Evalweb(tmp_path, tmp_path / "home")
    with closing(sqlite3.connect(old / "evalweb.sqlite3")) as database:
        applied = database.execute("SELECT app, name FROM django_migrations").fetchall()
    header = archive.Header(format=1, version="0.1.0", created_at="2026-01-05T10:00:00Z", migrations=applied)
    with (tmp_path / "old.tar").open("wb") as file, archive.writing(file, header) as writer:
        writer.add(archive.PACKED_DATABASE, zstandard.compress((old / "evalweb.sqlite3").read_bytes()))
        writer.add(archive.SECRET_KEY, b"dummy-secret-key")
    evalweb.home.mkdir()
    (evalweb.home / "evalweb.sqlite3").write_text("not a database " * 100)

    assert evalweb.json("restore", "old.tar", "--force")["experiments"] == 2

    now = kept.query(evalweb.home / "evalweb.sqlite3", "SELECT app, name FROM django_migrations")
    assert {tuple(each.values()) for each in now} >= shipped_migrations()
    [aside] = evalweb.home.glob("before-restore-*")
    assert (aside / "evalweb.sqlite3").read_text().startswith("not a database")


@pytest.mark.django_db(transaction=True)
def test_a_backup_that_fails_leaves_the_earlier_one_and_a_lost_blob_is_named(tmp_path, settings, monkeypatch):
    settings.EVALWEB_HOME = tmp_path / "home"
    settings.EVALWEB_HOME.mkdir()
    (folder := tmp_path / "backups").mkdir()
    whole, damaged, missing = (store.put(each) for each in (b"whole", b"damaged", b"missing"))
    for digest in (whole, damaged, missing):
        Harness.objects.create(digest=digest, files=digest)
    store.remove(missing)
    (settings.EVALWEB_HOME / "blobs" / damaged[:2] / f"{damaged[2:]}.zst").write_bytes(b"rot")

    made = backing_up.back_up(file := folder / "backup.tar")

    assert (made.blobs, made.lost_blobs) == (1, sorted([damaged, missing]))
    earlier, full = file.read_bytes(), OSError(errno.ENOSPC, "No space left on device")
    for error, raised in ((full, InputError), (KeyboardInterrupt(), KeyboardInterrupt)):

        def fail(_, error=error):
            raise error

        monkeypatch.setattr(databases, "copy_to", fail)
        with pytest.raises(raised):
            backing_up.back_up(file)
        assert [each.read_bytes() for each in folder.iterdir()] == [earlier]
        assert not list(settings.EVALWEB_HOME.glob("staging-*"))
    monkeypatch.undo()
    store.remove(whole)
    with pytest.raises(InputError, match="holds none of the database's blobs"):
        backing_up.back_up(file)
    file.write_text("my notes")
    with pytest.raises(InputError, match="is not a backup"):
        backing_up.back_up(file)
