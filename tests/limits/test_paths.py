"""Archives, patches, tasks and harnesses that try to reach a folder beside their own."""

import io
import json
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from types import SimpleNamespace

import pytest

from evalweb.authoring.exporting import ExportFormat, download, export_task
from evalweb.blobs import store
from evalweb.catalog.harness_files import unpack_skills
from evalweb.catalog.models import Harness
from evalweb.catalog.specs import TaskSpec
from evalweb.experiments.laying import Laying
from runners.failures import InputError
from runners.skills import find_skills
from runners.workspace import trees
from runners.workspace.copies import Workspace
from runners.workspace.git import GitError
from tests.support.exchange import diff
from tests.support.factories import make_task, make_user
from tests.support.suites import write_files, write_suite
from tests.support.trajectories import atif, bring

SECRET = "what lies outside"


@pytest.fixture
def outside(tmp_path):
    """Fails the test if anything in it changes."""
    folder = write_files(tmp_path / "outside", {"file": SECRET})
    yield folder
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"file": SECRET}


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "root").mkdir()
    return folder


def tar(*entries):
    """A name is a file; a (name, target) a symbolic link, or one of the type that follows."""
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as writer:
        for each in entries:
            name, target, kind = (
                (each, "", tarfile.REGTYPE) if isinstance(each, str) else (*each, tarfile.SYMTYPE)[:3]
            )
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode = kind, str(target), 0o6755
            writer.addfile(entry, io.BytesIO())
    return io.BytesIO(archive.getvalue())


def blob(*entries):
    return store.put_file(tar(*entries))


def test_a_tree_with_a_name_that_leads_out_is_refused(root, outside):
    for entry in [
        "../outside/new",
        "a/../../outside/new",
        f"{outside}/new",
        ".GIT/config",
        ("hard", outside / "file", tarfile.LNKTYPE),
        ("pipe", "", tarfile.FIFOTYPE),
    ]:
        with pytest.raises(InputError, match="outside the tree|not a plain file"):
            trees.unpack(tar(entry), root)
    assert list(root.iterdir()) == []


def test_a_trees_links_are_never_written_or_read_through(root, outside):
    entries = [("a", outside), "a/new", ("b", outside / "file"), "b", "c/file", ("c", outside)]

    written = trees.unpack(tar(*entries), root)

    assert set(written) == {"a/new", "b", "c"}
    assert (root / "b").lstat().st_mode == 0o100755


@pytest.mark.trials
def test_a_patch_stays_in_its_workspace(tmp_path, outside):
    workspace = Workspace(tmp_path)
    workspace.root.mkdir()
    (workspace.root / "link").symlink_to(outside)
    moved = "diff --git a/../outside/file b/x\nsimilarity index 100%\ncopy from ../outside/file\ncopy to x\n"

    for patch in [
        *(diff(path, "", "x\n") for path in ("../outside/new", "link/new", ".git/config")),
        diff("new", "", f"{outside}\n").replace("100644", "120000")
        + "\\ No newline at end of file\n"
        + diff("new/x", "", "x\n"),
        moved,
        moved.replace("../outside", "link"),
        moved.replace("../outside", str(outside)),
        moved.replace("copy from ../", "--- a/../"),
    ]:
        with pytest.raises(GitError):
            workspace.apply(patch.encode())
    workspace.apply((diff("own", "", "x\n")).encode())
    workspace.apply(moved.replace("../outside/file", "own").encode())
    assert {path.name for path in workspace.root.iterdir()} == {"link", "own", "x"}


def test_a_zips_own_name_does_not_choose_where_it_is_unpacked(db, root, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(root))
    with zipfile.ZipFile(tmp_path / "...zip", "w") as archive:
        archive.writestr("a.json", json.dumps(atif()))

    assert len(bring(tmp_path / "...zip").traces) == 1
    assert list(root.iterdir()) == []


@pytest.mark.parametrize("path", ["../x", "/x", "a\\..\\..\\x", ".git/hooks", "a\0"])
def test_a_tasks_paths_stay_inside(path):
    for settings in (
        {"cwd": path},
        {"tests_at": path},
        {"junit": path},
        {"source": {"commit": "a", "patch": path}},
    ):
        with pytest.raises(ValueError, match="inside the workspace"):
            TaskSpec(verifier="true", **settings)


@pytest.mark.parametrize("path", ["~nobody-here/x", "x" * 300, "a/" * 3000, "a\0", "\ud800"], ids=range(5))
def test_a_path_that_the_system_cannot_look_up_gets_a_clear_error(tmp_path, path):
    with pytest.raises(InputError, match="holds no skill|too long for a path"):
        find_skills([path], relative_to=tmp_path)


def test_a_cwd_that_is_a_link_out_runs_nothing(run, tmp_path, outside):
    suite = write_suite(tmp_path, cwd="away", setup=["touch new"])
    (suite / "tasks/add/repo/away").symlink_to(outside)

    assert '"cwd", away, is not a folder' in run(suite, agent=["mock"]).trials.get().message


@pytest.mark.parametrize("kind", [ExportFormat.evalweb, ExportFormat.harbor])
def test_an_export_neither_writes_nor_shows_what_a_link_leads_to(db, tmp_path, outside, kind):
    version = make_task("../../outside/new").current
    version.start_tree, version.hidden_tests = blob("calc.py"), blob("check.py")
    links = [(name, outside) for name in ("tests", "solution", "repo", "evalweb")]
    links += [
        (name, outside / "file")
        for name in ("task.json", "instruction.md", "start-tree.tar", ".dockerignore")
    ]

    for number, context in enumerate(
        [*(["Dockerfile", link] for link in links), [("Dockerfile", outside / "file")]]
    ):
        version.build_context = blob(*context)
        with suppress(InputError):
            export_task(version, tmp_path / "exports" / str(number), kind)

    exported = [
        path for path in (tmp_path / "exports").rglob("*") if path.is_file() and not path.is_symlink()
    ]
    assert len(exported) > 20 and not any(SECRET.encode() in path.read_bytes() for path in exported)
    version.build_context = ""
    name, file = download(version, kind, make_user())
    file.close()
    assert name == f"outside-new.{kind}.tar.gz"


def test_a_harness_neither_takes_nor_moves_a_file_from_outside(db, root, outside):
    for skills, files in [(["../../outside"], ""), (["a"], blob(("skills/a", outside)))]:
        with pytest.raises(InputError, match="outside the tree|is a link"):
            unpack_skills(Harness(options={"skills": skills}, files=files), root)

    box = SimpleNamespace(workspace=Workspace(root.parent))
    for path in ("../outside/file", str(outside / "file")):
        harness = Harness(agent_files={path: {"blob": store.put(b"x"), "executable": False}})
        with pytest.raises(InputError, match="outside the tree"):
            Laying(harness, make_task().current, box, None)
