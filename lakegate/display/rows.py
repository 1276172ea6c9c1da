"""A stream of rows as a table, CSV or JSON."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

import orjson
import pyarrow as pa
import pyarrow.csv
from rich.console import RenderableType, group

from lakegate.conform.arrow_types import as_text, python_values
from lakegate.display.text import grid, notice
from lakegate.gates.results import counted
from lakegate.load.views import to_plain

_SHOWN_ROWS = 1000


def json_rows(batch: pa.RecordBatch) -> Iterator[str]:
    """One object for each row, with no digit lost."""
    columns = [
        map(_finite, values) if pa.types.is_floating(kind) or pa.types.is_nested(kind) else values
        for kind, values in zip(batch.schema.types, map(python_values, batch.columns), strict=True)
    ]
    for row in zip(*columns, strict=True):
        record = dict(zip(batch.schema.names, row, strict=True))
        yield orjson.dumps(record, default=_encode, option=orjson.OPT_NON_STR_KEYS).decode()


def write_json(rows: pa.RecordBatchReader, output: IO[str]) -> None:
    opening = "["
    for row in (row for batch in rows for row in json_rows(batch)):
        output.write(opening + row)
        opening = ",\n"
    output.write("[]\n" if opening == "[" else "]\n")


def write_csv(rows: pa.RecordBatchReader, output: IO[bytes]) -> None:
    with pyarrow.csv.CSVWriter(output, _flat(pa.RecordBatch.from_pylist([], rows.schema)).schema) as writer:
        for batch in rows:
            writer.write(_flat(batch))


@group()
def rows_view(rows: pa.RecordBatchReader) -> Iterator[RenderableType]:
    shown: list[tuple[object, ...]] = []
    total = 0
    for batch in rows:
        total += len(batch)
        first = batch[: _SHOWN_ROWS - len(shown)].columns
        shown += zip(*(python_values(as_text(c) if pa.types.is_nested(c.type) else c) for c in first), strict=True)
    yield grid(rows.schema.names, shown, separators=False)
    if total > len(shown):
        yield notice(f"The first {len(shown):,} of {counted(total, 'row')}. --csv and --json print them all.")


def _finite(value: Any) -> Any:
    """orjson would print NaN and infinity as null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _encode(value: Any) -> Any:
    return orjson.Fragment(f"{value:f}") if isinstance(value, Decimal) else to_plain(value)


def _flat(batch: pa.RecordBatch) -> pa.RecordBatch:
    """With text in place of the types that CSV cannot hold."""
    columns = [as_text(c) if pa.types.is_nested(c.type) or "binary" in str(c.type) else c for c in batch.columns]
    return pa.record_batch(columns, batch.schema.names)
