"""A table's figures and likely key. DuckDB counts each distinct value, spilling to disk, to be read in batches."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_text, python_values
from lakegate.conform.column import Column
from lakegate.conform.variants import TextTally
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.names import SOURCE_DATE, SOURCE_FILE, quoted
from lakegate.contracts.types import parse_type
from lakegate.gates.rows import Rows
from lakegate.lake.store import Store
from lakegate.onboarding.inspection.anomalies import AnomalyFinder, personal_data
from lakegate.onboarding.inspection.profile import ColumnProfile

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_COMMONEST = 10
_EXAMPLES = 3
_EXAMPLE_LENGTH = 200
_BATCH_VALUES = 65_536
_SORTED_ROWS = 8_000_000
_KEY_NAME = re.compile(r"(^|_)(key|code|no|nr|num|number|sku|isbn|accession)$|(?<!pa)(?<!val)(?<!liqu)(?<!gr)id$")
_LEADING = 4
_MOST_CANDIDATES = 7
_MOST_TRIES = 12
_LEAST_ROWS = 10  # below this, nearly any two columns are unique together
_LONGEST_VALUE = 80


@dataclass(frozen=True)
class StagedRows:
    sql: "DuckDBPyConnection"
    store: Store
    rows: Rows

    def query(self, names: Sequence[str], query: str) -> Iterator[pa.RecordBatch]:
        """The query may read these columns of `staged`, once. Any thread may ask."""
        with self.sql.cursor() as own:
            own.register("staged", self.rows.stream(self.store, names))
            yield from own.sql(query).to_arrow_reader(_BATCH_VALUES)


def profile_column(
    staged: StagedRows,
    column: Column,
    stated: ColumnContract,
    head: pa.Array,
    rows: int,
    nulls: int,
    tally: TextTally | None,
) -> ColumnProfile:
    """The `tally` is given the column's values on the way."""
    nested, finder = pa.types.is_nested(head.type), AnomalyFinder(column, head)
    distinct, extremes, top = 0, list[pa.Array](), list[pa.Table]()
    for values, counts in () if nested or nulls == rows else _groups(staged, column.name, head, rows):
        distinct += len(values)
        extremes = [_extremes(pa.concat_arrays([*extremes, _extremes(values)]))]
        top = [_commonest(pa.table({"value": values, "count": counts}), *top)]
        finder.add(values, counts)
        if tally:
            tally.add(values, counts)
    texts = (text[:_EXAMPLE_LENGTH] for table in top for text in as_text(table["value"].combine_chunks()).to_pylist())
    commonest = list(zip(texts, top[0]["count"].to_pylist() if top else (), strict=True))
    ends = python_values(extremes[0]) if extremes else [None, None]
    least, greatest = (end[:_EXAMPLE_LENGTH] if isinstance(end, str | bytes) else end for end in ends)
    personal = personal_data(column.name, head)
    return ColumnProfile(
        column.name,
        stated.type,
        stated.header,
        nulls,
        nulls / rows if rows else 0.0,
        None if nested else distinct,
        least,
        greatest,
        examples=_examples(head) or [value for value, _ in commonest[:_EXAMPLES]],
        commonest=commonest,
        anomalies=[*finder.found(rows, nulls, least, greatest), *filter(None, [personal])],
        undecided=finder.undecided,
        personal=personal,
    )


def with_worst_null_rates(staged: StagedRows, columns: list[ColumnProfile], files: int) -> list[ColumnProfile]:
    worst = {column.name: column.null_rate for column in columns}
    if files > 1 and (uneven := [name for name, rate in worst.items() if 0 < rate < 1]):
        rates = ", ".join(f"1 - count({quoted(name)}) / count(*)" for name in uneven)
        query = f"SELECT max(COLUMNS(*)) FROM (SELECT {rates} FROM staged GROUP BY {SOURCE_FILE})"
        (found,) = staged.query([*uneven, SOURCE_FILE], query)
        worst |= zip(uneven, (rate[0].as_py() for rate in found.columns), strict=True)
    return [replace(column, worst_null_rate=worst[column.name]) for column in columns]


def _groups(staged: StagedRows, name: str, head: pa.Array, rows: int) -> Iterator[tuple[pa.Array, pa.Array]]:
    """The distinct values with their counts."""
    if len(head) == rows:
        values, counts = head.drop_null().value_counts().flatten()
        yield values, counts
        return
    is_sortable = any(test(head.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_timestamp))
    if is_sortable and rows <= _SORTED_ROWS and 2 * len(head.unique()) > len(head):  # faster where most values differ
        column = staged.rows.stream(staged.store, [name])
        values, counts = _counted(column.read_all()[0].drop_null().to_numpy())
        batches = pa.table([pa.array(values), counts], ["value", "count"]).to_batches(_BATCH_VALUES)
    else:
        batches = staged.query([name], "SELECT #1, count(*) FROM staged WHERE #1 IS NOT NULL GROUP BY ALL")
    yield from ((batch.column(0).cast(head.type), batch.column(1)) for batch in batches)


def _counted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and their counts. Whole numbers that lie close together need no sort."""
    if values.dtype.kind == "M":  # numpy sorts times half as fast
        numbers, counts = _counted(values.view(np.int64))
        return numbers.view(values.dtype), counts
    if values.dtype.kind != "i" or int(values.max()) - int(least := values.min()) > len(values):
        return np.unique(values, return_counts=True)
    counts = np.bincount(values - least)
    return (present := np.flatnonzero(counts)) + least, counts[present]


def _commonest(groups: pa.Table, so_far: pa.Table | None = None) -> pa.Table:
    """Of values that are equally common, the least come first."""
    if so_far and len(so_far) == _COMMONEST:  # to rule most of them out is much quicker than to rank them
        value, count = (column[-1] for column in so_far.columns)
        comes_later = pc.and_(pc.equal(groups["count"], count), pc.greater(groups["value"], value))
        groups = groups.filter(pc.and_not(pc.greater_equal(groups["count"], count), comes_later))
    groups = pa.concat_tables([so_far, groups]) if so_far else groups
    return groups.take(pc.select_k_unstable(groups, _COMMONEST, [("count", "descending"), ("value", "ascending")]))


def _extremes(values: pa.Array) -> pa.Array:
    ends = pc.min_max(values)
    return pa.concat_arrays([pa.repeat(ends[end], 1) for end in ("min", "max")])


def _examples(head: pa.Array) -> list[str]:
    present = head.drop_null()
    texts = as_text(present[:50] if pa.types.is_nested(head.type) else present).unique()[:_EXAMPLES]
    whole_seconds = ".000000" if pa.types.is_temporal(head.type) else ""
    return [text.replace(whole_seconds, "")[:_EXAMPLE_LENGTH] for text in texts.to_pylist()]


def suggest_key(
    staged: StagedRows, columns: Sequence[ColumnProfile], head: pa.Table, rows: int, days: int, overlapping: bool
) -> tuple[str, ...]:
    """A business key. Columns can be unique by chance, so they must also look like one.

    `days` is the number of different dates in the files' paths. `overlapping` files repeat one another's rows.
    """
    named = [column for column in columns if _KEY_NAME.search(column.name)]
    dated = [column for column in columns if column.type.startswith(("date", "timestamp"))]
    usable = [column for column in (*named, *columns[:_LEADING], *dated[:1]) if _can_be_key(column)]
    distinct = {column.name: column.distinct or 0 for column in usable}
    for column in usable:
        likely = column in named or (column is columns[0] and rows >= _LEAST_ROWS)
        if likely and (_is_unique(staged, (column.name, SOURCE_FILE)) if overlapping else column.distinct == rows):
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
        if head.group_by(list(names)).aggregate([]).num_rows == len(head) and _is_unique(staged, names):
            return tuple(sorted(names, key=head.column_names.index))
    return ()


def _can_be_key(column: ColumnProfile) -> bool:
    dtype = parse_type(column.type)
    exact = pa.types.is_integer(dtype) or pa.types.is_temporal(dtype) or pa.types.is_string(dtype)
    whole = pa.types.is_decimal(dtype) and dtype.scale == 0
    short = all(len(example) <= _LONGEST_VALUE for example in column.examples)
    return bool((exact or whole) and short and column.distinct and not column.nulls)


def _is_unique(staged: StagedRows, names: Sequence[str]) -> bool:
    key = ", ".join(map(quoted, names))
    return not sum(map(len, staged.query(names, f"SELECT 1 FROM staged GROUP BY {key} HAVING count(*) > 1 LIMIT 1")))
