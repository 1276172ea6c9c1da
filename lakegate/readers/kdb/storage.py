"""The bytes of a kdb+ file by position, whether or not it is compressed."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa

_COMPRESSED, _ENCRYPTED = b"kxzipped", b"kxzippEd"
_FOOTER = struct.Struct("<8xqqq")  # plain size, end of the blocks, block size; then each block's size and algorithm
_MAX_BLOCK_BYTES = 2**20
_IPC_HEADER_BYTES = 12
_ARROW_CODECS = {3: "snappy", 4: "lz4_raw", 5: "zstd"}


class StoredFile:
    """It is opened for each read, as a table may have more columns than a process may have open files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self._block_size = 0
        magic = self._stored(0, min(self.size, 8))
        if magic == _ENCRYPTED:
            raise ValueError("it is encrypted; save it without encryption")
        if magic == _COMPRESSED:
            self._read_footer()

    def read(self, start: int, length: int) -> bytes:
        if start < 0 or length < 0 or start + length > self.size:
            raise ValueError("it is cut off")
        if not self._block_size or not length:
            return self._stored(start, length) if length else b""
        first, last = start // self._block_size, (start + length - 1) // self._block_size
        skipped = start - first * self._block_size
        return b"".join(map(self._block, range(first, last + 1)))[skipped : skipped + length]

    def _stored(self, start: int, length: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(length)

    def _read_footer(self) -> None:
        count = int.from_bytes(self._stored(self.size - 8, 8), "little")
        start = self.size - 8 - 8 * count - _FOOTER.size
        if start < len(_COMPRESSED):
            raise ValueError("its index of compressed blocks is cut off")
        footer = self._stored(start, _FOOTER.size + 8 * count)
        size, _, block_size = _FOOTER.unpack_from(footer)
        blocks = np.frombuffer(footer, "<u4", offset=_FOOTER.size).reshape(-1, 2).astype(np.int64)
        self._offsets = np.cumsum([len(_COMPRESSED), *blocks[:, 0]]).tolist()
        if not 0 < block_size <= _MAX_BLOCK_BYTES or not 0 <= size <= count * block_size or self._offsets[-1] > start:
            raise ValueError("its index of compressed blocks is damaged")
        self.size, self._block_size, self._algorithms = size, block_size, blocks[:, 1].tolist()
        self._latest = (-1, b"")

    def _block(self, number: int) -> bytes:
        if self._latest[0] != number:
            packed = self._stored(self._offsets[number], self._offsets[number + 1] - self._offsets[number])
            size = min(self._block_size, self.size - number * self._block_size)
            try:
                plain = _unpacked(packed, self._algorithms[number], size)
            except (zlib.error, OSError, IndexError, pa.ArrowException):
                plain = b""
            if len(plain) != size:
                raise ValueError(f"its compressed block {number + 1} is damaged")
            self._latest = (number, plain)
        return self._latest[1]


def _unpacked(packed: bytes, algorithm: int, size: int) -> bytes:
    if algorithm == 0:
        return packed
    if algorithm == 1:
        return _unpacked_ipc(packed, size)
    if algorithm == 2:
        inflater = zlib.decompressobj()
        plain = inflater.decompress(packed, size + 1)
        return plain if inflater.eof else b""
    if algorithm not in _ARROW_CODECS:
        raise ValueError(f"it is compressed with algorithm {algorithm}, which is unknown; save it with gzip (2)")
    # Arrow does not say how much a block gave, but it does refuse one that would give more than was asked for.
    codec = pa.Codec(_ARROW_CODECS[algorithm])
    try:
        codec.decompress(packed, size - 1)
    except (OSError, pa.ArrowException):
        return bytes(codec.decompress(packed, size, asbytes=True))
    return b""


def _unpacked_ipc(packed: bytes, size: int) -> bytes:
    """q's own scheme: a flag bit picks a literal byte, or a copy from the last pair of bytes with a given XOR."""
    plain, last_seen = bytearray(), [0] * 256
    position, hashed, flags = _IPC_HEADER_BYTES, 0, 1
    while (length := len(plain)) < size:
        if flags == 1:
            flags, position = packed[position] | 256, position + 1
        if flags & 1:
            origin, count = last_seen[packed[position]], packed[position + 1] + 2
            copied = plain[origin : origin + count]
            if not copied:
                return b""
            plain += copied if len(copied) == count else (copied * count)[:count]  # A copy may run into itself.
            for index in range(hashed, length + 1):
                last_seen[plain[index] ^ plain[index + 1]] = index
            position, hashed = position + 2, length + count
        else:
            plain.append(packed[position])
            position += 1
            if hashed < length:
                last_seen[plain[hashed] ^ plain[length]] = hashed
                hashed = length
        flags >>= 1
    return bytes(plain)
