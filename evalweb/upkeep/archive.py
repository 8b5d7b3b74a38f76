"""The backup file: a tar that opens with what wrote it, and ends with a checksum of all before it."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pydantic import AwareDatetime, BaseModel

from evalweb.blobs.places import DamagedBlob, digest_of
from evalweb.blobs.reading import CheckedReader
from evalweb.core import upgrading
from runners import zstd
from runners.failures import InputError

FORMAT = 1
HEADER, CHECKSUM = "evalweb-backup.json", "checksum"
DATABASE, SECRET_KEY = "evalweb.sqlite3", "secret_key"
PACKED_DATABASE = f"{DATABASE}.zst"
# What else of the data folder cannot be made again.
FOLDERS = ("adapters", "session-trees", "demo")
_CHUNK, _LONGEST_NAME = 1 << 20, 255


class Header(BaseModel):
    format: int
    version: str
    created_at: AwareDatetime
    migrations: list[tuple[str, str]]


class _Hashing:
    """Adds what is read through it to the checksum."""

    def __init__(self, content: IO[bytes], member: tarfile.TarInfo, checksum: Any) -> None:
        self._content, self._checksum = content, checksum
        checksum.update(f"{member.name!a} {member.mode} {member.size}\n".encode())

    def read(self, size: int = -1, /) -> bytes:
        self._checksum.update(chunk := self._content.read(size))
        return chunk


class Writer:
    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar, self.checksum = tar, hashlib.sha256()

    def add(self, name: str, content: bytes | IO[bytes], *, executable: bool = False) -> None:
        content = io.BytesIO(content) if isinstance(content, bytes) else content
        member = tarfile.TarInfo(name)
        member.size, member.mtime = content.seek(0, io.SEEK_END), int(time.time())
        member.mode = 0o700 if executable else 0o600
        content.seek(0)
        self._tar.addfile(member, _Hashing(content, member, self.checksum))
        _forget_members(self._tar)


@contextmanager
def writing(file: IO[bytes], header: Header) -> Iterator[Writer]:
    with tarfile.open(fileobj=file, mode="w") as tar:
        writer = Writer(tar)
        writer.add(HEADER, header.model_dump_json().encode())
        yield writer
        writer.add(CHECKSUM, writer.checksum.hexdigest().encode())


def is_backup(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(len(HEADER)) == HEADER.encode()


def is_whole(blob: IO[bytes], digest: str) -> bool:
    """Whether these compressed bytes unpack to what that name says."""
    try:
        with CheckedReader(blob, digest, complaint="", closefd=False) as plain:
            while plain.read(_CHUNK >> 3):
                pass
    except DamagedBlob:
        return False
    return True


def unpack(file: Path, folder: Path) -> Header:
    """Checks every byte, and makes a data folder of the empty `folder`."""
    try:
        with tarfile.open(file, mode="r:") as tar:
            header = _unpack_members(tar, folder, str(file))
        with (folder / PACKED_DATABASE).open("rb") as packed, (folder / DATABASE).open("xb") as database:
            shutil.copyfileobj(zstd.unpacked(packed), database)
        (folder / PACKED_DATABASE).unlink()
    except (tarfile.TarError, *zstd.DAMAGE, ValueError, FileExistsError, NotADirectoryError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file}: is damaged ({cause}). Nothing was changed. Use another copy.") from None
    return header


def _unpack_members(tar: tarfile.TarFile, folder: Path, source: str) -> Header:
    checksum, header = hashlib.sha256(), None
    while member := tar.next():
        _forget_members(tar)
        if not (member.isreg() and (content := tar.extractfile(member))):
            raise ValueError(f"{member.name!r} is not a plain file")
        if header is None:
            header = _header(_Hashing(content, member, checksum).read(_CHUNK), source)
        elif member.name != CHECKSUM:
            _write(member, _Hashing(content, member, checksum), folder)
        elif content.read(_CHUNK) != checksum.hexdigest().encode():
            raise ValueError("it does not match its checksum")
        elif not all((folder / name).exists() for name in (PACKED_DATABASE, SECRET_KEY)):
            raise ValueError("it lacks the database or the secret key")
        else:
            return header
    raise ValueError("it ends too early")


def _header(content: bytes, source: str) -> Header:
    match given := json.loads(content):
        case {"format": int(number)} if number > FORMAT:
            raise InputError(
                f"{source} was written by a newer evalweb. Nothing was changed. Upgrade evalweb."
            )
    header = Header.model_validate(given)
    upgrading.refuse_newer(set(header.migrations), source)
    return header


def _write(member: tarfile.TarInfo, content: _Hashing, folder: Path) -> None:
    parts = member.name.split("/")
    blob = digest_of("/".join(parts[1:])) if parts[0] == "blobs" else None
    in_a_folder = parts[0] in FOLDERS and len(parts) > 1 and all(map(_is_name, parts))
    if not (blob or in_a_folder or member.name in (PACKED_DATABASE, SECRET_KEY)):
        raise ValueError(f"{member.name!r} has no place in a backup")
    (path := folder / member.name).parent.mkdir(parents=True, exist_ok=True)
    with path.open("x+b") as file:
        shutil.copyfileobj(content, file)
        file.seek(0)
        if blob and not is_whole(file, blob):
            raise ValueError(f"{member.name} does not match its name")
    if not blob:
        path.chmod(0o700 if member.mode & 0o100 else 0o600)


def _is_name(part: str) -> bool:
    return part not in ("", ".", "..") and len(os.fsencode(part)) <= _LONGEST_NAME


def _forget_members(tar: tarfile.TarFile) -> None:
    # It would keep a record of each, and a store has millions of blobs.
    tar.members.clear()  # type: ignore[attr-defined]
