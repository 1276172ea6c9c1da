"""Equality deletes, as Flink and Kafka Connect write them. test_delete_files.py has position deletes."""

import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table import update
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.typedef import Record

from lakegate.lake.schemas import parquet_schema
from lakegate.upkeep.maintain import maintain


class DeleteManifestWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES


def delete_where(site, partition=(), file_format=FileFormat.PARQUET, **values):
    table, identity = site.table(), uuid.uuid4().int % 2**62
    columns = pa.schema(map(parquet_schema(table.schema()).field, values))
    path = f"{table.location()}/data/{identity}.parquet"
    pq.write_table(rows := pa.table(values, columns), path.removeprefix("file://"))
    file = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES,
        file_path=path,
        file_format=file_format,
        partition=Record(*partition),
        record_count=len(rows),
        file_size_in_bytes=len(table.io.new_input(path)),
        equality_ids=[table.schema().find_field(name).field_id for name in values],
    )
    outputs = [table.io.new_output(f"{table.location()}/metadata/{identity}-{kind}.avro") for kind in ("m", "list")]
    with DeleteManifestWriter(table.spec(), table.schema(), outputs[0], identity, "null") as writer:
        writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
    parent, sequence = table.current_snapshot(), table.metadata.next_sequence_number()
    with write_manifest_list(2, outputs[1], identity, parent.snapshot_id, sequence, "null") as listing:
        listing.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    snapshot = Snapshot(
        snapshot_id=identity,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=sequence,
        manifest_list=outputs[1].location,
        summary=Summary(Operation.DELETE),
    )
    main = update.SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=identity)
    table.catalog.commit_table(table, (), (update.AddSnapshotUpdate(snapshot=snapshot), main))


def held(site):
    ids = site.project.sql("SELECT id FROM orders ORDER BY id")["id"].to_list()
    assert site.project.tables()[0].rows == site.project.sql("SELECT count(*) FROM orders").item() == len(ids)
    return ids


@pytest.fixture
def loaded(site):
    site.deliver("orders/1.csv", "id,town,item\n1,Ely,a\n2,Ely,\n3,Rye,a\n4,Rye,b\n")
    return site


def test_an_equality_delete_removes_earlier_rows_only_and_they_stay_removed(loaded):
    loaded.load(key="id")
    delete_where(loaded, town=["Ely", "Rye"], item=[None, "a"])
    assert held(loaded) == [1, 4]
    loaded.deliver("orders/2.csv", "id,town,item\n3,Rye,a\n")
    assert loaded.load().tables[0].rows_total == 3
    loaded.deliver("orders/3.csv", "id,town,item\n4,Rye,c\n")
    loaded.load(on_duplicate="replace")
    assert held(loaded) == [1, 3, 4]
    loaded.project.rollback("shop")
    assert held(loaded) == [1, 3, 4]
    assert "--discard-edits" in str(loaded.refused(reload=True))


def test_an_equality_delete_stays_in_its_partition_and_compaction_applies_it(loaded):
    loaded.load(partition_by="town")
    delete_where(loaded, ["Rye"], item=["a"])
    assert held(loaded) == [1, 2, 4]
    assert maintain(loaded.project.workspace).tables[0].files_compacted == 1
    assert [row[0] for row in loaded.rows()] == [1, 2, 4]  # by pyiceberg, which refuses equality deletes


def test_a_delete_file_in_another_format_is_refused_by_name(loaded):
    loaded.load()
    delete_where(loaded, file_format=FileFormat.ORC, id=[1])
    loaded.deliver("orders/2.csv", "id,town,item\n5,Rye,a\n")
    assert "has a file in ORC" in str(loaded.refused())
