"""Reads zip archives within bounds, Zstandard members included."""

import io
import lzma
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runners import limits, zstd
from runners.failures import InputError
from runners.transcripts.files import LARGEST_DOCUMENT, check_expansion

_ZSTANDARD = 93


def is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\3\4"


@contextmanager
def opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if len(members) > limits.ARCHIVE_ENTRIES:
                raise InputError(
                    f"The archive holds too much: over {limits.ARCHIVE_ENTRIES:,} files. Split it."
                )
            check_expansion(path.stat().st_size, sum(each.file_size for each in members))
            yield archive
    except (
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        *zstd.DAMAGE,  # Its EOFError is zipfile's too.
        struct.error,
        RuntimeError,
    ) as error:
        raise InputError(f"The archive is damaged, cut off or locked ({error}). Copy it again.") from None


def member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Of two with the same name, the last."""
    info = archive.getinfo(name)
    if info.file_size > LARGEST_DOCUMENT:
        raise InputError(f"{name} in the archive is over {LARGEST_DOCUMENT // 10**6} MB, which is too much.")
    if info.compress_type != _ZSTANDARD:
        with archive.open(info) as stream:
            return stream.read(info.file_size)
    with Path(archive.filename or "").open("rb") as file:
        # The last four of the header's 30 bytes give the lengths of the two fields before the data.
        file.seek(info.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        packed = file.read(info.compress_size)
    data = zstd.unpacked(io.BytesIO(packed)).read(info.file_size)
    if zlib.crc32(data) != info.CRC:
        raise zipfile.BadZipFile(f"wrong checksum for {name}")
    return data


def place_for(folder: Path, name: str) -> Path:
    """Where to write a file whose relative name came from outside."""
    parts = re.split(r"[/\\]", name)
    if not parts[0] or not parts[-1].strip(".") or ".." in parts or "\0" in name:
        raise InputError(f"The name {name!r} leads out of its folder.")
    if len(parts) > limits.FOLDER_DEPTH:
        raise InputError(f"{name[:80]!r}… lies more than {limits.FOLDER_DEPTH} folders deep. Flatten it.")
    path = folder.joinpath(*parts)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"The name {name!r} cannot be used ({error.strerror}).") from None
    return path


def unpack(path: Path, folder: Path) -> None:
    """As regular files only: a link becomes a file that holds its target's name."""
    with opened(path) as archive:
        for name in dict.fromkeys(archive.namelist()):
            if not name.endswith(("/", "\\")):
                place_for(folder, name).write_bytes(member(archive, name))
