"""Makes the columns' names and comments from a header of several rows."""

from collections.abc import Sequence

from lakegate.contracts.names import fold
from lakegate.readers.grid.evidence import Row, is_missing
from lakegate.readers.grid.units import bare


def joined(levels: Sequence[Row]) -> tuple[str, ...]:
    return tuple(map(" ".join, _paths(levels))) if levels[1:] else tuple(levels[0])


def distinct(names: Row) -> int:
    return len({name.strip() for name in names} - {""})


def letters(names: Row) -> set[str]:
    """The names as they are compared with a contract's."""
    return {fold(name[:300]).replace("_", "") for name in names} - {""}


def fewest_telling_apart(levels: Sequence[Row], main: int) -> tuple[str, ...]:
    """Names from as few rows around the `main` one as tell the columns apart."""
    # In a long header, the first column holds the names of the header's own rows.
    columns = slice(1 if levels[2:] else 0, None)
    most = distinct(joined(levels)[columns])
    choices = (joined(levels[rows.start : rows.stop]) for rows in _runs(len(levels)) if main in rows)
    return next(names for names in choices if distinct(names[columns]) >= most)


def best_known(levels: Sequence[Row], known: set[str]) -> tuple[range, tuple[str, ...]] | None:
    """The fewest rows that give the most of a table's names, and what they give. None unless that is most of them."""
    choices = [(rows, joined(levels[rows.start : rows.stop])) for rows in _runs(len(levels))] if known else []
    best = max(choices, key=lambda choice: len(known & letters(choice[1])), default=None)
    return best if best and 2 * len(known & letters(best[1])) > min(len(known), distinct(best[1])) else None


def comments(levels: Sequence[Row], units: Row | None) -> tuple[str | None, ...]:
    """Each column's labels and unit, such as "Air / low (K)"."""
    texts = []
    for place, path in enumerate(_paths(levels)):
        unit = bare(units[place].strip()) if units else ""
        texts.append((" / ".join(path) + f" ({unit})" * (not is_missing(unit))).strip() or None)
    return tuple(texts)


def _runs(count: int) -> list[range]:
    """Every run of rows, the shortest first."""
    return [range(start, start + length) for length in range(1, count + 1) for start in range(count - length + 1)]


def _paths(levels: Sequence[Row]) -> list[list[str]]:
    return [list(dict.fromkeys(filter(None, path))) for path in labels_by_column(levels)]


def labels_by_column(levels: Sequence[Row]) -> tuple[Row, ...]:
    """Each column's labels from the top down. A group's label reaches right, to the next one at its level or above."""
    paths: list[Row] = []
    reaching = [""] * len(levels)
    for column in zip(*levels, strict=True):
        labels = [cell.strip() for cell in column]
        own = next((level for level, label in enumerate(labels) if label), 0)
        reaching[own:] = labels[own:]
        paths.append(tuple(reaching))
        if not any(labels[own + 1 :]):  # with nothing beneath it, a label names its column alone
            reaching[own] = ""
    return tuple(paths)
