"""Every later release is held to the stores in stores/. `make_store.py` adds one."""

import json
import re

import pytest
import zstandard
from django.apps import apps

from evalweb.blobs import references
from evalweb.upkeep.archive import is_whole
from tests.upkeep import kept

pytestmark = pytest.mark.slow
DIGEST = re.compile("[0-9a-f]{64}")
# A diagnosis tells pieces of work apart by it, and reads the patch through the attempt.
LABEL = re.compile('"work": "[0-9a-f]{64}"')


@pytest.mark.parametrize("release", kept.RELEASES)
def test_a_store_that_a_release_wrote_opens_whole(release, tmp_path):
    evalweb = kept.unpacked(release, tmp_path)
    database = evalweb.home / "evalweb.sqlite3"
    rows, blobs = kept.rows_of(database), kept.blobs_in(evalweb.home)
    migrations = kept.query(database, "SELECT * FROM django_migrations")

    said = kept.assert_shows_all(evalweb, release)

    if kept.query(database, "SELECT * FROM django_migrations") != migrations:
        [copy] = evalweb.home.glob("before-upgrade/*")
        assert str(copy) in said
        assert kept.rows_of(copy) == rows
    now = kept.rows_of(database)
    # Signing in has changed these.
    for table, column in (("accounts_user", "last_login"), ("accounts_token", "last_used_at")):
        rows[table] = [{name: value for name, value in row.items() if name != column} for row in rows[table]]
    del rows["django_session"]
    assert list(kept.differences(rows, now)) == []
    assert kept.blobs_in(evalweb.home) == blobs
    assert_references_cover(now, evalweb.home)


def assert_references_cover(tables, home):
    """A digest that is anywhere in a row, and names a blob, is one that `references` finds in that row."""
    blobs, named = kept.blobs_in(home), set()
    for model in apps.get_models():
        for row in tables.get(model._meta.db_table, []):
            values = {name: row[name] for name in references.columns_of(model)}
            for name, value in values.items():
                if value and model._meta.get_field(name).get_internal_type() == "JSONField":
                    values[name] = json.loads(value)
            named |= (found := references.blobs_of_values(model, values))
            assert set(DIGEST.findall(LABEL.sub("", str(row)))) & blobs <= found, (model, row)
    assert len(named) > 20
    for digest in named:
        with (home / "blobs" / digest[:2] / f"{digest[2:]}.zst").open("rb") as blob:
            assert is_whole(blob, digest)
            blob.seek(0)
            content = zstandard.ZstdDecompressor().stream_reader(blob).read().decode(errors="replace")
        assert not set(DIGEST.findall(content)) & blobs, "A blob names another."
