"""The contract that a table's load starts from, before its rows have been seen."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pyiceberg.table import Table

from lakegate.commit.earlier_rules import read_by_earlier_rules
from lakegate.commit.entries import Entry
from lakegate.commit.ledger import Ledger
from lakegate.commit.reading import has_todays_reader
from lakegate.conform.arrow_types import is_number
from lakegate.conform.batches import Batch, SourceChunk
from lakegate.conform.conforming import Conformer
from lakegate.conform.draft import Draft
from lakegate.conform.recipe import Recipe
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.model import PartitionField, TableContract
from lakegate.contracts.names import LINEAGE, POSITION, SOURCE_DATE, column_names, fold, identity
from lakegate.contracts.types import spell
from lakegate.errors import LakegateError
from lakegate.lake.schemas import arrow_type
from lakegate.load.request import LoadRequest
from lakegate.load.senders import Senders
from lakegate.migration.readings import kept_few_headers
from lakegate.readers.chunks import SAMPLE_ROWS, Chunk, DeclaredColumn, DeclaredTable
from lakegate.sources.opening import Sample
from lakegate.sources.units import Unit

Item = TypeVar("Item")
_SAMPLED_FILES = 12


def spread(items: Sequence[Item], most: int = _SAMPLED_FILES) -> list[Item]:
    """A few of the items, evenly spaced from the first to the last."""
    count = min(len(items), most)
    return [items[place * (len(items) - 1) // max(count - 1, 1)] for place in range(count)]


def start_draft(
    contract: TableContract,
    declared: DeclaredTable | None,
    key_flag: Sequence[str],
    table: Table | None,
    ledger: Ledger,
    files: Sequence[Entry],
    samples: Sequence[Sample],
    sample_of: Callable[[Unit], Sample],
    reloads_all: bool,
    senders: Senders,
) -> Draft:
    """The table's columns, as far as its contract, its ledger and the samples of this load's files show them.

    Where it `reloads_all` the held `files` under new rules or reader settings, they may show a unit or type anew.
    """
    last = ledger.contract.columns
    filled = {name: last[name] for name in (ledger.commit.filled if ledger.commit else ()) if name in last}
    columns, held = contract.columns, files if reloads_all else ()
    text = {name for name, c in columns.items() if c.guessed and c.type == "string" and not c.mask}
    if all(has_todays_reader(entry, contract) for entry in held):
        text -= filled.keys()
    known = declared_columns(declared) | columns if is_undrafted(contract, table) else columns
    draft = Draft(known, senders.common_reader, table is None and not ledger.path, text if last else ())
    if read_by_earlier_rules(held):
        draft.open_units()
    unmapped = bool(files) and kept_few_headers(entry.reading_rules for entry in files)
    if unmapped and samples and any(not column.guessed or "struct" in column.type for column in columns.values()):
        for entry in spread(files):
            with suppress(LakegateError, FileNotFoundError):  # `verify` is the one to report a lost bronze file
                draft.claim(sample_of(entry.unit).table.schema)
    if samples or not unmapped:
        draft.settle_names(filled)
    for sample in samples:
        draft.sample(sample, 1 / len(samples), senders.in_force(sample.unit))
    draft.key_on(contract.key or (*key_flag, *(declared.key if declared else ())))
    return draft


def reshaped_sample(sample: Sample, recipe: Recipe, nulls: Sequence[str]) -> Sample:
    """The first of the rows that a sample's records make."""
    source = SourceChunk(0, sample.unit.shown, sample.unit, Chunk(sample.table, np.array(sample.lines, np.int64)))
    rows = next(Conformer(recipe, nulls).reshaped(Batch([source]), is_sample=True), None)
    table, lines = (rows.table, rows.lines[:SAMPLE_ROWS].tolist()) if rows else (pa.table({}), [])
    return replace(sample, table=table[:SAMPLE_ROWS], lines=lines, notes=replace(sample.notes, declared=None))


def _remembering(name: str, contract: TableContract, last: TableContract) -> ColumnContract:
    """An edit such as `price: decimal(9,2)` changes a column's type, and not how the files have it.

    A header that no column has any longer stays as an alias, since the held files have it.
    """
    column, old = contract.columns[name], last.columns.get(name)
    if old is None or old == column:
        return column
    unit = column.unit or (old.unit if is_number(column.dtype) else None)
    remembered: dict[str, object] = {
        "header": column.header or old.header,
        "unit": unit,
        "fields": old.fields | column.fields,
    }
    if column.header and identity(column.header) != identity(former := old.header or name):
        spellings = ((one.header or other, *one.aliases) for other, one in contract.columns.items())
        is_free = all(identity(former) != identity(spelling) for own in spellings for spelling in own)
        remembered["aliases"] = (*column.aliases, *[former] * (is_free and bool(old.header)))
    return column.model_copy(update=remembered)


def is_undrafted(contract: TableContract, table: Table | None, inherited: Collection[str] = ()) -> bool:
    own = contract.model_copy(update={"columns": {n: c for n, c in contract.columns.items() if n not in inherited}})
    return not own.states_columns and (table is None or not own.columns)


def with_table_columns(contract: TableContract, table: Table | None, ledger: Ledger) -> TableContract:
    """Adds what the table knows and the contract lacks, since a load never drops a column, nor forgets its mask."""
    renamed = {fold(alias) for column in contract.columns.values() for alias in column.aliases}
    last, stored = ledger.contract, table.schema().fields if table else ()
    unstated = {"guessed": True, "sparse": bool(contract.columns), "required": False}
    others = {
        field.name: last.columns.get(field.name, ColumnContract(type="string")).model_copy(
            update=unstated | {"type": spell(arrow_type(field.field_type))}
        )
        for field in stored
    }
    others |= {name: column for name, column in last.columns.items() if column.mask}
    columns = {name: _remembering(name, contract, last) for name in contract.columns}
    columns |= {
        name: c for name, c in others.items() if name not in columns and name not in (*LINEAGE, POSITION, *renamed)
    }
    return contract.model_copy(update={"columns": columns})


def _named(declared: DeclaredTable | None) -> dict[str, DeclaredColumn]:
    columns = declared.columns if declared else ()
    return dict(zip(column_names([column.name for column in columns]), columns, strict=True))


def declared_columns(declared: DeclaredTable | None) -> dict[str, ColumnContract]:
    return {
        name: ColumnContract(type=column.type, header=column.name if column.name != name else None)
        for name, column in _named(declared).items()
        if column.type
    }


def annotated(
    columns: dict[str, ColumnContract], declared: DeclaredTable | None, key: Sequence[str]
) -> dict[str, ColumnContract]:
    """New columns in their declared order, with the declaration's NOT NULL and comments, and the key required."""
    notes = _named(declared)
    ordered = {name: columns[name] for name in (*notes, *columns) if name in columns}
    return {
        name: column.model_copy(
            update={
                "required": column.required or name in key or (name in notes and notes[name].required),
                "description": column.description or (notes[name].description if name in notes else None),
            }
        )
        for name, column in ordered.items()
    }


def drafted_layout(
    contract: TableContract,
    draft: Draft,
    units: Sequence[Unit],
    declared: DeclaredTable | None,
    request: LoadRequest,
) -> TableContract:
    """The key and partitioning of a new table: from the flags where it has their columns, else from its files."""
    types = {column.name: column.dtype for column in draft.columns()} | {SOURCE_DATE: pa.date32()}
    keys = (contract.key, draft.named(request.new.key), draft.named(declared.key if declared else ()))
    key = next((names for names in keys if names and set(names) <= types.keys()), contract.key)

    fields = [PartitionField.parse(text) for text in request.new.partition_by]
    fields = [field._replace(column=draft.named([field.column])[0]) for field in fields]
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
