"""Writes kdb+ splayed tables for tests."""

import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

BLOCK_BYTES = 4096
ALGORITHMS = {"none": 0, "ipc": 1, "gzip": 2, "snappy": 3, "lz4_raw": 4, "zstd": 5}
_EPOCH_DAYS = 10_957
_NUMBERS = {"bool": 1, "uint8": 4, "int16": 5, "int32": 6, "int64": 7, "float": 8, "double": 9}


@dataclass
class Strings:
    """A column of strings in `name#`; a plain list of str becomes symbols."""

    values: list[str]


@dataclass
class Raw:
    """Items exactly as kdb+ stores them, under its number for their type."""

    type: int
    items: np.ndarray


def write_splayed(folder, columns, sym_path, compress=False, old=False):
    """Writes a table's folder and adds its symbols to `sym_path`.

    A column is a list, a numpy or Arrow array, `Strings` or `Raw`. None is null. `compress` is True (gzip) or a key of
    ALGORITHMS. `old` picks the layouts from before version 3.6.
    """
    folder, sym_path = Path(folder), Path(sym_path)
    folder.mkdir(parents=True, exist_ok=True)
    sym_path.parent.mkdir(parents=True, exist_ok=True)
    known = sym_path.read_bytes()[8:].decode().split("\0")[:-1] if sym_path.exists() else []
    domain = {name: index for index, name in enumerate(known)}
    for name, column in columns.items():
        for suffix, content in _files(column, domain, sym_path.name, old).items():
            packed = compressed(content, "gzip" if compress is True else compress) if compress else content
            (folder / f"{name}{suffix}").write_bytes(packed)
    (folder / ".d").write_bytes(symbol_list(columns))
    sym_path.write_bytes(symbol_list(domain))


def symbol_list(names):
    return b"\xff\x01\x0b\0" + struct.pack("<i", len(names)) + b"".join(name.encode() + b"\0" for name in names)


def vector(kind, items, attribute=0, count=None):
    return (
        struct.pack("<2sBB4xq", b"\xfe\x20", kind, attribute, len(items) if count is None else count) + items.tobytes()
    )


def compressed(content, algorithm):
    blocks = [_packed(content[at : at + BLOCK_BYTES], algorithm) for at in range(0, len(content), BLOCK_BYTES)]
    body = b"kxzipped" + b"".join(blocks)
    number = ALGORITHMS[algorithm]
    index = b"".join(struct.pack("<ii", len(block), number) for block in blocks)
    footer = struct.pack("<iB3xqqq", 3, number, len(content), len(body), BLOCK_BYTES)
    return body + footer + index + struct.pack("<q", len(blocks))


def _packed(block, algorithm):
    if algorithm == "ipc":  # All literals: a flag byte of zeros before every eight.
        body = b"".join(b"\0" + block[at : at + 8] for at in range(0, len(block), 8))
        return struct.pack("<4sii", b"\1\0\1\0", len(body) + 12, len(block) + 8) + body
    if algorithm in ("none", "gzip"):
        return zlib.compress(block) if algorithm == "gzip" else block
    return pa.compress(block, algorithm, asbytes=True)


def _paged(kind, items, domain=""):
    return (b"\xfd\x20".ljust(16, b"\0") + domain.encode()).ljust(4080, b"\0") + b"\xfd\0" + vector(kind, items)[2:]


def _files(column, domain, domain_name, old):
    if isinstance(column, Raw):
        return {"": vector(column.type, column.items)}
    if isinstance(column, Strings):
        return _string_files([value.encode() for value in column.values], old)
    array = column if isinstance(column, pa.Array) else pa.array(column)
    if pa.types.is_string(array.type) or pa.types.is_null(array.type):
        indexes = np.array([domain.setdefault(name or "", len(domain)) for name in array.to_pylist()], "<i8")
        if not old:
            return {"": _paged(20, indexes, domain_name)}
        head = (b"\xfe" + domain_name.encode()).ljust(16, b"\0") + struct.pack("<q", len(indexes))
        return {"": head + indexes.astype("<i4").tobytes()}
    return {"": vector(*_simple(array))}


def _string_files(values, old):
    if old:
        return {"": vector(87, np.cumsum([len(value) for value in values], dtype="<i8")), "#": b"".join(values)}
    entries, arena = [], bytearray()
    for value in values:
        is_short = len(value) < 128
        entries.append(len(arena) | is_short << 56)
        arena += (bytes([0x89, len(value)]) if is_short else struct.pack("<BxB5xq", 0xFB, 10, len(value))) + value
    return {"": _paged(77, np.array(entries, "<i8")), "#": _paged(4, np.array([], "u1")) + arena}


def _simple(array):
    if pa.types.is_timestamp(array.type):
        return 12, _ticks(array.cast(pa.timestamp("ns")), "int64", _EPOCH_DAYS * 86_400 * 10**9)
    if pa.types.is_date(array.type):
        return 14, _ticks(array.cast(pa.date32()), "int32", _EPOCH_DAYS)
    if pa.types.is_duration(array.type):
        return 16, _ticks(array.cast(pa.duration("ns")), "int64")
    if pa.types.is_time(array.type):
        return 19, _ticks(array.cast(pa.time32("ms")), "int32")
    if pa.types.is_signed_integer(array.type):
        return _NUMBERS[str(array.type)], _ticks(array, str(array.type))
    return _NUMBERS[str(array.type)], array.to_numpy(zero_copy_only=False)


def _ticks(array, dtype, epoch=0):
    ticks = array.cast(dtype).fill_null(0).to_numpy() - np.array(epoch, dtype)
    return np.where(np.asarray(array.is_null()), np.iinfo(dtype).min, ticks).astype(dtype)
