"""Recognises columns that are lined up with spaces, and finds their widths."""

import re
from itertools import pairwise

import numpy as np

from lakegate.readers.delimited.dialect import NO_SEPARATOR, WHITESPACE, Dialect
from lakegate.readers.grid.evidence import is_comment, is_missing, is_rule, usual_kind, value_kind, weigh
from lakegate.readers.grid.footer import NOTE

_STUDIED_BYTES = 2**16
_WIDE_GAP = re.compile(r"\S {2,}\S")
Span = tuple[int, int]


def aligned_dialect(text: bytes, is_whole: bool) -> Dialect | None:
    if b"  " not in text:
        return None
    lines = text[:_STUDIED_BYTES].decode(errors="replace").splitlines()
    lines = lines if is_whole and len(text) <= _STUDIED_BYTES else lines[:-1]
    lines = [line.rstrip() for line in lines if line.strip() and not (is_comment([line]) or is_rule([line]))]
    # Titles and notes are written with single spaces.
    table = [line for line in lines if _WIDE_GAP.search(line) and not NOTE.match(line)]
    indented = [line for line in lines[1:] if line.startswith("  ") and not _WIDE_GAP.search(line)]
    if len(table) < 2 or 2 * (len(table) + len(indented)) <= len(lines) or any("\t" in line for line in table):
        return None
    words = [line.split() for line in table]
    is_even = len(set(map(len, words))) == 1
    values = [word for row in words[2:] or words[1:] for word in row if not is_missing(word)]
    if is_even and all(value_kind(word) and ":" not in word for word in values):
        # Numbers hold no spaces, so they may later outgrow their columns.
        return Dialect(WHITESPACE)
    # A title may have wide gaps too, and a header above the records may be set less evenly than they are.
    tables = (table[skipped:] for skipped in range(min(4, max(1, len(table) - 3))))
    table, spans = max(((rows, _spans(rows)) for rows in tables), key=lambda found: _wide_gaps(*found))
    rows = [[line[start:end].strip() for start, end in spans] for line in table]
    has_header = not any(map(value_kind, rows[0])) or weigh(rows[0], rows[1:13]).is_clearly_header
    spans = _joined(spans, rows, has_header)
    if len(spans) < 2 or not _wide_gaps(table, spans):
        return None
    has_values = any(usual_kind([row[at] for row in rows[1:] if row[at]]) for at in range(len(rows[0])))
    if not has_values and (len(table) < 3 or (len(spans) < 3 and len(table) < len(lines))):
        return None
    cuts = [0, *(_cut(table, left, right) for left, right in pairwise(spans)), spans[-1][1]]
    return Dialect(NO_SEPARATOR, quote="", widths=tuple(end - start for start, end in pairwise(cuts)), is_aligned=True)


def _spans(lines: list[str]) -> list[Span]:
    """The runs of positions at which some line has no space."""
    used = np.zeros(max(map(len, lines)) + 2, np.bool_)
    for line in lines:
        used[1 : len(line) + 1] |= np.frombuffer(line.encode("utf-32-le"), np.uint32) != ord(" ")
    edges = np.flatnonzero(np.diff(used)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _wide_gaps(lines: list[str], spans: list[Span]) -> int:
    """How many of the gaps between spans are wider than a space in most lines."""
    count = 0
    for (left, end), (start, right) in pairwise(spans):
        both = [line for line in lines if line[left:end].strip() and line[start:right].strip()]
        count += start - end > 1 or 2 * sum("  " in line[end - 1 : start + 1] for line in both) > len(both)
    return count


def _joined(spans: list[Span], rows: list[list[str]], has_header: bool) -> list[Span]:
    """A space that every line happens to have in one place, as between a date and its time, parts no columns."""
    joined, records = spans[:1], rows[has_header:]
    for at, (start, end) in enumerate(spans[1:], 1):
        cells, before = [row[at] for row in records if row[at]], [row[at - 1] for row in records if row[at - 1]]
        if has_header:
            # A name with no cells, or cells with no name, are the rest of a neighbour's.
            goes_on = not rows[0][at] or not cells or not before
        else:
            kinds = {usual_kind(cells), usual_kind(before)}
            goes_on = 2 * len(cells) <= len(records) or kinds in ({None}, {"moment"})
        goes_on = goes_on and start - joined[-1][1] == 1
        joined[-1:] = [(joined[-1][0], end)] if goes_on else [joined[-1], (start, end)]
    return joined


def _cut(lines: list[str], left: Span, right: Span) -> int:
    """Leaves the room in a gap to the column whose later values may grow into it."""
    reach_left = [line[right[0]] != " " for line in lines[1:] if line[right[0] : right[1]].strip()]
    reach_right = [line[left[1] - 1 : left[1]].strip() != "" for line in lines[1:] if line[left[0] : left[1]].strip()]
    is_number = any(value_kind(line[right[0] : right[1]]) == "number" for line in lines[1:3])
    if all(reach_left) and not is_number:
        return right[0]
    return left[1] + 1 if all(reach_right) else (left[1] + right[0] + 1) // 2
