"""Makes the store what a backup holds. All is unpacked, checked and migrated on the side first."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection
from django.utils import timezone

from evalweb.blobs import store
from evalweb.blobs.folder import Folder
from evalweb.core import occupancy
from evalweb.core.startup import bring_up_to_date
from evalweb.core.upgrading import shut_out_first_release
from evalweb.upkeep import archive, databases, staging
from evalweb.upkeep.backing_up import Contents, back_up, contents_of
from runners.config import environment
from runners.failures import InfrastructureError, InputError

_SQLITE_FILES = tuple(archive.DATABASE + ending for ending in ("", "-wal", "-shm"))
# The owner alone is no data: the first command makes one.
_SIGNS_OF_USE = {
    "catalog_project": "1=1",
    "traces_trace": "1=1",
    "catalog_harness": "1=1",
    "accounts_user": "NOT is_superuser",
}


@dataclass
class Restored:
    contents: Contents
    made_at: datetime
    kept_aside: Path | None
    secret_key_overridden: bool
    """A setting names another key than the backup's."""


def restore(file: Path, *, force: bool = False) -> Restored:
    """Django must be set up, but the store not opened: it may be damaged, or newer."""
    home = Path(settings.EVALWEB_HOME)
    if not file.is_file():
        raise InputError(f"{file}: there is no such file.")
    if not archive.is_backup(file):
        raise InputError(
            f"{file}: is not what `evalweb backup` writes. If you compressed it, unpack it first."
        )
    with occupancy.alone(), staging.scratch_folder() as folder:
        if (in_use := _holds_data(home)) and not force:
            raise InputError(
                f"The store of {home} holds data. Add --force to replace it (the old one is kept aside), "
                "or point EVALWEB_HOME at a new folder."
            )
        try:
            header = archive.unpack(file, folder)
        except OSError as error:
            raise InfrastructureError(
                f"{file} cannot be unpacked in {home} ({error.strerror}). Nothing was changed. "
                "Check the room on that disk."
            ) from None
        staging.prepare(folder)
        with databases.opened(folder) as staged:
            contents = contents_of(staged)
        key = (folder / archive.SECRET_KEY).read_text()
        overridden = environment().get("EVALWEB_SECRET_KEY", key).strip() != key
        aside = _install(folder, home, keep_old=in_use)
    return Restored(contents, header.created_at, aside, overridden)


def _holds_data(home: Path) -> bool:
    on_sqlite = connection.vendor == "sqlite"
    folders = [*archive.FOLDERS, *(["blobs"] if on_sqlite else [])]
    if any(path.is_file() for name in folders for path in (home / name).rglob("*")):
        return True
    try:
        with connection.cursor() as cursor:
            for table in _SIGNS_OF_USE.keys() & connection.introspection.table_names():
                cursor.execute(f"SELECT 1 FROM {table} WHERE {_SIGNS_OF_USE[table]} LIMIT 1")
                if cursor.fetchone():
                    return True
    except DatabaseError:
        if not on_sqlite:
            raise
        return True  # A damaged file may still be worth something.
    return False


def _install(folder: Path, home: Path, *, keep_old: bool) -> Path | None:
    on_sqlite, blobs = connection.vendor == "sqlite", home / "blobs"
    names = [archive.SECRET_KEY, *archive.FOLDERS]
    if not on_sqlite:
        bring_up_to_date()
    aside = Path(tempfile.mkdtemp(prefix=f"before-restore-{timezone.now():%Y%m%d-%H%M%S}-", dir=home))
    try:
        if keep_old and not on_sqlite:
            # Losing them may be the very reason for this restore.
            back_up(aside / "backup.tar", needs_blobs=False)
        if on_sqlite and not (settings.EVALWEB_BLOB_URL or blobs.is_symlink() or blobs.is_mount()):
            names.append("blobs")
        else:
            _add_blobs(folder)
        # What is renamed into place must be on the disk first.
        os.sync()
        if on_sqlite:
            connection.close()
            # The database leaves first and comes last, so it never lies beside the other store's files.
            names = [*_SQLITE_FILES, *names]
        with _replaced(names, folder, home, aside):
            if not on_sqlite:
                databases.load_from(folder)
    except BaseException:
        # The old store's backup stays: a commit whose answer was lost may have gone through.
        if not any(aside.iterdir()):
            aside.rmdir()
        raise
    shut_out_first_release(home)
    if not keep_old:
        shutil.rmtree(aside)
    return aside if keep_old else None


def _add_blobs(folder: Path) -> None:
    """Others may keep blobs in the same place, so none is removed."""
    store.check()
    for entry in (staged := Folder(folder / "blobs")).entries():
        if compressed := staged.open(entry.digest):
            with compressed:
                store.put_compressed(entry.digest, compressed)


@contextmanager
def _replaced(names: list[str], folder: Path, home: Path, aside: Path) -> Iterator[None]:
    """Moves what `home` has of these aside, and what `folder` has in. All is put back if anything fails."""
    moves = [(home / name, aside / name) for name in names]
    moves += [(folder / name, home / name) for name in reversed(names)]
    with ExitStack() as undo:
        for old, new in moves:
            if os.path.lexists(old):
                # Noted first, so that no Ctrl-C can come between a move and its note.
                undo.callback(_move_back, new, old)
                old.rename(new)
        yield
        undo.pop_all()


def _move_back(moved: Path, origin: Path) -> None:
    if not os.path.lexists(origin):
        moved.rename(origin)
