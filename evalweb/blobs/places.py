"""What every place that keeps blobs has in common. A place holds compressed bytes and checks nothing."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Protocol, TypeVar

from evalweb.core import outages
from evalweb.core.ids import NotFound
from runners.failures import InfrastructureError

# For a page or a command. A trial waits as long as in any other outage.
PATIENCE_S = 20.0
_DIGEST = re.compile("[0-9a-f]{64}")
_NAME = re.compile(r"([0-9a-f]{2})/([0-9a-f]{62})\.zst")
T = TypeVar("T")


class BlobError(InfrastructureError, OSError):
    pass


class MissingBlob(BlobError, NotFound, FileNotFoundError):
    pass


class DamagedBlob(BlobError):
    pass


class StoreUnusable(BlobError):
    """It is set up wrongly, refuses us, or has not answered for a while."""


class StoreUnreachable(StoreUnusable, outages.Outage):
    """Worth another try."""


@dataclass(frozen=True)
class Entry:
    digest: str
    size: int
    """In bytes, compressed."""
    written_at: datetime
    """When it was last put, by the store's clock."""


class Place(Protocol):
    label: str
    """Holds no secret."""

    def find(self, digest: str) -> Entry | None: ...
    def entries(self) -> Iterator[Entry]: ...
    def open(self, digest: str) -> IO[bytes] | None: ...
    def remove(self, digest: str) -> None: ...

    def refresh(self, digest: str) -> bool:
        """Make it young again. False means that it must be written."""

    def write(self, digest: str, fill: Callable[[IO[bytes]], object]) -> None:
        """Keep what `fill` writes, whole or not at all."""

    def reach(self) -> None:
        """One quick look, which raises StoreUnusable."""


def is_digest(value: object) -> bool:
    return isinstance(value, str) and bool(_DIGEST.fullmatch(value))


def name_of(digest: str) -> str:
    if not _NAME.fullmatch(name := f"{digest[:2]}/{digest[2:]}.zst"):
        raise MissingBlob(f"{digest[:80]!r} is not the name of a blob, which is 64 hexadecimal digits.")
    return name


def digest_of(name: str) -> str | None:
    return found[1] + found[2] if (found := _NAME.fullmatch(name)) else None


def patiently(attempt: Callable[[], T]) -> T:
    deadline, pause = time.monotonic() + outages.patience_s(unless_set=PATIENCE_S), 0.1
    while True:
        try:
            return attempt()
        except StoreUnreachable:
            if time.monotonic() + pause > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, 3)
