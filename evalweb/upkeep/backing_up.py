"""Writes the store, as it is at one moment, into one file."""

import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from django.conf import settings
from django.utils import timezone

from evalweb.accounts.team_key import adopt_team_key
from evalweb.blobs import holding, references, store
from evalweb.blobs.places import name_of
from evalweb.core.upgrading import shipped_migrations
from evalweb.core.version import __version__
from evalweb.experiments.models import Experiment, Trial
from evalweb.traces.models import Trace
from evalweb.upkeep import archive, databases, staging
from runners import zstd
from runners.failures import InfrastructureError, InputError


@dataclass
class Contents:
    experiments: int
    trials: int
    traces: int
    unfinished_experiments: list[str]


@dataclass
class Backup:
    contents: Contents
    blobs: int = 0
    bytes: int = 0
    lost_blobs: list[str] = field(default_factory=list)
    """Rows name them, but they were missing or damaged before the backup."""


def back_up(file: Path, *, needs_blobs: bool = True) -> Backup:
    """With `needs_blobs`, a store that holds none of its blobs is taken for a wrong setting."""
    _check_target(file)
    header = archive.Header(
        format=archive.FORMAT,
        version=__version__,
        created_at=timezone.now(),
        migrations=sorted(shipped_migrations()),
    )
    store.check()
    adopt_team_key()
    try:
        with (
            _replacing(file.resolve()) as draft,
            archive.writing(draft, header) as writer,
            staging.scratch_folder() as folder,
            holding.kept(),
        ):
            databases.copy_to(folder)
            with databases.opened(folder) as staged:
                backup = Backup(contents_of(staged))
                _add_blobs(writer, _distinct(references.blobs_in_use(staged), folder), backup)
            if needs_blobs and backup.lost_blobs and not backup.blobs:
                raise InfrastructureError(
                    f"No backup was written: {store.location()} holds none of the database's blobs. "
                    "Check EVALWEB_BLOB_URL."
                )
            _add_database(writer, folder)
            writer.add(archive.SECRET_KEY, settings.SECRET_KEY.encode())
            for name in archive.FOLDERS:
                _add_files(writer, Path(settings.EVALWEB_HOME, name), name)
    except store.BlobError:
        raise
    except (OSError, sqlite3.Error) as error:
        raise InfrastructureError(
            f"No backup was written: {error}. Check the room and rights in {file.absolute().parent} and in "
            f"{settings.EVALWEB_HOME}, where the database is copied first."
        ) from None
    backup.bytes = file.stat().st_size
    return backup


def contents_of(alias: str) -> Contents:
    experiments = Experiment.objects.using(alias).order_by("pk")
    return Contents(
        experiments=experiments.count(),
        trials=Trial.objects.using(alias).count(),
        traces=Trace.objects.using(alias).count(),
        unfinished_experiments=list(
            experiments.filter(status__in=Experiment.ACTIVE).values_list("pk", flat=True)
        ),
    )


def _check_target(file: Path) -> None:
    if file.exists() and not file.is_file():
        raise InputError(f"{file}: is not a file. Name one, such as evalweb-backup.tar.")
    if not file.absolute().parent.is_dir():
        raise InputError(f"{file}: its folder does not exist. Create it, or name another.")
    if file.exists() and file.stat().st_size and not archive.is_backup(file):
        raise InputError(f"{file}: exists and is not a backup, so it is left alone. Give another name.")
    if any(
        file.resolve().is_relative_to(Path(settings.EVALWEB_HOME, each).resolve()) for each in archive.FOLDERS
    ):
        raise InputError(f"{file}: is in a folder that is itself backed up. Name another.")


@contextmanager
def _replacing(file: Path) -> Iterator[IO[bytes]]:
    """A draft with mode 600, which takes the name only once it is whole and on disk."""
    with tempfile.TemporaryDirectory(prefix=".evalweb-draft-", dir=file.parent) as folder:
        (path := Path(folder, "draft")).touch(mode=0o600)
        with path.open("wb") as draft:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
        path.replace(file)


def _distinct(digests: Iterable[str], folder: Path) -> Iterator[str]:
    """On disk, since there may be millions."""
    with closing(sqlite3.connect(folder / "digests")) as seen:
        seen.execute("CREATE TABLE seen (digest TEXT PRIMARY KEY) WITHOUT ROWID")
        seen.executemany("INSERT OR IGNORE INTO seen VALUES (?)", ((digest,) for digest in digests))
        yield from (digest for (digest,) in seen.execute("SELECT digest FROM seen"))


def _add_blobs(writer: archive.Writer, digests: Iterable[str], backup: Backup) -> None:
    for digest in digests:
        try:
            with store.open_compressed(digest) as blob:
                if whole := archive.is_whole(blob, digest):
                    writer.add(f"blobs/{name_of(digest)}", blob)
        except store.MissingBlob:
            whole = False
        if whole:
            backup.blobs += 1
        else:
            backup.lost_blobs.append(digest)


def _add_database(writer: archive.Writer, folder: Path) -> None:
    with (folder / archive.DATABASE).open("rb") as plain, tempfile.TemporaryFile(dir=folder) as packed:
        zstd.pack(plain, packed)
        writer.add(archive.PACKED_DATABASE, packed)


def _add_files(writer: archive.Writer, path: Path, name: str, above: tuple[Path, ...] = ()) -> None:
    """A link is followed: what it leads to may not be on the machine that restores."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                writer.add(name, file, executable=os.access(path, os.X_OK))
        elif path.is_dir() and path.resolve() not in above:
            for child in sorted(path.iterdir()):
                _add_files(writer, child, f"{name}/{child.name}", (*above, path.resolve()))
    except FileNotFoundError:
        pass  # It went away just now.
