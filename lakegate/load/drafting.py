"""The contract that a table's load starts from, before its rows have been seen."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
from pyiceberg.table import Table

from lakegate.conform.column import Column
from lakegate.contracts.model import ColumnContract, PartitionField, TableContract
from lakegate.contracts.names import LINEAGE, SOURCE_DATE, column_names, fold
from lakegate.contracts.types import spell
from lakegate.lake.schemas import arrow_type
from lakegate.load.request import LoadRequest
from lakegate.readers.chunks import DeclaredTable
from lakegate.sources.units import Unit


def with_table_columns(contract: TableContract, table: Table | None) -> TableContract:
    """Adds the table's columns that the contract lacks, since a load never drops one."""
    renamed = {fold(alias) for column in contract.columns.values() for alias in column.aliases}
    others = {
        field.name: ColumnContract(
            type=spell(arrow_type(field.field_type)), guessed=True, sparse=bool(contract.columns)
        )
        for field in (table.schema().fields if table else ())
        if field.name not in contract.columns and field.name not in LINEAGE and field.name not in renamed
    }
    return contract.model_copy(update={"columns": contract.columns | others}) if others else contract


def declared_columns(declared: DeclaredTable | None) -> dict[str, ColumnContract]:
    columns = declared.columns if declared else ()
    return {
        name: ColumnContract(type=column.type, header=column.name if column.name != name else None)
        for name, column in zip(column_names([column.name for column in columns]), columns, strict=True)
        if column.type
    }


def annotated(
    columns: dict[str, ColumnContract], declared: DeclaredTable | None, key: Sequence[str]
) -> dict[str, ColumnContract]:
    """New columns in their declared order, with the declaration's NOT NULL and comments, and the key required."""
    stated = declared.columns if declared else ()
    notes = dict(zip(column_names([column.name for column in stated]), stated, strict=True))
    ordered = {name: columns[name] for name in (*notes, *columns) if name in columns}
    return {
        name: column.model_copy(
            update={
                "required": name in key or (name in notes and notes[name].required),
                "description": notes[name].description if name in notes else None,
            }
        )
        for name, column in ordered.items()
    }


def drafted_layout(
    contract: TableContract,
    columns: Sequence[Column],
    units: Sequence[Unit],
    declared: DeclaredTable | None,
    request: LoadRequest,
) -> TableContract:
    """The key and partitioning of a new table: from the flags where it has their columns, else from its files."""
    types = {column.name: column.dtype for column in columns} | {SOURCE_DATE: pa.date32()}
    key = tuple(map(fold, declared.key)) if declared else ()
    key = next(
        (names for names in (contract.key, request.key, key) if names and set(names) <= types.keys()), contract.key
    )

    fields = [PartitionField.parse(text) for text in request.partition_by]
    if not all(field.column in types for field in fields) or not fields:
        fields = [PartitionField(SOURCE_DATE, "identity")] if units and all(unit.date for unit in units) else []
        shared = [
            fold(name) for name, _ in (units[0].values if units else ()) if all(name in dict(u.values) for u in units)
        ]
        dated = bool(fields)
        fields += [PartitionField(name, "identity") for name in shared if not (dated and pa.types.is_date(types[name]))]
    fields = [
        field._replace(transform="day")
        if field.transform == "identity" and pa.types.is_timestamp(types[field.column])
        else field
        for field in fields
    ]
    description = contract.description or (declared.description if declared else None)
    partition_by = contract.partition_by or tuple(map(str, fields))
    return contract.model_copy(update={"key": key, "partition_by": partition_by, "description": description})


def without_key(declared: DeclaredTable | None) -> DeclaredTable | None:
    return declared and replace(declared, key=())
