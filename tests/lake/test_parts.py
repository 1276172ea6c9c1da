import json
from datetime import date, datetime

import pyarrow as pa
import pytest

from lakegate.contracts.model import PartitionField
from lakegate.lake.partitions import spell_partition, split_by_partition
from lakegate.upkeep.maintain import maintain


@pytest.mark.parametrize(
    ("transform", "value", "stored", "spelled"),
    [
        ("year", datetime(1969, 12, 31, 23, 59), -1, "1969"),
        ("month", date(1969, 1, 31), -12, "1969-01"),
        ("day", datetime(1969, 12, 31, 23, 59), -1, "1969-12-31"),
        ("hour", datetime(1970, 1, 2, 3, 59), 27, "1970-01-02T03"),
        ("identity", date(1970, 1, 3), 2, "1970-01-03"),
        ("identity", datetime(1970, 1, 1, 0, 1), 60_000_000, "1970-01-01 00:01:00"),
    ],
)
def test_partition_values_are_those_of_icebergs_specification(transform, value, stored, spelled):
    rows, fields = pa.table({"at": [value, None]}), [PartitionField("at", transform)]
    keys = [key for key, _ in split_by_partition(rows, fields)]
    assert keys == [(stored,), (None,)]
    assert [spell_partition(key, fields, rows.schema) for key in keys] == [spelled, "null"]


def test_compaction_keeps_nested_fields_that_another_program_renamed_or_replaced(site):
    for day in (1, 2):
        site.deliver(
            f"orders_{day}.jsonl", json.dumps({"id": day, "to": {"a": "A", "b": "B", "c": "C"}, "lines": [{"d": "D"}]})
        )
        site.load(table="orders")
    text = site.table().schema().find_type("to.a")
    for step in (
        lambda schema: schema.rename_column("to.a", "z").delete_column("to.c").rename_column("lines.element.d", "e"),
        lambda schema: schema.rename_column("to.b", "a").add_column(("to", "c"), text),
    ):
        step(site.table().update_schema()).commit()
    assert maintain(site.project.workspace).tables[0].files_compacted == 2
    assert site.rows() == [(day, {"z": "A", "a": "B", "c": None}, [{"e": "D"}]) for day in (1, 2)]
