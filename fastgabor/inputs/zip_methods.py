"""Unpacks a zip member's data, and stops as soon as it passes the size that the member states.

Python can be built without some decompressors, so each is imported only when a member needs it.
"""

import zipfile
import zlib
from collections.abc import Callable

# In LZMA's own header, the size that stands for "unknown".
_UNKNOWN_SIZE = b"\xff" * 8


def _stored(packed: bytes, size: int) -> bytes:
    return packed


def _deflate(packed: bytes, size: int) -> bytes:
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, size + 1)


def _bzip2(packed: bytes, size: int) -> bytes:
    import bz2

    return bz2.BZ2Decompressor().decompress(packed, size + 1)


def _lzma(packed: bytes, size: int) -> bytes:
    import lzma

    # A zip has a version and a length, in four bytes, before LZMA's five bytes of settings. In
    # LZMA's own format a size follows the settings.
    stream = packed[4:9] + _UNKNOWN_SIZE + packed[9:]
    # The data need not mark its end, so a byte beyond `size` might be made up of padding.
    return lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(stream, size)


def _zstandard(packed: bytes, size: int) -> bytes:
    from compression import zstd

    return zstd.ZstdDecompressor().decompress(packed, size + 1)


#: For each method of compression that can be read, `unpack(packed, size)`.
UNPACKERS: dict[int, Callable[[bytes, int], bytes]] = {
    zipfile.ZIP_STORED: _stored,
    zipfile.ZIP_DEFLATED: _deflate,
    zipfile.ZIP_BZIP2: _bzip2,
    zipfile.ZIP_LZMA: _lzma,
    zipfile.ZIP_ZSTANDARD: _zstandard,
}
