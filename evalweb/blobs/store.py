"""Blobs are compressed, and named by the SHA-256 of their content.

They are kept in the data folder, or in the shared folder or bucket that EVALWEB_BLOB_URL names.
"""

import hashlib
import io
import os
import re
import secrets
import shutil
import tempfile
import threading
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from django.conf import settings

from evalweb.blobs.bucket import Bucket
from evalweb.blobs.folder import Folder
from evalweb.blobs.places import BlobError, DamagedBlob, Entry, MissingBlob, Place, StoreUnusable, is_digest
from evalweb.blobs.reading import CheckedReader
from evalweb.core import outages
from runners import zstd

__all__ = ["BlobError", "DamagedBlob", "Entry", "MissingBlob", "StoreUnusable"]

_CHUNK = 1 << 20
_connecting = threading.Lock()


def put(content: bytes) -> str:
    return put_file(io.BytesIO(content))


def put_file(content: IO[bytes]) -> str:
    """Store a seekable file from its start, and return its digest. An old copy becomes young again."""
    content.seek(0)
    hashed = hashlib.sha256()
    while chunk := content.read(_CHUNK):
        hashed.update(chunk)

    def compress(draft: IO[bytes]) -> None:
        content.seek(0)
        zstd.pack(content, draft)

    digest, place = hashed.hexdigest(), _place()
    if not place.refresh(digest):
        outages.patiently(lambda: place.write(digest, compress))
    return digest


def put_compressed(digest: str, compressed: IO[bytes], *, max_bytes: int | None = None) -> None:
    """Store what `open_compressed` gave, in place of any copy that is there. The stream need not be seekable.

    Raises DamagedBlob, and stores nothing, unless it unpacks to `digest`, within `max_bytes`.
    """
    complaint = f"What was given as the blob {digest} is damaged: it does not match that name."
    with tempfile.SpooledTemporaryFile(_CHUNK) as held:
        shutil.copyfileobj(compressed, held)
        held.seek(0)
        with CheckedReader(held, digest, complaint=complaint, closefd=False) as plain:
            while plain.read(_CHUNK >> 3):
                if max_bytes is not None and plain.tell() > max_bytes:
                    raise DamagedBlob(f"The blob {digest} unpacks to more than {max_bytes:,} bytes.")

        def copy(draft: IO[bytes]) -> None:
            held.seek(0)
            shutil.copyfileobj(held, draft)

        _place().write(digest, copy)


def remove(digest: str, *, unless_put_since: datetime | None = None) -> bool:
    """The caller knows that nothing uses it. False if it was spared, having been put again."""
    if unless_put_since and (entry := find(digest)) and entry.written_at >= unless_put_since:
        return False
    _place().remove(digest)
    return True


def exists(digest: str) -> bool:
    return find(digest) is not None


def find(digest: str) -> Entry | None:
    return _place().find(digest) if is_digest(digest) else None


def entries() -> Iterator[Entry]:
    """Every blob, by digest."""
    return _place().entries()


def open_compressed(digest: str) -> IO[bytes]:
    """Its Zstandard bytes, unchecked, as a seekable file."""
    if (compressed := _place().open(digest)) is None:
        raise MissingBlob(
            f"The blob {digest} is missing from {location()}. Check that EVALWEB_BLOB_URL is the same on "
            "every machine, or restore a backup."
        )
    return compressed


def open_blob(digest: str) -> IO[bytes]:
    complaint = f"The blob {digest} in {location()} is damaged. Restore it from a backup."
    return io.BufferedReader(CheckedReader(open_compressed(digest), digest, complaint=complaint), 1 << 16)


def read(digest: str) -> bytes:
    with open_blob(digest) as blob:
        return blob.read()


def location() -> str:
    """The folder or bucket, without any key."""
    return _place().label


def shared_folders() -> list[Path]:
    """The one that EVALWEB_BLOB_URL names, if it names one."""
    return [place.root] if settings.EVALWEB_BLOB_URL and isinstance(place := _place(), Folder) else []


def check(*, writing: bool = False) -> None:
    """Raises StoreUnusable, at once, if the store does not answer or refuses us."""
    _place().reach()
    if writing:
        digest = put(secrets.token_bytes(32))
        read(digest)
        remove(digest)


def _place() -> Place:
    if not (url := settings.EVALWEB_BLOB_URL):
        return Folder(Path(settings.EVALWEB_HOME, "blobs"))
    with _connecting:
        return _shared_place(url.strip())


@cache
def _shared_place(url: str) -> Place:
    if url.lower().startswith("s3://"):
        return Bucket(url)
    as_url = re.fullmatch(r"file://(?:localhost)?(/.*)", url, re.I)
    path = Path(unquote(as_url[1]) if as_url else os.path.expanduser(url))  # noqa: PTH111
    if not path.is_absolute():
        raise StoreUnusable(
            "EVALWEB_BLOB_URL names neither a folder nor a bucket. Give a full path such as "
            "/mnt/evalweb/blobs, or s3://BUCKET/PREFIX."
        )
    return Folder(path, shared=True)
