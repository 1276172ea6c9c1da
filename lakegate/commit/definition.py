"""A table's schema, partition spec and sort order, and the updates that bring a table to them."""

from dataclasses import dataclass
from functools import cached_property

from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table, update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import NullOrder, SortField, SortOrder
from pyiceberg.transforms import IdentityTransform, parse_transform

from lakegate.contracts import model
from lakegate.lake.schemas import parquet_schema
from lakegate.lake.writer import FileLayout


@dataclass(frozen=True)
class Definition:
    schema: Schema
    partition: tuple[model.PartitionField, ...] = ()
    sort_by: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: Table) -> "Definition":
        schema = table.schema()
        partition = tuple(
            model.PartitionField(schema.find_field(field.source_id).name, str(field.transform))
            for field in table.spec().fields
        )
        return cls(schema, partition, tuple(schema.find_field(f.source_id).name for f in table.sort_order().fields))

    @cached_property
    def layout(self) -> FileLayout:
        return FileLayout(parquet_schema(self.schema), self.partition, self.sort_by)

    def schema_in(self, metadata: TableMetadata | None) -> Schema:
        """With the id that it has in the table, or will have."""
        schemas = metadata.schemas if metadata else []
        known = next((schema for schema in schemas if schema.fields == self.schema.fields), None)
        return known or Schema(*self.schema.fields, schema_id=max((s.schema_id for s in schemas), default=-1) + 1)

    def spec_in(self, metadata: TableMetadata | None) -> PartitionSpec:
        specs = metadata.partition_specs if metadata else []
        wanted = [(self.schema.find_field(field.column).field_id, field.transform) for field in self.partition]
        for spec in specs:
            if [(field.source_id, str(field.transform)) for field in spec.fields] == wanted:
                return spec
        known = {(field.source_id, str(field.transform)): field for spec in specs for field in spec.fields}
        next_id = max((field.field_id + 1 for field in known.values()), default=PARTITION_FIELD_ID_START)
        taken = {field.name for field in known.values()}
        fields = []
        for (source, transform), (column, _) in zip(wanted, self.partition, strict=True):
            field = known.get((source, transform))
            if field is None:
                name = column if transform == "identity" else f"{column}_{transform}"
                if name in taken or not name.isascii() or (name != column and name in self.schema.column_names):
                    name = f"_partition_{next_id}"
                field = PartitionField(source, next_id, parse_transform(transform), name)
                next_id += 1
            fields.append(field)
        return PartitionSpec(*fields, spec_id=max((spec.spec_id for spec in specs), default=-1) + 1)

    def order_in(self, metadata: TableMetadata | None) -> SortOrder:
        orders = metadata.sort_orders if metadata else []
        fields = [
            SortField(self.schema.find_field(name).field_id, IdentityTransform(), null_order=NullOrder.NULLS_LAST)
            for name in self.sort_by
        ]
        new_id = max((order.order_id for order in orders), default=0) + 1 if fields else 0
        return next((order for order in orders if order.fields == fields), SortOrder(*fields, order_id=new_id))

    def updates(self, metadata: TableMetadata) -> list[update.TableUpdate]:
        return _updates(self.schema_in(metadata), self.spec_in(metadata), self.order_in(metadata), metadata)


def creation_updates(staged: TableMetadata) -> list[update.TableUpdate]:
    return [
        update.AssignUUIDUpdate(uuid=staged.table_uuid),
        update.UpgradeFormatVersionUpdate(format_version=staged.format_version),
        *_updates(staged.schema(), staged.spec(), staged.sort_order(), None),
        update.SetLocationUpdate(location=staged.location),
        update.SetPropertiesUpdate(updates=staged.properties),
    ]


def _updates(
    schema: Schema, spec: PartitionSpec, order: SortOrder, now: TableMetadata | None
) -> list[update.TableUpdate]:
    """An id of -1 stands for the one that was just added."""
    updates: list[update.TableUpdate] = []
    if not now or now.schema_by_id(schema.schema_id) is None:
        updates += [update.AddSchemaUpdate(schema_=schema), update.SetCurrentSchemaUpdate(schema_id=-1)]
    elif schema.schema_id != now.current_schema_id:
        updates.append(update.SetCurrentSchemaUpdate(schema_id=schema.schema_id))
    if not now or spec.spec_id not in now.specs():
        updates += [update.AddPartitionSpecUpdate(spec=spec), update.SetDefaultSpecUpdate(spec_id=-1)]
    elif spec.spec_id != now.default_spec_id:
        updates.append(update.SetDefaultSpecUpdate(spec_id=spec.spec_id))
    if not now or now.sort_order_by_id(order.order_id) is None:
        updates += [update.AddSortOrderUpdate(sort_order=order), update.SetDefaultSortOrderUpdate(sort_order_id=-1)]
    elif order.order_id != now.default_sort_order_id:
        updates.append(update.SetDefaultSortOrderUpdate(sort_order_id=order.order_id))
    return updates
