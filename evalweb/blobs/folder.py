"""Blobs as files: in the data folder, or in a folder that several machines mount."""

import errno
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO

from evalweb.blobs.places import (
    Entry,
    StoreUnreachable,
    StoreUnusable,
    T,
    digest_of,
    name_of,
    patiently,
)

# What a network file system answers while its server is away.
_PASSING = (errno.ESTALE, errno.ETIMEDOUT, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENOTCONN)
_REFUSED = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ENOENT, errno.EEXIST)


class Folder:
    def __init__(self, root: Path, *, shared: bool = False) -> None:
        self.root, self.label = root, str(root)
        # A shared folder without its parent is a volume that is not mounted.
        self._make_root = partial(root.mkdir, parents=not shared, exist_ok=True)

    def find(self, digest: str) -> Entry | None:
        status = self._if_there((self.root / name_of(digest)).stat)
        return status and Entry(digest, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))

    def entries(self) -> Iterator[Entry]:
        for folder in self._if_there(lambda: sorted(self.root.iterdir())) or []:
            for path in sorted(folder.glob("*.zst")):
                if (digest := digest_of(f"{folder.name}/{path.name}")) and (entry := self.find(digest)):
                    yield entry

    def open(self, digest: str) -> IO[bytes] | None:
        return self._if_there(lambda: (self.root / name_of(digest)).open("rb"))

    def remove(self, digest: str) -> None:
        self._if_there((self.root / name_of(digest)).unlink)

    def refresh(self, digest: str) -> bool:
        # Another user's file cannot be touched, but it can be replaced.
        with suppress(OSError):
            os.utime(self.root / name_of(digest))
            return True
        return False

    def write(self, digest: str, fill: Callable[[IO[bytes]], object]) -> None:
        path = self.root / name_of(digest)

        def attempt() -> None:
            self._make_root()
            path.parent.mkdir(exist_ok=True)
            # Not a temporary file, whose mode would keep out workers that run as other users.
            draft = path.with_name(f"draft-{secrets.token_hex(8)}")
            try:
                with draft.open("xb") as file:
                    fill(file)
                    file.flush()
                    # A name is trusted for ever, so the content must be on disk before it gets one.
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

        patiently(lambda: self._explained(attempt))

    def reach(self) -> None:
        self._explained(self._make_root)
        if not os.access(self.root, os.R_OK | os.W_OK | os.X_OK):
            raise self._refusal(os.strerror(errno.EACCES))

    def _if_there(self, act: Callable[[], T]) -> T | None:
        def attempt() -> T | None:
            with suppress(FileNotFoundError):
                return act()
            # A share that is not mounted must not pass for an empty one.
            self.root.parent.stat()
            return None

        return patiently(lambda: self._explained(attempt))

    def _explained(self, act: Callable[[], T]) -> T:
        try:
            return act()
        except OSError as error:
            if error.errno in _PASSING:
                raise StoreUnreachable(
                    f"The blob folder {self.root} does not answer ({error.strerror})."
                ) from error
            if error.errno in _REFUSED:
                raise self._refusal(error.strerror) from error
            raise

    def _refusal(self, cause: str | None) -> StoreUnusable:
        return StoreUnusable(
            f"The blob folder {self.root} cannot be used ({cause}). "
            "Check that it is mounted and that this user may write to it, or change EVALWEB_BLOB_URL."
        )
