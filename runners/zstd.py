"""Zstandard, from the standard library or its backport: the `zstandard` package is 22 MB larger."""

import sys
from typing import IO

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# What reading raises for a stream that is damaged, or cut short.
DAMAGE = (zstd.ZstdError, EOFError)
_CHUNK = 1 << 17


def packer() -> zstd.ZstdCompressor:
    return zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})


def pack(plain: IO[bytes], into: IO[bytes]) -> None:
    # Not through ZstdFile, which writes no frame for empty content.
    packing = packer()
    while chunk := plain.read(_CHUNK):
        into.write(packing.compress(chunk))
    into.write(packing.flush())


def unpacked(packed: IO[bytes]) -> zstd.ZstdFile:
    """Unpacks only as much as is read. Closing it leaves `packed` open."""
    return zstd.ZstdFile(packed)
