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
