"""A column's figures. DuckDB counts each distinct value, spilling to disk, and the counts are read in batches."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_text, python_values
from lakegate.conform.column import Column
from lakegate.contracts.model import ColumnContract
from lakegate.contracts.names import SOURCE_FILE, quoted
from lakegate.onboarding.inspection.anomalies import AnomalyFinder, of_nulls
from lakegate.onboarding.inspection.profile import ColumnProfile

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

ROWS = "staged"
"""The view of a table's staged rows."""
_COMMONEST = 10
_EXAMPLES = 3
_EXAMPLE_LENGTH = 200
_BATCH_VALUES = 65_536


@dataclass
class _Summary:
    distinct: int = 0
    extremes: list[pa.Array] = field(default_factory=list)
    commonest: list[tuple[str, int]] = field(default_factory=list)

    def add(self, values: pa.Array, counts: pa.Array) -> None:
        self.distinct += len(values)
        self.extremes = [_extremes(pa.concat_arrays([*self.extremes, _extremes(values)]))]
        groups = pa.table({"value": as_text(values), "count": counts})
        top = groups.take(pc.select_k_unstable(groups, _COMMONEST, [("count", "descending"), ("value", "ascending")]))
        found = [(row["value"][:_EXAMPLE_LENGTH], row["count"]) for row in top.to_pylist()]
        self.commonest = sorted([*self.commonest, *found], key=lambda pair: (-pair[1], pair[0]))[:_COMMONEST]


def profile_column(
    sql: "DuckDBPyConnection", column: Column, stated: ColumnContract, head: pa.Array, rows: int, nulls: int
) -> ColumnProfile:
    nested, summary, finder = pa.types.is_nested(head.type), _Summary(), AnomalyFinder(column, head)
    if not nested and nulls < rows:
        for values, counts in _groups(sql, column.name, head, rows):
            summary.add(values, counts)
            finder.add(values, counts)
    ends = python_values(summary.extremes[0]) if summary.extremes else [None, None]
    least, greatest = (end[:_EXAMPLE_LENGTH] if isinstance(end, str | bytes) else end for end in ends)
    return ColumnProfile(
        column.name,
        stated.type,
        stated.header,
        nulls,
        nulls / rows if rows else 0.0,
        None if nested else summary.distinct,
        least,
        greatest,
        examples=_examples(head) or [value for value, _ in summary.commonest[:_EXAMPLES]],
        commonest=summary.commonest,
        anomalies=[*of_nulls(nulls, rows), *finder.found(rows - nulls, least, greatest)],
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
    query = f"SELECT {quoted(name)}, count(*) FROM {ROWS} WHERE {quoted(name)} IS NOT NULL GROUP BY 1"
    for batch in sql.sql(query).to_arrow_reader(_BATCH_VALUES):
        yield batch.column(0).cast(head.type), batch.column(1)


def _extremes(values: pa.Array) -> pa.Array:
    ends = pc.min_max(values)
    return pa.concat_arrays([pa.repeat(ends[end], 1) for end in ("min", "max")])


def _examples(head: pa.Array) -> list[str]:
    present = head.drop_null()
    texts = as_text(present[:50] if pa.types.is_nested(head.type) else present).unique()[:_EXAMPLES]
    whole_seconds = ".000000" if pa.types.is_temporal(head.type) else ""
    return [text.replace(whole_seconds, "")[:_EXAMPLE_LENGTH] for text in texts.to_pylist()]
