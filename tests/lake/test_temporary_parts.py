"""Rows that are only looked at must look as they would in a data file."""

from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from lakegate.commit.row_sets import row_hashes
from lakegate.contracts.model import PartitionField
from lakegate.lake import writer
from lakegate.lake.name_mapping import FIELD_ID
from lakegate.lake.parts import REPEATED_TEXT, read_part
from lakegate.lake.store import Store
from lakegate.lake.writer import FileLayout, PartWriter, Temporary

KEY = ("id", "name", "day", "amount")
FLOOR = pa.field("floor", pa.int64(), metadata={FIELD_ID: "50"})


def batch(number):
    """Its nested nulls have values beneath them, which Parquet would not keep."""
    hidden, first = pa.array([False, True, False]), 3 * number
    columns = {
        "id": [first, first + 1, first + 2],
        "name": ["Zoë" * 9, None, f"n{number}"],
        "day": [date(2024, 1, 1 + number % 2)] * 3,
        "amount": pa.array([Decimal("-1.50"), None, Decimal(number)], pa.decimal128(9, 2)),
        "share": [float("nan"), -0.0, None],
        "place": pa.StructArray.from_arrays([pa.array([1, 2, 3])], fields=[FLOOR], mask=hidden),
        "_source_sha256": pa.array([f"{number:064x}"] * 3, REPEATED_TEXT),
    }
    table = pa.table(columns)
    fields = [field.with_metadata({FIELD_ID: str(at)}) for at, field in enumerate(table.schema, 1)]
    return table.cast(pa.schema(fields))


@pytest.mark.parametrize("partition", [(), (PartitionField("day", "identity"),)])
@pytest.mark.parametrize("group_bytes", [1, 2**20])
def test_they_give_the_same_rows_hashes_counts_and_bounds(tmp_path, monkeypatch, partition, group_bytes):
    monkeypatch.setattr(writer, "_ROW_GROUP_BYTES", group_bytes)
    store, schema = Store(str(tmp_path)), batch(0).schema

    def seen(temporary, columns):
        parts = PartWriter(store, str(tmp_path), FileLayout(schema, partition), temporary)
        for number in range(5):
            parts.write(batch(number))
        for part in parts.finish():
            rows = pa.concat_tables(read_part(store, part, columns))
            bounds = [(part.lower[at], part.upper[at]) for at in (1, 2, 3, 4, 7)]
            hashes = row_hashes(rows.select([name for name in rows.column_names if name != "_source_sha256"]))
            yield repr(rows.to_pylist()), hashes, part.rows, part.partition, part.nulls, part.nans, bounds

    renamed, absent = schema.field("name").with_name("title"), pa.field("new", pa.int64(), metadata={FIELD_ID: "99"})
    for columns in (list(schema), [absent, renamed]):
        assert list(seen(Temporary(KEY), columns)) == list(seen(None, columns)) != []
