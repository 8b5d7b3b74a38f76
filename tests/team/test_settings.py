import pytest

from evalweb.core.database import database_settings
from evalweb.core.signing import secret_key
from evalweb.experiments.needs import needs_of
from runners.failures import InputError
from tests.support.factories import make_experiment


def test_the_database_urls_options_beat_ours_and_a_pooler_is_no_option_of_postgresql(tmp_path):
    found = database_settings("postgresql://127.0.0.1/db?pgbouncer=true&connect_timeout=3", tmp_path)

    assert found["DISABLE_SERVER_SIDE_CURSORS"] and "pgbouncer" not in found["OPTIONS"]
    assert found["OPTIONS"]["connect_timeout"] == 3
    assert not database_settings("postgresql://127.0.0.1/db", tmp_path)["DISABLE_SERVER_SIDE_CURSORS"]


def test_a_given_secret_key_must_be_long(tmp_path):
    assert secret_key(f" {'k' * 64}\n", tmp_path) == "k" * 64
    with pytest.raises(InputError, match="openssl rand"):
        secret_key("secret", tmp_path)


def test_no_task_gets_a_way_into_the_stores(db, settings, tmp_path):
    version = make_experiment({"add-neg": "P"}).trials.get().version
    host = dict.fromkeys(["EVALWEB_DATABASE_URL", "EVALWEB_BLOB_URL", "ITS_OWN"], "value")
    version.spec = version.spec.model_copy(update={"pass_env": list(host)})
    settings.EVALWEB_BLOB_URL = str(tmp_path)

    needs = needs_of(version, host)

    assert list(needs.env) == ["ITS_OWN"] and tmp_path in needs.hidden
