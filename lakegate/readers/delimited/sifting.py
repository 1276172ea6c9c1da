"""Tells which of a block's records are no rows of the table: those that are passed over, and those to reject."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from lakegate.readers.delimited.blocks import Block
from lakegate.readers.delimited.head import Head, second_table
from lakegate.readers.delimited.marks import line_bounds
from lakegate.readers.grid.tables import OPENING_ROWS, table_opened_by
from lakegate.readers.passed_over import PassedOver

_GAPS_JUDGED = 20


def passed_over(block: Block, head: Head, miscounted: Collection[int]) -> tuple[set[int], list[PassedOver]]:
    """Their indices, and their lines for the report."""
    indices: set[int] = set()
    named = []
    for first, last, kind in head.left_out:
        start, end = block.lines[:-1].searchsorted([first, last + 1]).tolist()
        if start < end:
            indices.update(range(start, end))
            named.append(PassedOver(int(block.lines[start]), int(block.lines[end]) - 1, kind))
    suspects = block.starting_with(head.suspects)
    suspects.update(index for index in miscounted if block.text[block.offsets[index]] in b"#/%")
    for index in sorted(suspects - indices):
        if found := head.body.kind_of(block.cells(index)[head.source.settings.area.columns] or [""]):
            indices.add(index)
            named.append(PassedOver(int(block.lines[index]), int(block.lines[index + 1]) - 1, found))
    return indices, named


def reasons_to_reject(block: Block, head: Head, miscounted: Mapping[int, int]) -> dict[int, str]:
    reasons = {}
    for index, count in miscounted.items():
        reasons[index] = f"{count} field{'s' * (count > 1)} where {len(head.shape.headers)} are expected"
        if (last := block.lines[index + 1] - 1) > block.lines[index]:
            reasons[index] += f"; a quote joins lines {block.lines[index]} to {last}"
        elif block.dialect.is_aligned:
            reasons[index] = "a value runs into the next column; set `reader: widths` if the columns touch"
    unclosed = (index for index, record in block.irregular.items() if record.flaw == "unclosed quote")
    return reasons | dict.fromkeys(unclosed, "a quote is opened and never closed") | dict(block.rejected)


def refuse_second_table(block: Block, head: Head, blank: set[int]) -> None:
    settings, count = head.source.settings, len(block.lines) - 1
    end = min((first for first, _, kind in head.left_out if kind != "subtotal"), default=block.lines[-1])
    starts = [index + 1 for index in sorted(blank) if index + 1 not in blank and block.lines[index + 1] < end]
    starts = [start for start in starts if start < count and block.lines[start] > head.first_line + 1]
    for start in starts[:_GAPS_JUDGED] if settings.area.last_row is None else ():
        indices = (index for index in range(start, min(start + OPENING_ROWS, count)) if block.lines[index] < end)
        if table_opened_by([block.cells(index)[settings.area.columns] for index in indices], head.body):
            raise second_table(head.source, int(block.lines[start]))


def doubts_about_quotes(block: Block, head: Head, rejected: Collection[int]) -> Iterator[str]:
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
