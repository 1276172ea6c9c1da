"""Finds the totals and footnotes beneath a table. A row is left out only on evidence."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from lakegate.readers.chunks import Chunk, Notes
from lakegate.readers.grid.body import LABEL, Body, label_of, may_be_total
from lakegate.readers.grid.evidence import Row, filled, is_rule, value_kind
from lakegate.readers.passed_over import PassedOver

TAIL_ROWS = 100
"""How many of the last rows are looked at."""
_MOST_TOTALS = 4
NOTE = re.compile(
    r"\s*(?:(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|key|legend|quellen?|anmerkung(?:en)?|stand|fuentes?|fonte"
    r"|notas?|bron|champ|lecture|disclaimer|last updated?|generated|exported|printed)(?: \d+)?\s*(?::|$)"
    r"|(?:[*†‡§]+|[¹²³⁴⁵])\s*\w+\W+\w|(?:\(\w\)|\[(?:note )?\w\]|\w\)|\d/)\s+\w+\W+\w|[#/]+ |©|copyright\b"
    r"|(?-i:\d[.)]? +[A-Z][a-z]+ [a-z])|(?:prepared|compiled|generated|exported|updated|created) (?:by|on|at|from) "
    r"|sources? - |\(?\d[\d,]* (?:rows?|records?|row\(s\))\b|end of (?:report|file|data)\b)",
    re.IGNORECASE,
)


class TailRow(NamedTuple):
    line: int
    last_line: int
    cells: Row


def may_end_in_footer(last: Row, body: Body) -> bool:
    """A quick test of the last row, which a plain record fails."""
    is_whole = len(last) >= len(body.layout.headers) and len(last) - last.count("") > 1
    if is_whole and value_kind(last[0]):
        return False
    return may_be_total(last) or (not (is_whole and any(map(value_kind, last))) and _may_be_note(last, body))


def find_footer(tail: Sequence[TailRow], body: Body, rows_before: Callable[[int], Iterable[Chunk]]) -> Notes:
    """`tail` has the last rows that are not blank; `rows_before` reads all the records above a line, to add them up."""
    if len(body.layout.headers) < 2:
        return Notes()
    gaps = [at > 0 and row.line > tail[at - 1].last_line + 1 for at, row in enumerate(tail)]
    end = len(tail)
    while end and _may_be_note(tail[end - 1].cells, body):
        end -= 1
    loose, warnings = range(end, len(tail)), []
    found: list[PassedOver] = []
    while end and len(found) < _MOST_TOTALS and may_be_total((row := tail[end - 1]).cells):
        from lakegate.readers.grid.totals import prove_total  # pyarrow.compute is slow to import

        is_set_apart = (gaps[end - 1] and sum(gaps[:end]) == 1) or (end > 1 and is_rule(tail[end - 2].cells))
        if (subtotals := prove_total(row.cells, rows_before(row.line), body, is_set_apart)) is None:
            if LABEL.fullmatch(label_of(row.cells)[1]):
                warnings.append(
                    f"Line {row.line} looks like a row of totals, but the rows above do not add up to it, so it is "
                    "read as a record. To leave it out, set `reader: skip_footer`."
                )
            break
        found += [PassedOver(row.line, row.last_line, "total")]
        found += [PassedOver(line, line, "subtotal") for line in subtotals]
        end -= 1
        if end and is_rule(tail[end - 1].cells):
            found += [PassedOver(tail[end - 1].line, tail[end - 1].line, "ruled line")]
            end -= 1
        if subtotals:
            break
    records = [row for row in body.sample if not _may_be_note(row, body)]
    starts = (at for at in loose if found or _is_note(tail[at].cells, body, any(gaps[loose.start : at + 1])))
    first = next(starts, len(tail)) if records else len(tail)
    found += [PassedOver(row.line, row.last_line, "footnote") for row in tail[first:]]
    return Notes(warnings=tuple(warnings), passed_over=tuple(found))


def _may_be_note(row: Row, body: Body) -> bool:
    """Whether a row has nothing of a record: it is one text, a sentence cut at its commas, or marked as a note."""
    text = label_of(row)[1]
    if filled(row) == 1:
        return bool(text)
    is_sentence = all(cell.startswith(" ") for cell in row[1:] if cell)
    if NOTE.match(text) and (not body.fits(row) or len(row) != len(body.layout.headers) or body.kinds[0]):
        return True
    is_short_pair = filled(row) == 2 < len(body.layout.headers) and not body.fits(row)
    return is_rule(row) or is_short_pair or (is_sentence and bool(text) and not body.fits(row))


def _is_note(row: Row, body: Body, is_set_apart: bool) -> bool:
    """Whether the first of such rows is evidently no record with empty cells."""
    place, text = label_of(row)
    if is_rule(row):
        return True
    is_among_values = place < len(body.kinds) and body.kinds[place] is not None
    if is_among_values and not is_set_apart and value_kind(text.split()[0] if text else ""):
        return False  # a record that was not split
    others = [other[place] for other in body.sample if place < len(other) and not _may_be_note(other, body)]
    has_such_records = any(map(is_prose, others)) or any(NOTE.match(other) and " " in other for other in others)
    is_short = len(row) < len(body.layout.headers)
    if NOTE.match(text):
        return is_set_apart or is_short or (not has_such_records and (filled(row) == 1 or any(body.kinds)))
    whole = " ".join(row)
    if filled(row) > 1 and not all(cell.startswith(" ") for cell in row[1:] if cell):
        return False
    if is_among_values or (len(row) == 1 and not has_such_records):
        return len(whole.split()) > 2 and (is_set_apart or is_among_values or is_prose(whole))
    return is_prose(whole) and not has_such_records and (is_set_apart or whole.strip().endswith("."))


def is_prose(text: str) -> bool:
    """A sentence, rather than a long name such as "Isle of Wight"."""
    words = text.split()
    small = sum(word[0].islower() for word in words)
    return len(words) > 2 and (small > 2 or (small > 0 and (words[-1].endswith(".") or ": " in text)))
