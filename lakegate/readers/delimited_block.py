"""Turns one block of delimited text into a chunk: its rows, the line of each, and the records that are rejected."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from lakegate.readers.chunks import Chunk, Kind, Notes, Reject
from lakegate.readers.dialect import Dialect, Flaw
from lakegate.readers.record_bounds import Bounds
from lakegate.readers.text_blocks import DAMAGE, line_bounds

_END_OF_FILE_MARK = "\x1a"
_CACHED_BYTES = 2**20


@dataclass(frozen=True)
class Block:
    text: bytes
    bounds: Bounds
    first_line: int

    def line(self, index: int) -> int:
        return self.first_line + int(self.bounds.lines[index])

    def raw(self, line: int) -> str:
        return self.bounds.text(self.text, int(self.bounds.lines.searchsorted(line - self.first_line)))


def parse_block(block: Block, dialect: Dialect, headers: tuple[str, ...], failed_encoding: str | None) -> Chunk:
    """`failed_encoding` is the file's encoding, once some of its bytes have failed to decode."""
    table, miscounted = _parse(_regular_text(block, dialect), dialect, headers, block.bounds)
    return _chunk(block, table, miscounted, dialect, failed_encoding)


def parse_together(blocks: Sequence[Block], dialect: Dialect, headers: tuple[str, ...]) -> list[Chunk]:
    """As `parse_block` for each, where none has an irregular record. pyarrow takes long to start, so it starts once."""
    texts = [_regular_text(block, dialect) for block in blocks]
    # An LF after a final CR is no new line, and keeps the next block's leading LF from joining it.
    joined = b"".join(piece for text in texts for piece in (text, b"\n" * (text[-1:] not in (b"", b"\n"))))
    table, miscounted = _parse(joined, dialect, headers, None)
    table, wrong = table.combine_chunks(), list(miscounted)
    chunks, record, passed = [], 0, 0
    for block in blocks:
        records = len(block.bounds.lines) - 1
        own = {index - record: miscounted[index] for index in wrong[passed : bisect_left(wrong, record + records)]}
        chunks.append(_chunk(block, table.slice(record - passed, records - len(own)), own, dialect, None))
        record, passed = record + records, passed + len(own)
    if record - passed != table.num_rows:
        raise pa.ArrowInvalid("the blocks do not add up")
    return chunks


def _chunk(
    block: Block, table: pa.Table, miscounted: dict[int, int], dialect: Dialect, failed_encoding: str | None
) -> Chunk:
    width = table.num_columns
    indices = np.arange(len(block.bounds.lines) - 1)
    if miscounted:
        indices = np.delete(indices, list(miscounted))
    if len(indices) != table.num_rows:
        raise pa.ArrowInvalid(f"found {table.num_rows} rows where {len(indices)} were expected")
    reasons = _reasons(block, dialect, width, miscounted, failed_encoding)
    keep = _filled_rows(table, block, indices)
    if reasons.keys() - miscounted.keys():
        is_sound = ~np.isin(indices, list(reasons))
        keep = is_sound if keep is None else keep & is_sound
    if keep is not None:
        table, indices = table.filter(_arrow_mask(keep)), indices[keep]
    rejects = tuple(
        Reject(block.line(index), reason, block.bounds.text(block.text, index).replace(DAMAGE, "\ufffd"))
        for index, reason in sorted(reasons.items())
    )
    warnings = _stray_quotes(block, reasons) + _swallowed_rows(block, dialect, width, reasons)
    return Chunk(table, block.bounds.lines[indices] + block.first_line, rejects, Notes({}, warnings), raw=block.raw)


@lru_cache(maxsize=64)
def _columns(headers: tuple[str, ...]) -> tuple[pa.Schema, list[str], csv.ConvertOptions]:
    names = [str(position) for position in range(len(headers))]
    conversion = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True, check_utf8=False
    )
    return pa.schema([Kind.CELLS.field(header, pa.string()) for header in headers]), names, conversion


def _parse(
    text: bytes | memoryview, dialect: Dialect, headers: tuple[str, ...], bounds: Bounds | None
) -> tuple[pa.Table, dict[int, int]]:
    """A row for each record of the right width, blank lines too; and the widths of the others, by their index."""
    schema, names, conversion = _columns(headers)
    miscounted: dict[int, int] = {}
    if not text:
        return pa.Table.from_batches([], schema), miscounted
    if text[:3] == codecs.BOM_UTF8:
        text = codecs.BOM_UTF8 + text  # pyarrow drops one, but here it is part of a cell

    def set_aside(row: csv.InvalidRow) -> str:
        miscounted[row.number - 1] = row.actual_columns
        return "skip"

    reading = csv.ReadOptions(use_threads=False, block_size=_step(len(text), bounds), column_names=names)
    parsing = csv.ParseOptions(
        delimiter=dialect.separator,
        quote_char=dialect.quote or ('"' if bounds and bounds.irregular else False),
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    table = csv.read_csv(pa.BufferReader(text), reading, parsing, conversion)
    return pa.Table.from_arrays(table.columns, schema=schema), miscounted


def _step(size: int, bounds: Bounds | None) -> int:
    """pyarrow is faster on stretches that fit the processor's cache, but it cuts them at any line end."""
    if size <= _CACHED_BYTES or bounds is None or bounds.irregular or bounds.has_quoted_line_breaks:
        return size + 1
    return max(_CACHED_BYTES, 2 * int(np.diff(bounds.offsets).max()))


def _regular_text(block: Block, dialect: Dialect) -> bytes | memoryview:
    """The block's whole records, the irregular ones written again as strict CSV."""
    end = int(block.bounds.offsets[-1])
    if not block.bounds.irregular and not dialect.padded:
        return memoryview(block.text)[:end]
    quote, separator = dialect.quote or '"', dialect.separator.encode()

    def regular(start: int, stop: int) -> bytes:
        text = block.text[start:stop]
        if dialect.padded:
            text = text.replace(separator + b" ", separator)
        if block.bounds.irregular and not dialect.quote and b'"' in text:
            cell = rb"[^%b\r\n]+" % re.escape(separator)
            text = re.sub(cell, lambda found: b'"%b"' % found[0].replace(b'"', b'""'), text)
        return text

    parts, done = [], 0
    for record in block.bounds.irregular.values():
        cells = (quote + cell.replace(quote, quote * 2) + quote for cell in record.cells)
        parts += [regular(done, record.start), dialect.separator.join(cells).encode(), b"\r\n"]
        done = record.end
    return b"".join([*parts, regular(done, end)])


def _reasons(
    block: Block, dialect: Dialect, width: int, miscounted: dict[int, int], failed_encoding: str | None
) -> dict[int, str]:
    bounds, reasons = block.bounds, {}
    for index, count in miscounted.items():
        text = bounds.text(block.text, index)
        if text.strip(f" \t{dialect.separator}{_END_OF_FILE_MARK}"):
            reasons[index] = f"{count} field{'s' * (count > 1)} where {width} are expected"
            if "\n" in text or "\r" in text:
                reasons[index] += f"; a quote joins lines {block.line(index)} to {block.line(index + 1) - 1}"
    for index, record in bounds.irregular.items():
        if record.flaw is Flaw.UNCLOSED_QUOTE:
            reasons[index] = "a quote is opened and never closed"
    if failed_encoding:
        marks = [found.start() for found in re.finditer(DAMAGE.encode(), block.text[: bounds.offsets[-1]])]
        for index in bounds.offsets.searchsorted(marks, side="right").tolist():
            reasons[index - 1] = (
                f"bytes that are not {failed_encoding}; set `reader: encoding` if that is the wrong one"
            )
    return reasons


def _filled_rows(table: pa.Table, block: Block, indices: NDArray[np.int64]) -> NDArray[np.bool_] | None:
    """Which rows are not blank; None if all."""
    if table.num_columns > 1 and any(column.null_count == 0 for column in table.itercolumns()):
        return None
    filled = np.zeros(table.num_rows, np.bool_)
    for column in table.itercolumns():
        filled |= _numpy_mask(column.combine_chunks().is_valid())
        if filled.all():
            break
    if table.num_columns == 1 and table.num_rows:
        # With more columns a line of spaces is too short to be a row; with one it has to be looked for.
        first_codes = np.frombuffer(block.text, np.uint8)[block.bounds.offsets[indices]]
        for row in np.flatnonzero(first_codes <= ord(" ")):
            filled[row] &= bool(block.bounds.text(block.text, indices[row]).strip(f" \t{_END_OF_FILE_MARK}"))
    return None if filled.all() else filled


def _numpy_mask(mask: pa.Array) -> NDArray[np.bool_]:
    # pyarrow's own conversions import pandas, where it is installed.
    bits = np.unpackbits(np.frombuffer(mask.buffers()[1] or b"", np.uint8), bitorder="little")
    return bits[mask.offset : mask.offset + len(mask)].view(np.bool_)


def _arrow_mask(mask: NDArray[np.bool_]) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, pa.py_buffer(np.packbits(mask, bitorder="little"))])


def _stray_quotes(block: Block, rejected: dict[int, str]) -> tuple[str, ...]:
    for index, record in block.bounds.irregular.items():
        if record.flaw is Flaw.STRAY_QUOTE and index not in rejected:
            return (
                f"Quotes that do not enclose a whole cell were kept as text, as on line {block.line(index)}. "
                "If the file has other rules, set `reader: quote` or `reader: escape`.",
            )
    return ()


def _swallowed_rows(block: Block, dialect: Dialect, width: int, rejected: dict[int, str]) -> tuple[str, ...]:
    """Two stray quotes, such as ditto marks, make valid CSV of the rows between them."""
    bounds = block.bounds
    if width == 1 or not bounds.has_quoted_line_breaks:
        return ()
    is_separator = (np.frombuffer(block.text, np.uint8) == ord(dialect.separator)).view(np.uint8)
    # Counting in one byte is several times faster, and a count that is wrong by 256 costs only a needless warning.
    counts = np.add.reduceat(is_separator, line_bounds(block.text)[:-1], dtype=np.uint8)
    whole_rows = np.diff(np.append(0, np.cumsum(counts == (width - 1) % 256))[bounds.lines])
    for index in np.flatnonzero(whole_rows > np.maximum(1, 0.8 * np.diff(bounds.lines))).tolist():
        if index not in rejected:
            return (
                f"Quotes join lines {block.line(index)} to {block.line(index + 1) - 1} into one record, though each "
                'looks like a row. If the quotes are only text, set `reader: quote: ""`.',
            )
    return ()
