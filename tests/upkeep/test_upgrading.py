import sqlite3
from contextlib import closing

import pytest

from evalweb.core import startup, upgrading
from runners.failures import InputError
from tests.upkeep import kept


@pytest.mark.django_db
@pytest.mark.parametrize(("app", "refused"), [("traces", True), ("later", True), ("socialaccount", False)])
def test_a_newer_store_is_refused_on_either_database(app, refused):
    from django.db import connection
    from django.db.migrations.recorder import MigrationRecorder

    MigrationRecorder(connection).record_applied(app, "0999_future")

    if refused:
        with pytest.raises(InputError, match=rf"newer evalweb.*{app}\.0999_future.*Upgrade evalweb"):
            startup.start()
    else:
        startup.start()


def test_copies_do_not_pile_up_and_a_failing_upgrade_keeps_the_good_one(tmp_path, capsys):
    with closing(sqlite3.connect(database := tmp_path / "evalweb.sqlite3")) as store:
        store.execute("CREATE TABLE kept AS SELECT 1 AS one")

    for applied in (1, 2, 3, 3, 3):
        upgrading.keep_copy(database, {("app", str(number)) for number in range(applied)})

    copies = sorted(tmp_path.glob("before-upgrade/*"))
    assert [each.name for each in copies] == ["evalweb-schema-2.sqlite3", "evalweb-schema-3.sqlite3"]
    assert kept.rows_of(copies[0]) == {"kept": [{"one": 1}]}
    assert copies[0].stat().st_mode & 0o777 == 0o600
    assert str(copies[1]) in capsys.readouterr().err


def test_no_copy_means_no_upgrade(tmp_path):
    (tmp_path / "before-upgrade").write_text("in the way")

    with pytest.raises(InputError, match="cannot be copied .* Nothing was changed"):
        upgrading.keep_copy(tmp_path / "evalweb.sqlite3", set())


def test_the_first_release_cannot_take_its_lock_in_an_upgraded_folder(tmp_path):
    (tmp_path / "migrate.lock").touch()

    upgrading.shut_out_first_release(tmp_path)

    with pytest.raises(IsADirectoryError):
        (tmp_path / "migrate.lock").open("w")
