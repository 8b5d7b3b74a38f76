import os

import pytest

from runners.workspace import copying
from tests.support.suites import write_files

FILES = [
    ".hidden",
    "-n",
    *(f"flat/file {n}" for n in range(7)),
    *(f"src/package{n % 3}/part{n % 6}/módulo{n}.py" for n in range(18)),
]


def listing(root):
    paths = [root, *root.rglob("*")]
    return {
        path.relative_to(root): (
            path.lstat().st_mode,
            path.lstat().st_mtime_ns,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in paths
    }


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "_SHARE", 3)
    return write_files(tmp_path / "tree", {name: name for name in FILES})


def test_a_tree_that_is_copied_in_shares_is_the_same_tree(tree, tmp_path, monkeypatch):
    write_files(tree, {"src/not/counted": "too", "flat/nor this": ""})
    (tree / "src/empty").mkdir()
    (tree / "src/link").symlink_to("package0")
    (tree / "flat/dangling").symlink_to("nowhere")
    (tree / "-n").chmod(0o555)
    (tree / "src").chmod(0o750)
    os.utime(tree / "src/package1", (1, 1))
    shares, copy = [], copying._copy
    monkeypatch.setattr(copying, "_copy", lambda share, into: (shares.append(share), copy(share, into)))

    copying.copy_tree(tree, tmp_path / "copy", copying.count_files(FILES))

    assert listing(tmp_path / "copy") == listing(tree)
    assert len(shares) > 6 and max(map(len, shares)) == 3


def test_one_share_that_fails_fails_the_copy(tree, tmp_path, monkeypatch):
    copy = copying._copy

    def losing_a_file(share, into):
        if tree / "-n" in share:
            (tree / "-n").unlink()
        copy(share, into)

    monkeypatch.setattr(copying, "_copy", losing_a_file)

    with pytest.raises(OSError, match="-n"):
        copying.copy_tree(tree, tmp_path / "copy", copying.count_files(FILES))
