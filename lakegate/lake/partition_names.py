"""Keeps the names of partition fields apart from those of columns, as Iceberg's Java library demands.

It refuses a table in which any spec, however old, has a field that is named like a column and is not that column's
identity. A retyped column keeps its name and gets a new id, which would make its old partition field such a one.
"""

from collections.abc import Iterable

from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform, VoidTransform

from lakegate.contracts.names import LINEAGE


def neutral_name(field_id: int) -> str:
    return f"_partition_{field_id}"


def clashing(specs: Iterable[PartitionSpec], schema: Schema) -> list[PartitionField]:
    ids = {column.name: column.field_id for column in schema.fields}

    def is_the_column(field: PartitionField) -> bool:
        return ids[field.name] == field.source_id and isinstance(field.transform, IdentityTransform | VoidTransform)

    return [field for spec in specs for field in spec.fields if field.name in ids and not is_the_column(field)]


def _renamed(spec: PartitionSpec, among: list[PartitionField]) -> PartitionSpec:
    fields = (f.model_copy(update={"name": neutral_name(f.field_id)}) if f in among else f for f in spec.fields)
    return PartitionSpec(*fields, spec_id=spec.spec_id)


def without_clashes(metadata: TableMetadata) -> TableMetadata:
    """Files know a partition field by its id, so its name is free to change."""
    fields = clashing(metadata.partition_specs, metadata.schema())
    return metadata.model_copy(update={"partition_specs": [_renamed(s, fields) for s in metadata.partition_specs]})


def safe_from_clashes(spec: PartitionSpec, schema: Schema) -> PartitionSpec:
    """For a catalog that writes the metadata itself, and has no call to rename a field of an old spec."""
    return _renamed(spec, [f for f in spec.fields if f.name in schema.column_names and f.name not in LINEAGE])
