"""Finds where a delimited file's records end. Only a file whose last line is no plain record is read ahead for that."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from lakegate.readers.chunks import CHUNK_BYTES, Chunk
from lakegate.readers.delimited.blocks import Block
from lakegate.readers.delimited.grammar import grammar_of
from lakegate.readers.delimited.head import Head
from lakegate.readers.delimited.parsing import parse
from lakegate.readers.delimited.records import past_head, whole_records
from lakegate.readers.delimited.text import whole_file
from lakegate.readers.grid.footer import TAIL_ROWS, Footer, TailRow, find_footer, may_end_in_footer
from lakegate.readers.passed_over import LAST_LINE, PassedOver


def with_footer(head: Head, last_line: bytes) -> Head:
    footer = _footer(head, last_line)
    if footer is None:
        return head
    return replace(
        head, left_out=footer.passed_over, notes=replace(head.notes, warnings=head.notes.warnings + footer.warnings)
    )


def _footer(head: Head, last_line: bytes) -> Footer | None:
    settings = head.source.settings
    if (last_row := settings.area.last_row) or settings.skip_footer == 0:
        return Footer((PassedOver(last_row + 1, LAST_LINE, "outside the range"),)) if last_row else None
    if settings.skip_footer:
        last = max((row.last_line for row in _last_rows(head)), default=0)
        return Footer((PassedOver(max(head.first_line, last - settings.skip_footer + 1), last, "skipped"),))
    if settings.format == "gff":
        return None if b"\t" in last_line else _sequences(head)
    record = grammar_of(head.dialect).record(last_line.decode(errors="replace").encode(), 0, is_last=True)
    if record and last_line and not may_end_in_footer(record.cells[settings.area.columns], head.body):
        return None

    def rows_before(line: int) -> Iterator[Chunk]:
        above = replace(head, left_out=(PassedOver(line, LAST_LINE, "total"),))
        return (parse(block, above) for block in _blocks(head))

    return find_footer(_last_rows(head), head.body, rows_before)


def _blocks(head: Head) -> Iterator[Block]:
    with head.source.path.open("rb") as stream:
        file = whole_file(head.source, stream)
        yield from whole_records(file, file.read, CHUNK_BYTES, head, past_head(file, file.read, head), head.first_line)


def _last_rows(head: Head) -> list[TailRow]:
    rows: list[TailRow] = []
    for block in reversed(deque(_blocks(head), maxlen=2)):
        for index in reversed(range(len(block.lines) - 1)):
            if "".join(cells := block.cells(index)[head.source.settings.area.columns]).strip():
                rows.append(TailRow(int(block.lines[index]), int(block.lines[index + 1]) - 1, cells))
            if len(rows) == TAIL_ROWS:
                return rows[::-1]
    return rows[::-1]


def _sequences(head: Head) -> Footer | None:
    """A GFF3 file may end in the sequences that its features lie on."""
    for block in _blocks(head):
        if starts := block.starting_with((b"##FASTA", b">")):
            return Footer((PassedOver(int(block.lines[min(starts)]), LAST_LINE, "sequences"),))
    return None
