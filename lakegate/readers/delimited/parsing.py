"""Turns blocks of delimited text into chunks: their rows, the line of each, and the records that are rejected."""

import codecs
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache, reduce

import numpy as np
import pyarrow as pa
from pyarrow import csv

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Chunk, Kind, Notes, Reject
from lakegate.readers.delimited.blocks import Block, as_indices
from lakegate.readers.delimited.dialect import Dialect
from lakegate.readers.delimited.head import Head, second_table
from lakegate.readers.delimited.marks import Integers, line_bounds
from lakegate.readers.delimited.text import DAMAGE
from lakegate.readers.grid.tables import OPENING_ROWS, table_opened_by
from lakegate.readers.passed_over import EMPTY_ROW, SKIPPED_SCHEMA

_BLANK = " \t\x1a"
_CACHED_BYTES = 2**20
_GAPS_JUDGED = 20
_Miscounted = dict[int, csv.InvalidRow]
"""The records that have too few or too many fields, by their index."""


def parse(block: Block, head: Head) -> Chunk:
    text = _strict_text(block)
    try:
        table, miscounted = _read_csv(text, block.dialect, head, _step(len(text), block))
        if table.num_rows + len(miscounted) != len(block.lines) - 1:
            raise pa.ArrowInvalid("the parser found other records than were expected")
    except pa.ArrowInvalid as error:
        problem = f"The text from line {block.lines[0]} on cannot be parsed ({error}). Export it again."
        raise UnreadableFile(head.source.name, problem) from None
    return _chunk(block, head, table, miscounted)


def _chunk(block: Block, head: Head, table: pa.Table, miscounted: _Miscounted) -> Chunk:
    lines = np.delete(block.lines[:-1], list(miscounted)) if miscounted else block.lines[:-1]
    others = _passed_over(block, head, miscounted)
    bare = (index for index, row in miscounted.items() if not row.text.strip(_BLANK + block.dialect.delimiter + '"'))
    blank = {index for index in bare if not "".join(block.cells(index)).strip(_BLANK)}
    miscounted = {index: row for index, row in miscounted.items() if index not in blank and index not in others}
    if head.shape.least_fields and miscounted:
        last_cells = {index: row.text.rpartition(block.dialect.delimiter)[2] for index, row in miscounted.items()}
        short = {at: row for at, row in miscounted.items() if head.shape.pads(row.actual_columns, last_cells[at])}
        table, lines = _with_short_rows(block, head, table, lines, short)
        miscounted = {index: row for index, row in miscounted.items() if index not in short}
    table = _own_columns(table, block, head)
    # In a file of one column, `""` is a record with no value.
    has_one_column = len(head.shape.headers) == 1
    spaces = "" if head.source.settings.exact else _BLANK
    for row, is_null in _maybe_blank(table):
        if (is_null and not has_one_column) or not block.raw(lines[row]).strip(spaces):
            blank.add(int(block.lines.searchsorted(lines[row])))
    if blank:
        _refuse_second_table(block, head, blank)
    reasons = _reasons_to_reject(block, head, miscounted)
    if dropped := [*others, *blank, *reasons]:
        table, lines = _taken(table, lines, np.flatnonzero(~np.isin(lines, block.lines[dropped])))
    rejects = tuple(
        Reject(int(block.lines[index]), reason, block.record_text(index).replace(DAMAGE, "\ufffd"))
        for index, reason in sorted(reasons.items())
        if index not in others
    )
    notes = Notes(warnings=tuple(_doubts_about_quotes(block, head, {*reasons, *others})))
    skipped = _skipped(block, others | dict.fromkeys(blank - reasons.keys(), EMPTY_ROW))
    return Chunk(table, lines, rejects, notes, raw=block.raw, raws=block.raws_on, skipped=skipped)


def _skipped(block: Block, kinds: Mapping[int, str]) -> pa.Table | None:
    """The records with these indices, unless they are blank."""
    if not kinds:
        return None
    import pyarrow.compute as pc

    indices = np.sort(np.fromiter(kinds, np.int64))
    columns = [as_indices(block.lines[indices]), [kinds[index] for index in indices.tolist()], block.raws(indices)]
    skipped = pa.table(columns, schema=SKIPPED_SCHEMA)
    return skipped.filter(pc.not_equal(pc.utf8_trim(skipped["raw"], block.dialect.blanks), "")) or None


def _with_short_rows(
    block: Block, head: Head, table: pa.Table, lines: Integers, short: _Miscounted
) -> tuple[pa.Table, Integers]:
    delimiter, width = block.dialect.delimiter, table.num_columns
    text = "".join(f"{row.text}{delimiter * (width - row.actual_columns)}\n" for row in short.values()).encode()
    padded, _ = _read_csv(text, block.dialect, head, len(text) + 4)
    lines = np.append(lines, block.lines[list(short)])
    return _taken(pa.concat_tables([table, padded]), lines, lines.argsort())


def _taken(table: pa.Table, lines: Integers, rows: Integers) -> tuple[pa.Table, Integers]:
    return table.take(as_indices(rows)), lines[rows]


def _own_columns(table: pa.Table, block: Block, head: Head) -> pa.Table:
    """Those of the table, with `="0012"`, which keeps a spreadsheet from dropping zeros, as 0012."""
    if head.source.settings.range:
        table = table.select(list(range(table.num_columns))[head.source.settings.area.columns])
    if head.shape.ends_in_separator and table.column(-1).null_count == table.num_rows:
        table = table.remove_column(table.num_columns - 1)
    may_have_formulas = block.dialect.quote and block.has_marks and not head.source.settings.exact
    if may_have_formulas and b"=" in block.text and b'"=""' in block.text:
        import pyarrow.compute as pc

        texts = [pc.replace_substring_regex(column, '^="([^"]+)"$', r"\1") for column in table.columns]
        return pa.Table.from_arrays(texts, schema=table.schema)
    return table


@lru_cache(maxsize=64)
def _columns(headers: tuple[str, ...], is_exact: bool) -> tuple[pa.Schema, list[str], csv.ConvertOptions]:
    names = [str(position) for position in range(len(headers))]
    conversion = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=not is_exact,
        check_utf8=False,
    )
    return pa.schema([Kind.CELLS.field(header, pa.string()) for header in headers]), names, conversion


def _read_csv(text: bytes | memoryview, dialect: Dialect, head: Head, step: int) -> tuple[pa.Table, _Miscounted]:
    """A row for each record of the right width, blank lines too; and the others."""
    schema, names, conversion = _columns(head.shape.headers, bool(head.source.settings.exact))
    miscounted: _Miscounted = {}
    if not text:
        return pa.Table.from_batches([], schema), miscounted
    if text[:3] == codecs.BOM_UTF8:
        text = codecs.BOM_UTF8 + text  # pyarrow drops one, but here it is part of a cell

    def set_aside(row: csv.InvalidRow) -> str:
        miscounted[row.number - 1] = row
        return "skip"

    reading = csv.ReadOptions(use_threads=False, block_size=step, column_names=names)
    marks = {"delimiter": dialect.delimiter, "quote_char": dialect.strict_quote or False}
    parsing = csv.ParseOptions(**marks, ignore_empty_lines=False, invalid_row_handler=set_aside)
    table = csv.read_csv(pa.BufferReader(text), reading, parsing, conversion)
    return pa.Table.from_arrays(table.columns, schema=schema), miscounted


def _step(size: int, block: Block) -> int:
    """pyarrow is faster on pieces that fit the processor's cache, but it cuts them at any line end."""
    if size <= _CACHED_BYTES or block.irregular or block.has_quoted_line_breaks:
        return size + 1
    return max(_CACHED_BYTES, 2 * int(np.diff(block.offsets).max()))


def _strict_text(block: Block) -> bytes | memoryview:
    """The block's whole records, the irregular ones written again as strict CSV."""
    dialect = block.dialect
    if not block.irregular and dialect.is_strict:
        return memoryview(block.text)[: block.offsets[-1]]
    quote, parts, done = dialect.strict_quote, [], 0
    for record in block.irregular.values():
        cells = (quote + cell.replace(quote, quote * 2) + quote for cell in record.cells)
        parts += [dialect.strict(block.text[done : record.start]), dialect.delimiter.join(cells).encode(), b"\r\n"]
        done = record.end
    return b"".join([*parts, dialect.strict(block.text[done : block.offsets[-1]])])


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


def _passed_over(block: Block, head: Head, miscounted: _Miscounted) -> dict[int, str]:
    """What each record is that is no row of the table, by its index."""
    kinds: dict[int, str] = {}
    for first, last, kind in head.left_out:
        kinds |= dict.fromkeys(range(*block.lines[:-1].searchsorted([first, last + 1]).tolist()), kind)
    if head.source.settings.exact:
        return kinds
    suspects = block.starting_with(head.suspects)
    suspects.update(index for index in miscounted if block.text[block.offsets[index]] in b"#/%")
    for index in suspects - kinds.keys():
        if found := head.body.kind_of(block.cells(index)[head.source.settings.area.columns] or [""]):
            kinds[index] = found
    return kinds


def _reasons_to_reject(block: Block, head: Head, miscounted: _Miscounted) -> dict[int, str]:
    reasons = {}
    for index, row in miscounted.items():
        count = row.actual_columns
        reasons[index] = f"{count} field{'s' * (count > 1)} where {len(head.shape.headers)} are expected"
        if (last := block.lines[index + 1] - 1) > block.lines[index]:
            reasons[index] += f"; a quote joins lines {block.lines[index]} to {last}"
        elif block.dialect.is_aligned:
            reasons[index] = "a value runs into the next column; set `reader: widths` if the columns touch"
    unclosed = (index for index, record in block.irregular.items() if record.flaw == "unclosed quote")
    return reasons | dict.fromkeys(unclosed, "a quote is opened and never closed") | dict(block.rejected)


def _refuse_second_table(block: Block, head: Head, blank: set[int]) -> None:
    settings, count = head.source.settings, len(block.lines) - 1
    end = min((first for first, _, kind in head.left_out if kind != "subtotal"), default=block.lines[-1])
    starts = [index + 1 for index in sorted(blank) if index + 1 not in blank and block.lines[index + 1] < end]
    starts = [start for start in starts if start < count and block.lines[start] > head.first_line + 1]
    for start in starts[:_GAPS_JUDGED] if settings.area.last_row is None else ():
        indices = (index for index in range(start, min(start + OPENING_ROWS, count)) if block.lines[index] < end)
        if table_opened_by([block.cells(index)[settings.area.columns] for index in indices], head.body):
            raise second_table(head.source, int(block.lines[start]))


def _doubts_about_quotes(block: Block, head: Head, rejected: Collection[int]) -> Iterator[str]:
    if strays := [index for index, record in block.irregular.items() if record.flaw and index not in rejected]:
        yield (
            f"Quotes that do not enclose a whole cell were kept as text, as on line {block.lines[strays[0]]}. "
            "If the file has other rules, set `reader: quote` or `reader: escape`."
        )
    if len(head.shape.headers) == 1 or not block.has_quoted_line_breaks:
        return
    # Two stray quotes, such as ditto marks, make valid CSV of the rows between them.
    heights = np.diff(block.lines)
    text, heights = block.text_of(tall := np.flatnonzero(heights > 1)), heights[tall]
    is_separator = (np.frombuffer(text, np.uint8) == ord(block.dialect.separator[0])).view(np.uint8)
    # Counting in one byte is several times faster, and a count that is wrong by 256 costs only a needless warning.
    counts = np.add.reduceat(is_separator, line_bounds(text)[:-1], dtype=np.uint8)
    whole_rows = np.append(0, np.cumsum(counts == (len(head.shape.headers) - 1) % 256))
    joined = tall[np.diff(whole_rows.take(np.cumsum(heights), mode="clip"), prepend=0) > np.maximum(1, 0.8 * heights)]
    for index in [index for index in joined.tolist() if index not in rejected][:1]:
        yield (
            f"Quotes join lines {block.lines[index]} to {block.lines[index + 1] - 1} into one record, though each "
            'looks like a row. If the quotes are only text, set `reader: quote: ""`.'
        )
