"""Decompresses a blob as it is read, and checks it against its name at its end."""

import hashlib
import io
from typing import IO, Any

from evalweb.blobs.places import DamagedBlob
from runners import zstd


class CheckedReader(io.RawIOBase):
    def __init__(self, compressed: IO[bytes], digest: str, *, complaint: str, closefd: bool = True) -> None:
        self._plain, self._owned = zstd.unpacked(compressed), compressed if closefd else None
        self._hashed, self._digest, self._complaint = hashlib.sha256(), digest, complaint

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._plain.readinto(buffer)
        except zstd.DAMAGE:
            raise DamagedBlob(self._complaint) from None
        self._hashed.update(memoryview(buffer)[:size])
        if len(buffer) and not size and self._hashed.hexdigest() != self._digest:
            raise DamagedBlob(self._complaint)
        return size

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(1 << 17), b""))

    def tell(self) -> int:
        return self._plain.tell()

    def close(self) -> None:
        self._plain.close()
        if self._owned is not None:
            self._owned.close()
        super().close()
