import os
import subprocess
import sys

from runners.workspace.copies import Workspace
from runners.workspace.temporary import process_folder
from tests.support.suites import eventually


def test_a_large_workspace_is_gone_at_once_and_deleted_soon_after(tmp_path):
    (tmp_path / "precious").touch()
    workspace = Workspace.create()
    (workspace.root / "locked").mkdir(parents=True)
    for number in range(500):
        (workspace.root / "locked" / str(number)).touch()
    (workspace.root / "link").symlink_to(tmp_path)
    (workspace.root / "locked").chmod(0o500)

    workspace.discard()

    assert not workspace.folder.exists()
    eventually(lambda: not list(process_folder().glob("removing-*")))
    assert (tmp_path / "precious").exists()


def test_a_process_that_exits_at_once_leaves_no_workspace(tmp_path):
    script = """
from runners.workspace.copies import Workspace
for keep in (False, True, False):
    workspace = Workspace.create(keep=keep)
    (workspace.home / "key").write_text("secret")
    workspace.discard()
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)}, check=True)

    assert list(tmp_path.iterdir()) == []
