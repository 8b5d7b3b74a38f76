import shutil

import pytest

from tests.support.command import Evalweb
from tests.upkeep import kept


@pytest.fixture(scope="session")
def backed_up(tmp_path_factory):
    """The first release's store, upgraded, with its backup.tar beside it. Only to be read."""
    evalweb = kept.unpacked(kept.FIRST, tmp_path_factory.mktemp("kept"))
    (launcher := evalweb.home / "adapters/own/launch").parent.mkdir()
    launcher.write_text("#!/bin/sh\n")
    launcher.chmod(0o755)
    evalweb.made = evalweb.json("backup", "backup.tar")
    return evalweb


@pytest.fixture
def filled(backed_up, tmp_path):
    """A copy of that store."""
    return Evalweb(tmp_path, shutil.copytree(backed_up.home, tmp_path / "home"))
