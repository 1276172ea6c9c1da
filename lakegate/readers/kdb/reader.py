"""kdb+ splayed tables. The input is a folder: the table's files in `table/`, and beside it domains such as `sym`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.errors import UnreadableFile
from lakegate.limits import MAX_COLUMNS
from lakegate.readers.chunks import CHUNK_BYTES, SAMPLE_ROWS, Chunk, Input, Notes
from lakegate.readers.encoding import as_text
from lakegate.readers.kdb.nested import read_nested
from lakegate.readers.kdb.values import SIMPLE_TYPES, Decoded, decode, is_within_day
from lakegate.readers.kdb.vectors import ANYMAP, ENUMERATION, SYMBOL, Vector, open_vector, symbols

_INFINITE_SUFFIX = "_infinite"
ColumnReader = Callable[[int, int], Decoded]
"""Takes the first row and the number of rows."""


def shared_files(folder: str, exists: Callable[[str], bool]) -> dict[str, str]:
    """The `sym` file of a table, which lies beside the table or beside its date."""
    parent = folder.rpartition("/")[0]
    places = (f"{above}/sym" if above else "sym" for above in (parent, parent.rpartition("/")[0]))
    return next(({"sym": place} for place in places if exists(place)), {})


def read(source: Input) -> Iterator[Chunk]:
    folder = source.path / "table"
    with _explained(source, "the list of columns (.d)"):
        names = [name.decode() for name in symbols(folder / ".d")]
        if not 0 < len(names) <= MAX_COLUMNS:
            raise ValueError(f"it names {len(names):,} columns, not between 1 and {MAX_COLUMNS:,}")
    vectors, readers, domain = {}, {}, cache(partial(_domain, source))
    for name in names:
        with _explained(source, f"column {name}"):
            vectors[name] = open_vector(_within(folder, name))
    rows = _row_count(source, vectors)
    for name, vector in vectors.items():
        with _explained(source, f"column {name}"):
            readers[name] = _reader(vector, rows, domain)
    row_bytes = sum(_row_bytes(vector, rows, domain) for vector in vectors.values()) if rows else 1
    step = max(1, min(CHUNK_BYTES // row_bytes, SAMPLE_ROWS if source.sample else rows))
    for first in range(0, max(rows, 1), step):
        yield _chunk(source, readers, first, min(step, rows - first))


def _row_count(source: Input, vectors: dict[str, Vector]) -> int:
    counts = {vector.count: name for name, vector in vectors.items() if vector.count is not None}
    if len(counts) == 1:
        return next(iter(counts))
    found = ", ".join(f"{name} has {count:,}" for count, name in counts.items()) or "none says"
    problem = f"its columns do not agree on a number of rows ({found}). Copy the folder again once kdb+ has written it."
    raise UnreadableFile(source.name, problem)


def _row_bytes(vector: Vector, rows: int, domain: Callable[[str], pa.Array]) -> int:
    """Once decoded. Any row may have the longest symbol, though few do."""
    if vector.type == ENUMERATION:
        return 8 + int(pc.max(pc.binary_length(domain(vector.domain))).as_py() or 0) // 8
    if vector.type >= ANYMAP:
        return 8 + vector.items_file.size // rows
    return 8 + (vector.file.size // rows if vector.type == SYMBOL else 0)


def _reader(vector: Vector, rows: int, domain: Callable[[str], pa.Array]) -> ColumnReader:
    if vector.type == SYMBOL:
        names = _symbol_array(symbols(vector.file.path) if rows else [])
        return lambda first, count: Decoded(names.slice(first, count))
    if vector.type == ENUMERATION:
        return partial(_enumerated, vector, domain(vector.domain) if rows else _symbol_array([]))
    if vector.type >= ANYMAP:
        return partial(read_nested, vector, vector.items_file)
    kind, step = SIMPLE_TYPES[vector.type], CHUNK_BYTES // 4
    as_duration = bool(kind.millis) and not all(
        is_within_day(kind, vector.items(first, min(step, rows - first))) for first in range(0, rows, step)
    )
    return lambda first, count: decode(kind, vector.items(first, count), as_duration)


def _domain(source: Input, name: str) -> pa.Array:
    with _explained(source, f"the symbol file `{name}`, which belongs in a folder above the table"):
        return _symbol_array(symbols(_within(source.path, name)))


def _symbol_array(names: list[bytes]) -> pa.Array:
    return pa.array([name or None for name in names], pa.large_binary())  # The empty symbol is kdb+'s null.


def _enumerated(vector: Vector, domain: pa.Array, first: int, count: int) -> Decoded:
    indexes = vector.items(first, count)
    absent = indexes == np.iinfo(indexes.dtype).min
    if (stray := indexes[~absent & ((indexes < 0) | (indexes >= len(domain)))]).size:
        raise ValueError(
            f"it refers to symbol {stray[0]:,}, but `{vector.domain}` holds only {len(domain):,}: "
            "that file is too short, or belongs to another database"
        )
    return Decoded(pc.take(domain, pa.array(indexes, mask=absent)))


def _chunk(source: Input, readers: dict[str, ColumnReader], first: int, count: int) -> Chunk:
    stored, columns, signs, warnings = {}, {}, {}, []
    reasons: dict[int, str] = {}
    for name, reader in readers.items():
        with _explained(source, f"column {name}"):
            decoded = reader(first, count)
            columns[name] = stored[name] = decoded.array
            if decoded.array.type == pa.large_binary():
                columns[name], broken = as_text(decoded.array, source.settings.encoding)
                reasons |= dict.fromkeys(broken, f"{name} is not text in its encoding; set `encoding` under `reader:`")
        if decoded.infinite is not None:
            signs[name + _INFINITE_SUFFIX] = decoded.infinite
        reasons |= dict.fromkeys(decoded.unfit, f"{name} lies too far from the present to be held")
        warnings += [f"{name}: {decoded.warning}."] if decoded.warning else []
    table = pa.table([*columns.values(), *signs.values()], [*columns, *signs])
    return Chunk(table, np.arange(count) + first + 1, notes=Notes(warnings=tuple(warnings))).rejecting(
        {first + row + 1: reason for row, reason in reasons.items()},
        lambda line: ", ".join(_shown(column, line - first - 1) for column in stored.values()),
    )


def _shown(column: pa.Array, row: int) -> str:
    if column.type == pa.large_binary():
        return repr(column[row].as_py())
    return str(column.slice(row, 1).to_string(skip_new_lines=True))[1:-1]


def _within(folder: Path, name: str) -> Path:
    """A name read from a file must not lead out of its folder."""
    if name in ("", "..") or Path(name).name != name or "\\" in name:
        raise ValueError("that is not the name of a file")
    return folder / name


@contextmanager
def _explained(source: Input, place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, LookupError) as error:
        cause = f"{Path(error.filename).name} is missing" if isinstance(error, FileNotFoundError) else error
        remedy = "Copy the table again, with the `sym` file of its database."
        raise UnreadableFile(source.name, f"{place}: {cause}. {remedy}") from error
