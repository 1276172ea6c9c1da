"""A stream of rows as a table, CSV or JSON."""

from typing import IO

import pyarrow as pa
import pyarrow.csv
from rich.console import Group

from lakegate.conform.arrow_types import as_text, python_values
from lakegate.display.json_rows import json_rows
from lakegate.display.text import grid, notice
from lakegate.gates.results import counted

_SHOWN_ROWS = 1000


def write_json(rows: pa.RecordBatchReader, output: IO[str]) -> None:
    opening = "["
    for batch in rows:
        for row in json_rows(batch):
            output.write(opening + row)
            opening = ",\n"
    output.write("[]\n" if opening == "[" else "]\n")


def write_csv(rows: pa.RecordBatchReader, output: IO[bytes]) -> None:
    with pyarrow.csv.CSVWriter(output, _flat(pa.RecordBatch.from_pylist([], rows.schema)).schema) as writer:
        for batch in rows:
            writer.write(_flat(batch))


def rows_view(rows: pa.RecordBatchReader) -> Group:
    shown: list[tuple[object, ...]] = []
    total = 0
    for batch in rows:
        total += len(batch)
        first = batch[: _SHOWN_ROWS - len(shown)].columns
        shown += zip(*(python_values(as_text(c) if pa.types.is_nested(c.type) else c) for c in first), strict=True)
    rest = notice(f"The first {len(shown):,} of {counted(total, 'row')}. --csv and --json print them all.")
    return Group(grid(rows.schema.names, shown, separators=False), *[rest] * (total > len(shown)))


def _flat(batch: pa.RecordBatch) -> pa.RecordBatch:
    """With text in place of the types that CSV cannot hold."""
    columns = [as_text(c) if pa.types.is_nested(c.type) or "binary" in str(c.type) else c for c in batch.columns]
    return pa.record_batch(columns, batch.schema.names)
