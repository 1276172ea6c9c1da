"""Columns of strings or lists, whose items lie in a second file, `name#`."""

import struct
from functools import partial

import numpy as np
import pyarrow as pa

from lakegate.limits import MAX_RECORD_BYTES
from lakegate.readers.kdb.storage import StoredFile
from lakegate.readers.kdb.values import CHAR, SIMPLE_TYPES, Decoded, byte_strings, decode
from lakegate.readers.kdb.vectors import ANYMAP, PAGE_BYTES, Vector

_BYTE = 4
_SHORT_TAG = 1
_SHORT_TYPE_BIAS = 0x7F
_VECTOR_HEADER = struct.Struct("<BxB5xQ")  # 0xfb, type, count
_WINDOW_BYTES = 2**20
_UNKNOWN = "it holds mixed or deeply nested values, or is damaged; save it as strings"


def read_nested(vector: Vector, items: StoredFile, first: int, count: int) -> Decoded:
    if vector.type == ANYMAP:
        return _read_anymap(vector, items, first, count)
    # Before version 3.6 the column holds where each value ends.
    ends = vector.items(first - 1, count + 1) if first else np.append(0, vector.items(0, count))
    if (ends < 0).any() or (np.diff(ends) < 0).any():
        raise ValueError("the positions of its values are damaged")
    if vector.count == first + count and ends[-1] != items.size:
        raise ValueError(f"it does not match {items.path.name}")
    _check_length(int(np.diff(ends).max(initial=0)))
    return _lists(vector.type - ANYMAP, ends - ends[0], items.read(int(ends[0]), int(ends[-1] - ends[0])))


def _read_anymap(vector: Vector, items: StoredFile, first: int, count: int) -> Decoded:
    """Each entry is a tag and a position. A short value has a type byte and a length byte, a long one a full header."""
    window = _Window(items)
    kinds, values, short_end = set(), [], 0
    for entry in vector.items(first, count).tolist():
        tag, position = entry >> 56, PAGE_BYTES + (entry & (2**56 - 1))
        if tag == _SHORT_TAG:
            marker, length = window.read(position, 2)
            kind, start = marker - _SHORT_TYPE_BIAS, position + 2
            is_sound = short_end in (0, position) and kind == CHAR
            short_end = start + length if length > 127 else 0  # Such a length is believed only if the next one agrees.
        else:
            marker, kind, length = _VECTOR_HEADER.unpack(window.read(position, _VECTOR_HEADER.size))
            start, short_end, is_sound = position + _VECTOR_HEADER.size, 0, tag == 0 and marker == 0xFB
        if not is_sound or (length and kind not in SIMPLE_TYPES):
            raise ValueError(_UNKNOWN)
        if length:
            kinds.add(kind)
            length *= 1 if kind == CHAR else np.dtype(SIMPLE_TYPES[kind].item).itemsize
            _check_length(length)
        values.append(window.read(start, length))
    if len(kinds) > 1:
        raise ValueError(_UNKNOWN)
    return _lists(kinds.pop() if kinds else CHAR, np.cumsum([0, *map(len, values)]), b"".join(values))


def _lists(kind: int, offsets: np.ndarray, content: bytes) -> Decoded:
    if kind in (CHAR, _BYTE):
        strings = byte_strings(offsets, content)
        return Decoded(strings if kind == CHAR else strings.cast(pa.binary()))
    item = np.dtype(SIMPLE_TYPES[kind].item)
    if (offsets % item.itemsize).any():
        raise ValueError("the positions of its values are damaged")
    bounds = offsets // item.itemsize
    inner = decode(SIMPLE_TYPES[kind], np.frombuffer(content, item), as_duration=bool(SIMPLE_TYPES[kind].millis))
    unfit = (np.searchsorted(bounds, inner.unfit, "right") - 1).tolist()
    as_lists = partial(pa.ListArray.from_arrays, pa.array(bounds, pa.int32()))
    return Decoded(as_lists(inner.array), inner.warning, unfit, inner.infinite and as_lists(inner.infinite))


def _check_length(length: int) -> None:
    if length > MAX_RECORD_BYTES:
        raise ValueError(f"a value is longer than {MAX_RECORD_BYTES // 2**20} MB, the limit")


class _Window:
    """Small reads that mostly follow one another, served from one large one."""

    def __init__(self, file: StoredFile) -> None:
        self._file, self._start, self._content = file, 0, b""

    def read(self, start: int, length: int) -> bytes:
        offset = start - self._start
        if offset < 0 or offset + length > len(self._content):
            self._content = self._file.read(start, max(length, min(_WINDOW_BYTES, self._file.size - start)))
            self._start, offset = start, 0
        return self._content[offset : offset + length]
