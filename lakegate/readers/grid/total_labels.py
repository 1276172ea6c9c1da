"""The words with which people label a row of totals."""

import re

from lakegate.readers.grid.evidence import Row, value_kind

_WORDS = (
    "totals?|sum|summe|summa|somme|som|gesamt(?:summe)?|insgesamt|zusammen|totaal|totale|totalt|totaux|ensemble"
    "|razem|celkem|yhteensä|toplam|итого|всего|合計|合计|总计|總計|합계"
)
LABEL = re.compile(rf"\W*(?:(?:grand|overall) )?(?:{_WORDS})(?: g[eé]n[eé]ral| geral)?\W*(?:\(.*\))?", re.IGNORECASE)
STATISTIC = re.compile(r"(?:average|mean|avg|mittelwert|moyenne)\W*", re.IGNORECASE)
_MENTION = re.compile(rf"\b(?:{_WORDS}|all|overall|average|mean|avg|mittelwert|moyenne)\b", re.IGNORECASE)


def label_of(row: Row) -> tuple[int, str]:
    """The first filled cell and its place, unless that is a value."""
    place, cell = next(((place, cell.strip()) for place, cell in enumerate(row) if cell.strip()), (0, ""))
    return place, "" if value_kind(cell) else cell


def may_be_total(row: Row) -> bool:
    """Whether a row's label mentions a total, or it has numbers and no label at all."""
    place, label = label_of(row)
    if label:
        return len(label) < 80 and bool(_MENTION.search(label)) and any(map(value_kind, row))
    return place > 0 and all(value_kind(cell) == "number" for cell in row if cell.strip())
