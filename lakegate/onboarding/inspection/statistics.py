"""A column's figures. DuckDB counts each distinct value, spilling to disk, and the counts are read in batches."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_text, python_values
from lakegate.conform.column import Column
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.names import SOURCE_FILE, quoted
from lakegate.onboarding.inspection.anomalies import AnomalyFinder
from lakegate.onboarding.inspection.personal import personal_data
from lakegate.onboarding.inspection.profile import ColumnProfile

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

ROWS = "staged"
"""The view of a table's staged rows."""
_COMMONEST = 10
_EXAMPLES = 3
_EXAMPLE_LENGTH = 200
_BATCH_VALUES = 65_536
_SORTED_ROWS = 8_000_000


def profile_column(
    sql: "DuckDBPyConnection", column: Column, stated: ColumnContract, head: pa.Array, rows: int, nulls: int
) -> ColumnProfile:
    nested, finder = pa.types.is_nested(head.type), AnomalyFinder(column, head)
    distinct, extremes, top = 0, list[pa.Array](), list[pa.Table]()
    for values, counts in () if nested or nulls == rows else _groups(sql, column.name, head, rows):
        distinct += len(values)
        extremes = [_extremes(pa.concat_arrays([*extremes, _extremes(values)]))]
        top = [_commonest(pa.concat_tables([*top, _commonest(pa.table({"value": values, "count": counts}))]))]
        finder.add(values, counts)
    texts = (text[:_EXAMPLE_LENGTH] for table in top for text in as_text(table["value"].combine_chunks()).to_pylist())
    commonest = list(zip(texts, top[0]["count"].to_pylist() if top else (), strict=True))
    ends = python_values(extremes[0]) if extremes else [None, None]
    least, greatest = (end[:_EXAMPLE_LENGTH] if isinstance(end, str | bytes) else end for end in ends)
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
        anomalies=[*finder.found(rows, nulls, least, greatest), *filter(None, [personal_data(column.name, head)])],
        undecided=finder.undecided,
    )


def with_worst_null_rates(sql: "DuckDBPyConnection", columns: list[ColumnProfile], files: int) -> list[ColumnProfile]:
    worst = {column.name: column.null_rate for column in columns}
    if files > 1 and (uneven := [name for name, rate in worst.items() if 0 < rate < 1]):
        rates = ", ".join(f"1 - count({quoted(name)}) / count(*)" for name in uneven)
        (found,) = sql.sql(
            f"SELECT max(COLUMNS(*)) FROM (SELECT {rates} FROM {ROWS} GROUP BY {SOURCE_FILE})"
        ).fetchall()
        worst |= zip(uneven, found, strict=True)
    return [replace(column, worst_null_rate=worst[column.name]) for column in columns]


def _groups(sql: "DuckDBPyConnection", name: str, head: pa.Array, rows: int) -> Iterator[tuple[pa.Array, pa.Array]]:
    """The distinct values with their counts."""
    if len(head) == rows:
        values, counts = head.drop_null().value_counts().flatten()
        yield values, counts
        return
    present = sql.sql(f"SELECT {quoted(name)} FROM {ROWS} WHERE {quoted(name)} IS NOT NULL")
    is_sortable = any(test(head.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_timestamp))
    if is_sortable and rows <= _SORTED_ROWS:  # several times faster than grouping, where most values differ
        values, counts = np.unique(present.to_arrow_table()[0].cast(head.type).to_numpy(), return_counts=True)
        batches = pa.table([pa.array(values), counts], ["value", "count"]).to_batches(_BATCH_VALUES)
    else:
        batches = present.aggregate(f"{quoted(name)}, count(*)").to_arrow_reader(_BATCH_VALUES)
    yield from ((batch.column(0).cast(head.type), batch.column(1)) for batch in batches)


def _commonest(groups: pa.Table) -> pa.Table:
    """Of values that are equally common, the least come first."""
    return groups.take(pc.select_k_unstable(groups, _COMMONEST, [("count", "descending"), ("value", "ascending")]))


def _extremes(values: pa.Array) -> pa.Array:
    ends = pc.min_max(values)
    return pa.concat_arrays([pa.repeat(ends[end], 1) for end in ("min", "max")])


def _examples(head: pa.Array) -> list[str]:
    present = head.drop_null()
    texts = as_text(present[:50] if pa.types.is_nested(head.type) else present).unique()[:_EXAMPLES]
    whole_seconds = ".000000" if pa.types.is_temporal(head.type) else ""
    return [text.replace(whole_seconds, "")[:_EXAMPLE_LENGTH] for text in texts.to_pylist()]
