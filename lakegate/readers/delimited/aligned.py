"""Recognises columns that are lined up with spaces, and finds their widths."""

import re
from itertools import pairwise

import numpy as np

from lakegate.readers.delimited.dialect import NO_SEPARATOR, WHITESPACE, Dialect
from lakegate.readers.grid.evidence import is_comment, is_missing, is_rule, usual_kind, value_kind, values_at, weigh
from lakegate.readers.grid.footer import NOTE, is_prose

_STUDIED_BYTES = 2**16
_WIDE_GAP = re.compile(r"\S {2,}\S")
_MOST_TITLES = 3
_REMEDY = "If that is wrong, set `reader: widths`."
Span = tuple[int, int]


def aligned_dialect(text: bytes, is_whole: bool) -> tuple[Dialect, tuple[str, ...]] | None:
    """The dialect of text in aligned columns, and the first doubt about its widths."""
    if b"  " not in text:
        return None
    lines = _lines(text, is_whole)
    # Titles and notes are written with single spaces.
    wide = [line for line in lines if _WIDE_GAP.search(line) and not _is_note(line)]
    indented = [line for line in lines[1:] if line.startswith("  ") and not _WIDE_GAP.search(line)]
    if len(wide) < 2 or 2 * (len(wide) + len(indented)) <= len(lines) or any("\t" in line for line in wide):
        return None
    table, words = _table(lines, wide), [line.split() for line in wide]
    values = [word for row in words[2:] or words[1:] for word in row if not is_missing(word)]
    is_numbers = len(set(map(len, words))) == 1 and all(value_kind(word) and ":" not in word for word in values)
    spans = _spans(table)
    rows = [[line[start:end].strip() for start, end in spans] for line in table]
    columns, doubts = _columns(table, spans, rows)
    # Numbers hold no spaces, so they may later outgrow their columns. But an empty cell is known only by its place.
    if is_numbers and (len(columns) != len(words[0]) or all(len(line.split()) == len(columns) for line in table)):
        return Dialect(WHITESPACE), ()
    has_values = any(usual_kind(values_at(at, rows[1:])) for at in range(len(spans)))
    is_short = len(table) < 3 or (len(columns) < 3 and len(table) < len(lines))
    if not any(_is_gap(table, left, right) for left, right in pairwise(columns)) or (is_short and not has_values):
        return None
    cuts = [0, *(_cut(table, left, right) for left, right in pairwise(columns)), columns[-1][1]]
    widths = tuple(end - start for start, end in pairwise(cuts))
    return Dialect(NO_SEPARATOR, quote="", widths=widths, is_aligned=True), tuple(doubts[:1])


def count_lined_up(text: bytes, is_whole: bool) -> int:
    """How many columns there would be if every space that all lines share parted two."""
    lines = [line for line in _lines(text, is_whole) if not _is_note(line)]
    return len(_spans(lines)) if len(lines) > 1 else 1


def _lines(text: bytes, is_whole: bool) -> list[str]:
    lines = text[:_STUDIED_BYTES].decode(errors="replace").splitlines()
    lines = lines if is_whole and len(text) <= _STUDIED_BYTES else lines[:-1]
    return [line.rstrip() for line in lines if line.strip() and not (is_comment([line]) or is_rule([line]))]


def _is_note(line: str) -> bool:
    """A record such as `1   Isle of Man   12` starts as a numbered footnote does, but has more gaps."""
    return bool(NOTE.match(line)) and len(re.split(" {2,}", line.strip())) < 3


def _table(lines: list[str], wide: list[str]) -> list[str]:
    """The header and the records: the lines that leave a space in each gap that surely parts two columns."""
    # A title may have wide gaps too, and a header above the records may be set less evenly than they are.
    records = wide[min(_MOST_TITLES, max(0, len(wide) - 4)) :]
    gaps = [slice(left[1], right[0]) for left, right in pairwise(_spans(records)) if _is_gap(records, left, right)]
    top, end = lines.index(wide[0]), len(lines)
    while top and any(map(value_kind, lines[top].split())):  # the header may have no wide gap
        top -= 1
    while is_prose(lines[end - 1]) and not _WIDE_GAP.search(lines[end - 1]):
        end -= 1
    rows = (line for line in lines[top:end] if not _is_note(line))
    return [line for line in rows if all(" " in line[gap] or len(line) < gap.stop for gap in gaps)]


def _spans(lines: list[str]) -> list[Span]:
    """The runs of positions at which some line has no space."""
    used = np.zeros(max(map(len, lines)) + 2, np.bool_)
    for line in lines:
        used[1 : len(line) + 1] |= np.frombuffer(line.encode("utf-32-le"), np.uint32) != ord(" ")
    edges = np.flatnonzero(np.diff(used)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _is_gap(lines: list[str], left: Span, right: Span) -> bool:
    """Whether some line has more than a space between two spans, so that they cannot be the words of one value."""
    (first, end), (start, last) = left, right
    both = (line for line in lines if line[first:end].strip() and line[start:last].strip())
    return start - end > 1 or any("  " in line[end - 1 : start + 1] for line in both)


def _columns(table: list[str], spans: list[Span], rows: list[list[str]]) -> tuple[list[Span], list[str]]:
    """The columns, and doubts about them. Spans are joined over a chance space, as between a date and its time."""
    has_header = not any(map(value_kind, rows[0])) or weigh(rows[0], rows[1:13]).is_clearly_header
    cells = [list(filter(None, column)) for column in zip(*rows, strict=True)]
    # A name with no cells, or cells with no name, are the rest of a neighbour's.
    is_whole = [bool(name) and len(own) > 1 for name, own in zip(rows[0], cells, strict=True)]
    columns, doubts, follows_whole = spans[:1], [], is_whole[0]
    for at, (left, right) in enumerate(pairwise(spans), 1):
        if has_header:
            goes_on = not (follows_whole and is_whole[at])
        else:
            kinds = {usual_kind(cells[at]), usual_kind(cells[at - 1])}
            goes_on = 2 * len(cells[at]) <= len(rows) or kinds in ({None}, {"moment"})
        is_gap = _is_gap(table, left, right)
        if goes_on and not is_gap:
            columns[-1], follows_whole = (columns[-1][0], right[1]), follows_whole or is_whole[at]
            continue
        if not is_gap:
            doubts.append(f"Column {len(columns)} is taken to end at a single space. {_REMEDY}")
        columns.append(right)
        follows_whole = is_whole[at]
    for number, (start, end) in enumerate(columns, 1):
        if any(_WIDE_GAP.search(line, start, end) for line in table):
            doubts.append(f"Column {number} is taken to be one, though some of its cells have a wide gap. {_REMEDY}")
    return columns, doubts


def _cut(lines: list[str], left: Span, right: Span) -> int:
    """Leaves the room in a gap to the column whose later values may grow into it."""
    reach_left = [line[right[0]] != " " for line in lines[1:] if line[right[0] : right[1]].strip()]
    reach_right = [line[left[1] - 1 : left[1]].strip() != "" for line in lines[1:] if line[left[0] : left[1]].strip()]
    is_number = any(value_kind(line[right[0] : right[1]]) == "number" for line in lines[1:3])
    if all(reach_left) and not is_number:
        return right[0]
    return left[1] + 1 if all(reach_right) else (left[1] + right[0] + 1) // 2
