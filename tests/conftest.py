import os

import pytest

from tests.support.command import evalweb, migrated_home
from tests.support.sandboxes import engine
from tests.support.stand_in import claude

__all__ = ["claude", "engine", "evalweb", "migrated_home"]
pytest_plugins = ["tests.support.services"]


def pytest_configure():
    from django.conf import settings

    # `admin_client` sets a password, and the real hasher takes a second for each.
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"run", "sandbox", "isolating"} & set(item.fixturenames):
            item.add_marker("trials")
        if {"db", "transactional_db"} & set(item.fixturenames) or item.get_closest_marker("django_db"):
            item.add_marker("database")
        # Browsers and agent CLIs keep time limits of their own, which a busy machine can miss.
        if os.environ.get("CI") and item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.flaky(reruns=1))


@pytest.fixture
def run(transactional_db, tmp_path, monkeypatch):
    """Runs a suite in this process, on its threads, and returns the experiment once it has ended."""
    from evalweb.experiments import launch, pipeline, planning, selection, waiting
    from evalweb.experiments.options import RunOptions
    from evalweb.jobs.threads import wait_for_pools

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pipeline, "FIRST_BACKOFF_S", 0.01)

    def run(suite, *, checked=True, wait=True, **given):
        options = RunOptions(**{"trials": 1} | given)
        plans = planning.plan(selection.choose_suites([str(suite)], options), options)
        experiments = launch.launch(plans, launcher="test", checked=checked)
        if wait:
            waiting.wait(experiments)
        return experiments[0]

    yield run
    wait_for_pools(30)
