"""Stores folders and commits as tree blobs."""

import hashlib
import io
import re
import tarfile
import tempfile
from pathlib import Path

from django.conf import settings

from evalweb.blobs import store
from evalweb.catalog.specs import Source
from runners.failures import InputError
from runners.textfiles import shown, typed_path
from runners.workspace import trees
from runners.workspace.commits import pack_commit
from runners.workspace.copies import Workspace
from runners.workspace.git import GitError, ask, create_repository, git

_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")
_FULL_SHA = re.compile(r"[0-9a-f]{40}")


def store_folders(*folders: Path, leave_out: tuple[str, ...] = ()) -> str:
    with tempfile.TemporaryFile() as archive:
        trees.pack(folders, archive, leave_out=leave_out)
        return store.put_file(archive)


def store_archive(file: Path) -> str:
    """Byte for byte, once it is known to unpack."""
    try:
        with file.open("rb") as archive, tempfile.TemporaryDirectory() as scratch:
            trees.unpack(archive, Path(scratch))
            archive.seek(0)
            return store.put_file(archive)
    except (OSError, tarfile.TarError) as error:
        raise InputError(f"{shown(file)}: is not a tree as `evalweb export` writes it ({error}).") from None


def store_source(source: Source, *, task_folder: Path, evals_folder: Path) -> tuple[str, str]:
    """The blob and the full id of the commit. `evals_folder` holds the answers, so it is left out."""
    try:
        if source.git and _URL.match(source.git):
            repository, commit = _fetched(source.git, source.commit)
        else:
            repository, commit = _local(task_folder / typed_path(source.git or "."), source.commit)
        leave_out = {"evals"}
        if top := ask(evals_folder, "rev-parse", "--show-toplevel"):
            inside = evals_folder.resolve().relative_to(Path(top).resolve())
            leave_out.add(
                str(inside if inside.name else task_folder.resolve().relative_to(Path(top).resolve()))
            )
        tree = _store_commit(repository, commit, sorted(leave_out))
        return _patched(tree, task_folder / source.patch) if source.patch else tree, commit
    except GitError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"git could not read it ({cause}). Check `git` and `commit`.") from None


def _local(folder: Path, revision: str) -> tuple[Path, str]:
    if not ask(folder, "rev-parse", "--git-dir"):
        raise InputError(
            f"{folder} is not in a git repository. Set `git` to one's URL, or its path from here."
        )
    commit = ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if not commit:
        raise InputError(
            f'the repository has no commit "{revision}". Fetch it (a shallow clone may lack it).'
        )
    return folder, commit


def _fetched(url: str, revision: str) -> tuple[Path, str]:
    mirror = _cache("remotes", url)
    if not mirror.exists():
        create_repository(mirror, "\tbare = true\n")
    if _FULL_SHA.fullmatch(revision) and ask(mirror, "cat-file", "-t", revision) == "commit":
        return mirror, revision
    git(
        "fetch",
        "--quiet",
        "--depth=1",
        "--no-tags",
        "--end-of-options",
        url,
        revision,
        cwd=mirror,
        as_user=True,
    )
    return _local(mirror, revision if _FULL_SHA.fullmatch(revision) else "FETCH_HEAD")


def _store_commit(repository: Path, commit: str, leave_out: list[str]) -> str:
    # Every run reads its suites again, and a commit's tree never changes.
    memo = _cache("commits", f"{commit} {leave_out}")
    if memo.exists() and store.exists(digest := memo.read_text()):
        return digest
    with tempfile.TemporaryFile() as archive:
        pack_commit(repository, commit, archive, leave_out=leave_out)
        digest = store.put_file(archive)
    memo.parent.mkdir(parents=True, exist_ok=True)
    memo.write_text(digest)
    return digest


def _patched(tree: str, patch: Path) -> str:
    if not patch.is_file():
        raise InputError(f'{patch.name} is missing. Put it back, or remove "patch".')
    diff = patch.read_bytes()
    memo = _cache("commits", f"{tree} {hashlib.sha256(diff).hexdigest()}")
    if memo.exists() and store.exists(digest := memo.read_text()):
        return digest
    copy = Workspace.create()
    try:
        copy.root.mkdir()
        trees.unpack(io.BytesIO(store.read(tree)), copy.root)
        copy.apply(diff)
        # The version must not depend on this machine's umask.
        for path in (each for each in copy.root.rglob("*") if not each.is_symlink()):
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
        memo.write_text(digest := store_folders(copy.root))
    except GitError as error:
        raise InputError(
            f"{patch.name} does not apply to the commit ({' '.join(str(error).split())})."
        ) from None
    finally:
        copy.discard()
    return digest


def _cache(kind: str, key: str) -> Path:
    name = hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()
    return Path(settings.EVALWEB_HOME, "cache", kind, name)
