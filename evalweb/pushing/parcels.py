"""A parcel is a Zstandard stream of JSON lines, each of which may be followed by raw bytes."""

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from typing import IO, Any

from runners import limits, zstd
from runners.failures import InputError

_CHUNK = 1 << 18
# The last line, without which a parcel is not whole.
_END = b'"end"\n'


def damaged(why: str) -> InputError:
    return InputError(f"The push is damaged: {why}. Push again, with the server's version of evalweb.")


class Writer(AbstractContextManager["Writer"]):
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(4 * _CHUNK)  # noqa: SIM115
        self._packer = zstd.packer()
        self._is_sealed = False
        self._hashed = hashlib.sha256()
        self.size = 0

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def fingerprint(self) -> str:
        return self._hashed.hexdigest()

    def line(self, record: list[Any]) -> None:
        self._write(json.dumps(record, separators=(",", ":"), default=datetime.isoformat).encode() + b"\n")

    def copy(self, content: IO[bytes]) -> None:
        while chunk := content.read(_CHUNK):
            self._write(chunk)

    def sealed(self) -> IO[bytes]:
        """Its bytes, from the start. Nothing more can be added."""
        if not self._is_sealed:
            self._file.write(self._packer.compress(_END) + self._packer.flush())
            self._is_sealed = True
        self._file.seek(0)
        return self._file

    def _write(self, content: bytes) -> None:
        self._file.write(self._packer.compress(content))
        self._hashed.update(content)
        self.size += len(content)


class Reader:
    def __init__(self, packed: IO[bytes]) -> None:
        self._plain = zstd.unpacked(packed)
        self.size = 0

    def lines(self) -> Iterator[list[Any]]:
        while (line := self._take(limits.PUSHED_ROW_BYTES, to_end_of_line=True)) != _END:
            if len(line) == limits.PUSHED_ROW_BYTES:
                raise InputError(f"A row of over {limits.PUSHED_ROW_BYTES:,} bytes cannot be pushed.")
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, list):
                raise damaged("a line is not a JSON list")
            yield record

    def copy(self, size: int, into: IO[bytes]) -> None:
        while size > 0:
            size -= into.write(self._take(min(size, _CHUNK)))

    def _take(self, most: int, *, to_end_of_line: bool = False) -> bytes:
        try:
            taken = self._plain.readline(most) if to_end_of_line else self._plain.read(most)
        except EOFError:
            taken = b""
        except zstd.DAMAGE:
            raise damaged("it does not unpack") from None
        if not taken:
            raise damaged("it ends too early")
        self.size += len(taken)
        if self.size > limits.UNPACKED_BYTES:
            raise too_large()
        return taken


def too_large() -> InputError:
    return InputError(f"A file of over {limits.UNPACKED_BYTES:,} bytes cannot be pushed.")
