"""Keeps what was read of small files, for a load that may have to stage them again without the faulty ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lakegate.readers.chunks import Chunk
from lakegate.sources.opening import Opener
from lakegate.sources.units import Unit

_MOST_BYTES = 192 * 2**20
_RECORD_GROWTH = 10
"""How many times its text a parsed record is taken to weigh."""


@dataclass(eq=False)
class ReadOnce:
    """Once it is full, further files are simply read again."""

    sizes: dict[Unit, int | None] = field(default_factory=dict)
    """Once unpacked."""
    _chunks: dict[Opener, dict[Unit, Sequence[Chunk]]] = field(default_factory=dict)
    _size: int = 0

    def under(self, opener: Opener) -> dict[Unit, Sequence[Chunk]]:
        return self._chunks.setdefault(opener, {})

    def takes(self, size: int, chunks: Sequence[Chunk]) -> bool:
        """`size` is that of their file, whose text they may hold too."""
        decoded = (size * _RECORD_GROWTH if isinstance(one.data, list) else one.data.nbytes for one in chunks)
        self._size += size + sum(decoded)
        return self._size <= _MOST_BYTES
