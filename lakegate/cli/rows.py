"""Prints a stream of rows as a table, CSV or JSON."""

import sys

import pyarrow as pa
import pyarrow.csv

from lakegate.cli.terminal import console, show, tell
from lakegate.conform.arrow_types import as_text, python_values
from lakegate.contracts.names import unclaimed
from lakegate.display.json_rows import json_rows
from lakegate.display.load import grid
from lakegate.errors import UsageError
from lakegate.gates.results import counted

_SHOWN_ROWS = 1000
_PIPED_WIDTH = 100_000


def print_rows(rows: pa.RecordBatchReader, json: bool, csv: bool) -> None:
    if json and csv:
        raise UsageError("Choose one of --json and --csv.")
    names: list[str] = []
    for name in rows.schema.names:
        names.append(unclaimed(name, names))
    if json:
        opening = "["
        for batch in rows:
            for row in json_rows(batch.rename_columns(names)):
                sys.stdout.write(opening + row)
                opening = ",\n"
        print("[]" if opening == "[" else "]")
    elif csv:
        flat = [
            f.with_type(pa.string())
            if pa.types.is_nested(f.type) or "binary" in str(f.type) or "interval" in str(f.type)
            else f
            for f in rows.schema
        ]
        with pyarrow.csv.CSVWriter(sys.stdout.buffer, pa.schema(flat)) as writer:
            for batch in rows:
                columns = [c if c.type == f.type else as_text(c) for c, f in zip(batch.columns, flat, strict=True)]
                writer.write(pa.record_batch(columns, schema=pa.schema(flat)))
    else:
        _print_table(rows, names)


def _print_table(rows: pa.RecordBatchReader, names: list[str]) -> None:
    shown: list[tuple[object, ...]] = []
    total = 0
    for batch in rows:
        total += len(batch)
        first = batch[: _SHOWN_ROWS - len(shown)]
        shown += zip(
            *(python_values(as_text(c) if pa.types.is_nested(c.type) else c) for c in first.columns), strict=True
        )
    if not console().is_terminal or len(names) * 12 > console().width:  # better long lines than shredded cells
        console().width = _PIPED_WIDTH
    show(grid(names, shown, separators=False))
    if total > len(shown):
        tell(f"The first {len(shown):,} of {counted(total, 'row')}. --csv and --json print them all.")
