"""Turns blocks of delimited text into chunks: their rows, the line of each, and the records that are rejected."""

import codecs
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce

import numpy as np
import pyarrow as pa
from pyarrow import csv

from lakegate.readers.chunks import Chunk, Kind, Notes, Reject
from lakegate.readers.delimited.blocks import Block, line_bounds
from lakegate.readers.delimited.dialect import Dialect
from lakegate.readers.delimited.head import Head
from lakegate.readers.delimited.text import DAMAGE

_BLANK = " \t\x1a"
_CACHED_BYTES = 2**20


def parse(blocks: Sequence[Block], head: Head) -> Iterator[Chunk]:
    """A chunk for each block. pyarrow takes long to start, so it parses them all at once."""
    texts = [_regular_text(block, head.dialect) for block in blocks]
    if len(texts) > 1:
        # An LF after a final CR is no new line, and keeps the next block's leading LF from joining it.
        texts = [b"".join(piece for text in texts for piece in (text, b"\n" * (text[-1:] not in (b"", b"\n"))))]
    table, miscounted = _read_csv(texts[0], head, _step(len(texts[0]), blocks))
    if table.num_rows + len(miscounted) != sum(len(block.lines) - 1 for block in blocks):
        raise pa.ArrowInvalid("the parser found other records than were expected")
    wrong, first, passed = list(miscounted), 0, 0
    for block in blocks:
        count = len(block.lines) - 1
        own = {index - first: miscounted[index] for index in wrong[passed : bisect_left(wrong, first + count)]}
        yield _chunk(block, table.slice(first - passed, count - len(own)), own, head)
        first, passed = first + count, passed + len(own)


def _chunk(block: Block, table: pa.Table, miscounted: dict[int, int], head: Head) -> Chunk:
    lines = np.delete(block.lines[:-1], list(miscounted)) if miscounted else block.lines[:-1]
    reasons = _reasons(block, miscounted, head)
    unsound = [block.lines[index] for index in reasons.keys() - miscounted.keys()]
    blank = [row for row, is_null in _maybe_blank(table) if is_null or not block.raw(lines[row]).strip(_BLANK)]
    if blank or unsound:
        kept = np.delete(np.arange(len(lines)), [*blank, *lines.searchsorted(unsound)])
        # pyarrow's own conversions import pandas, where it is installed.
        table, lines = table.take(pa.Array.from_buffers(pa.int64(), len(kept), [None, pa.py_buffer(kept)])), lines[kept]
    rejects = tuple(
        Reject(int(block.lines[index]), reason, block.record_text(index).replace(DAMAGE, "\ufffd"))
        for index, reason in sorted(reasons.items())
    )
    warnings = tuple(_doubts_about_quotes(block, head, reasons))
    return Chunk(table, lines, rejects, Notes({}, warnings), raw=block.raw)


@lru_cache(maxsize=64)
def _columns(headers: tuple[str, ...]) -> tuple[pa.Schema, list[str], csv.ConvertOptions]:
    names = [str(position) for position in range(len(headers))]
    conversion = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True, check_utf8=False
    )
    return pa.schema([Kind.CELLS.field(header, pa.string()) for header in headers]), names, conversion


def _read_csv(text: bytes | memoryview, head: Head, step: int) -> tuple[pa.Table, dict[int, int]]:
    """A row for each record of the right width, blank lines too; and the widths of the others, by their index."""
    schema, names, conversion = _columns(head.headers)
    miscounted: dict[int, int] = {}
    if not text:
        return pa.Table.from_batches([], schema), miscounted
    if text[:3] == codecs.BOM_UTF8:
        text = codecs.BOM_UTF8 + text  # pyarrow drops one, but here it is part of a cell

    def set_aside(row: csv.InvalidRow) -> str:
        miscounted[row.number - 1] = row.actual_columns
        return "skip"

    reading = csv.ReadOptions(use_threads=False, block_size=step, column_names=names)
    marks = {"delimiter": head.dialect.separator, "quote_char": head.dialect.strict_quote or False}
    parsing = csv.ParseOptions(**marks, ignore_empty_lines=False, invalid_row_handler=set_aside)
    table = csv.read_csv(pa.BufferReader(text), reading, parsing, conversion)
    return pa.Table.from_arrays(table.columns, schema=schema), miscounted


def _step(size: int, blocks: Sequence[Block]) -> int:
    """pyarrow is faster on pieces that fit the processor's cache, but it cuts them at any line end."""
    if size <= _CACHED_BYTES or len(blocks) > 1 or blocks[0].irregular or blocks[0].has_quoted_line_breaks:
        return size + 1
    return max(_CACHED_BYTES, 2 * int(np.diff(blocks[0].offsets).max()))


def _regular_text(block: Block, dialect: Dialect) -> bytes | memoryview:
    """The block's whole records, the irregular ones written again as strict CSV."""
    if not block.irregular and not dialect.padded:
        return memoryview(block.text)[: block.offsets[-1]]
    quote, parts, done = dialect.strict_quote, [], 0
    for record in block.irregular.values():
        cells = (quote + cell.replace(quote, quote * 2) + quote for cell in record.cells)
        parts += [dialect.unpadded(block.text[done : record.start]), dialect.separator.join(cells).encode(), b"\r\n"]
        done = record.end
    return b"".join([*parts, dialect.unpadded(block.text[done : block.offsets[-1]])])


def _reasons(block: Block, miscounted: dict[int, int], head: Head) -> dict[int, str]:
    """Why records are rejected, by their index."""
    reasons = {}
    for index, count in miscounted.items():
        if block.record_text(index).strip(_BLANK + head.dialect.separator):
            reasons[index] = f"{count} field{'s' * (count > 1)} where {len(head.headers)} are expected"
            if (last := block.lines[index + 1] - 1) > block.lines[index]:
                reasons[index] += f"; a quote joins lines {block.lines[index]} to {last}"
    unclosed = (index for index, record in block.irregular.items() if record.flaw == "unclosed quote")
    reasons |= dict.fromkeys(unclosed, "a quote is opened and never closed")
    return reasons | dict(block.rejected)


def _maybe_blank(table: pa.Table) -> list[tuple[int, bool]]:
    """The rows that may be blank lines, and whether each is all null."""
    if table.num_columns > 1 and any(column.null_count == 0 for column in table.itercolumns()):
        return []
    import pyarrow.compute as pc

    nulls = reduce(pc.and_, map(pc.is_null, table.columns))
    # With more columns a line of spaces is too short to be a row; with one it has to be looked for.
    spaces = pc.match_substring_regex(table[0], f"^[{_BLANK}]+$") if table.num_columns == 1 else nulls
    rows = pc.indices_nonzero(pc.or_kleene(nulls, spaces).combine_chunks())
    return list(zip(rows.to_pylist(), nulls.take(rows).to_pylist(), strict=True))


def _doubts_about_quotes(block: Block, head: Head, rejected: dict[int, str]) -> Iterator[str]:
    if strays := [index for index, record in block.irregular.items() if record.flaw and index not in rejected]:
        yield (
            f"Quotes that do not enclose a whole cell were kept as text, as on line {block.lines[strays[0]]}. "
            "If the file has other rules, set `reader: quote` or `reader: escape`."
        )
    if len(head.headers) == 1 or not block.has_quoted_line_breaks:
        return
    # Two stray quotes, such as ditto marks, make valid CSV of the rows between them.
    is_separator = (np.frombuffer(block.text, np.uint8) == ord(head.dialect.separator)).view(np.uint8)
    # Counting in one byte is several times faster, and a count that is wrong by 256 costs only a needless warning.
    counts = np.add.reduceat(is_separator, line_bounds(block.text)[:-1], dtype=np.uint8)
    whole_rows = np.append(0, np.cumsum(counts == (len(head.headers) - 1) % 256))[block.lines - block.lines[0]]
    joined = np.flatnonzero(np.diff(whole_rows) > np.maximum(1, 0.8 * np.diff(block.lines)))
    for index in [index for index in joined.tolist() if index not in rejected][:1]:
        yield (
            f"Quotes join lines {block.lines[index]} to {block.lines[index + 1] - 1} into one record, though each "
            'looks like a row. If the quotes are only text, set `reader: quote: ""`.'
        )
