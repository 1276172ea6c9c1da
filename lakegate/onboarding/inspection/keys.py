"""Suggests a business key. Columns can be unique by chance, so they must also look like a key."""

import re
from collections.abc import Sequence
from itertools import combinations
from math import prod
from typing import TYPE_CHECKING

import pyarrow as pa

from lakegate.contracts.names import SOURCE_DATE, SOURCE_FILE, quoted
from lakegate.contracts.types import parse_type
from lakegate.onboarding.inspection.profile import ColumnProfile
from lakegate.onboarding.inspection.statistics import ROWS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_KEY_NAME = re.compile(r"(^|_)(key|code|no|nr|num|number|sku|isbn|accession)$|(?<!pa)(?<!val)(?<!liqu)(?<!gr)id$")
_LEADING = 4
_MOST_CANDIDATES = 7
_MOST_TRIES = 12
_LEAST_ROWS = 10  # below this, nearly any two columns are unique together
_LONGEST_VALUE = 80


def suggest_key(
    sql: "DuckDBPyConnection", columns: Sequence[ColumnProfile], head: pa.Table, rows: int, days: int, overlapping: bool
) -> tuple[str, ...]:
    """`days` is the number of different dates in the files' paths. `overlapping` files repeat one another's rows."""
    named = [column for column in columns if _KEY_NAME.search(column.name)]
    dated = [column for column in columns if column.type.startswith(("date", "timestamp"))]
    usable = [column for column in (*named, *columns[:_LEADING], *dated[:1]) if _can_be_key(column)]
    distinct = {column.name: column.distinct or 0 for column in usable}
    for column in usable:
        likely = column in named or (column is columns[0] and rows >= _LEAST_ROWS)
        if likely and (_is_unique(sql, (column.name, SOURCE_FILE)) if overlapping else column.distinct == rows):
            return (column.name,)
    varied = [(name, count) for name, count in distinct.items() if 1 < count < rows][:_MOST_CANDIDATES]
    counts = dict(varied) | ({SOURCE_DATE: days} if days > 1 else {})
    # A dense grid, such as day by hour, is a key; a sparse one is more likely chance.
    grids = [
        (size, cells, names)
        for size in (2, 3)
        for names in combinations(counts, size)
        if (cells := prod(counts[name] for name in names)) >= rows
        and (cells <= 4 * rows or all(_KEY_NAME.search(name) or name == SOURCE_DATE for name in names))
    ]
    for _, _, names in sorted(grids)[: _MOST_TRIES * (rows >= _LEAST_ROWS)]:
        if head.group_by(list(names)).aggregate([]).num_rows == len(head) and _is_unique(sql, names):
            return tuple(sorted(names, key=head.column_names.index))
    return ()


def _can_be_key(column: ColumnProfile) -> bool:
    dtype = parse_type(column.type)
    exact = pa.types.is_integer(dtype) or pa.types.is_temporal(dtype) or pa.types.is_string(dtype)
    whole = pa.types.is_decimal(dtype) and dtype.scale == 0
    short = all(len(example) <= _LONGEST_VALUE for example in column.examples)
    return bool((exact or whole) and short and column.distinct and not column.nulls)


def _is_unique(sql: "DuckDBPyConnection", names: Sequence[str]) -> bool:
    key = ", ".join(map(quoted, names))
    return not sql.sql(f"SELECT 1 FROM {ROWS} GROUP BY {key} HAVING count(*) > 1 LIMIT 1").fetchall()
