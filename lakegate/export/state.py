"""What an export is of: some tables as they stand together, and what their contract says about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from lakegate.commit.ledger import Ledger
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract, Provenance, TableContract
from lakegate.contracts.names import (
    POSITION,
    SOURCE_DATE,
    SOURCE_FILE,
    SOURCE_ITEM,
    SOURCE_ROW,
    SOURCE_SHA256,
    VALID_FROM,
    VALID_TO,
    fold,
)
from lakegate.contracts.types import spell
from lakegate.errors import LakegateError, UsageError
from lakegate.gates.results import counted
from lakegate.gates.rows import Rows
from lakegate.lake.parts import REPEATED_TEXT
from lakegate.lake.workspace import Workspace
from lakegate.proof.inventory import (
    LedgeredTable,
    find_table,
    identifiers_in,
    identifiers_named,
    ledgered_together,
    require_unerased,
)
from lakegate.proof.past import When, find_moment, ledger_at, rows_at

PLACE_IN_FILE = (SOURCE_FILE, SOURCE_SHA256, SOURCE_ROW, SOURCE_ITEM)
_OWN_COLUMNS = {
    SOURCE_FILE: "The file that the row came from.",
    SOURCE_SHA256: "That file's SHA-256.",
    SOURCE_ROW: "The row's line in its source file.",
    SOURCE_ITEM: "Tells apart the rows that one line made.",
    SOURCE_DATE: "The date in the path of the row's source file.",
    POSITION: "The item's place in its list, from 1.",
    VALID_FROM: "When this version of the row began.",
    VALID_TO: "When it ended. It is empty for the current version.",
}


@dataclass(frozen=True)
class TableToExport:
    table: LedgeredTable
    """As it is now."""
    ledger: Ledger
    rows: Rows
    schema: pa.Schema
    """The columns to export."""
    contract: TableContract
    """The one that its rows were loaded under, with today's or the tag's descriptions."""

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def is_history(self) -> bool:
        return bool(self.table.commit.history_of)

    @property
    def row_count(self) -> int:
        return sum(part.rows for part in self.rows.parts())

    @property
    def rows_rejected(self) -> int:
        return sum(entry.rows_rejected for entry in self.ledger.held)


@dataclass(frozen=True)
class DatasetToExport:
    dataset: Dataset
    about: Contract
    """Its title, licence and other words."""
    tables: Sequence[TableToExport]

    def left_out(self) -> list[str]:
        """A rejected row's text may have values that the table does not show, so it is never handed over."""
        return [
            f"{table.name} lacks the {counted(count, 'rejected row')} of its files. See `lakegate rejects`."
            for table in self.tables
            if (count := table.rows_rejected)
        ]


def select(workspace: Workspace, name: str) -> tuple[Dataset, str | None]:
    """A name means a dataset rather than a table."""
    datasets = workspace.datasets
    if datasets.find(datasets.name_for(name)) or not identifiers_named(workspace.catalog, name, dropped=True):
        return datasets.named(name), None
    table = find_table(workspace.catalog, name, dropped=True)
    return datasets.get(table.namespace), table.name


def state_of(workspace: Workspace, name: str, as_of: When | None, lineage: bool, folder: Path) -> DatasetToExport:
    """A table comes with its history. Rows whose snapshot has expired are made again in `folder`."""
    (dataset, only), catalog = select(workspace, name), workspace.catalog
    tables = ledgered_together(catalog, identifiers_in(catalog, dataset.namespace, dropped=as_of is not None))
    if not tables:
        raise LakegateError(f"{dataset.namespace} has no tables yet. Run `lakegate load {dataset.name}` first.")
    moment = None if as_of is None else find_moment(as_of, tables, "--as-of")
    tag = moment and moment.tags.get(dataset.namespace)
    about = tag.contract if tag else dataset.contract
    ledgers = {table.name: ledger_at(table, moment) if moment else table.ledger for table in tables}
    states = []
    for table in (
        table
        for table in sorted(tables, key=lambda table: table.name)
        if only in (None, table.name, table.commit.history_of)
    ):
        require_unerased(table.shown, table.ledger, ledger := ledgers[table.name])
        if ledger.commit and ledger.commit.dropped != "table":
            now = table.live
            rows = rows_at(workspace, table, ledger, moment, folder) if moment else Rows(now.schema, now.parts.copy)
            schema = exported_columns(rows.schema, () if lineage else PLACE_IN_FILE)
            main = ledger.commit.history_of or table.name
            _require_masked(dataset, main, ledgers.get(main, ledger).contract, schema)
            contract = _described(table, rows, ledgers.get(main, ledger).contract, about.tables.get(main))
            states.append(TableToExport(table, ledger, rows, schema, contract))
    tagged = {one for one in (tag.ledgers if tag else ()) if only in (None, one)}
    for lost in sorted(tagged - {state.name for state in states}):
        raise LakegateError(f"The tag {as_of} has a table {lost}, which was dropped and made anew. Export the others.")
    if not states:
        raise UsageError(f"{name} had no table {f'at {as_of}' if as_of else 'left'}. See `lakegate history`.")
    return DatasetToExport(dataset, about, states)


def _require_masked(dataset: Dataset, name: str, loaded: TableContract, schema: pa.Schema) -> None:
    """A new mask reaches the rows only in the next load."""
    stated = dataset.contract.tables.get(name, loaded)
    for column, mask in stated.masks.items():
        known = {column, *map(fold, stated.columns[column].aliases)}
        if any(loaded.masks.get(one) != mask for one in known.intersection(schema.names)):
            raise LakegateError(
                f"{dataset.shown_path} masks {name}.{column}, and these rows are from before that mask. Nothing was "
                f"written. Run `lakegate load {dataset.name}`, which applies it, and export the table as it is then."
            )


def exported_columns(schema: pa.Schema, left_out: Sequence[str]) -> pa.Schema:
    """Without Iceberg's field ids, which a rebuild may number otherwise."""
    return pa.schema((field.name, _plain(field.type)) for field in schema if field.name not in left_out)


def _plain(dtype: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(dtype):
        return pa.struct((field.name, _plain(field.type)) for field in dtype)
    if pa.types.is_map(dtype):
        return pa.map_(_plain(dtype.key_type), _plain(dtype.item_type))
    if pa.types.is_list(dtype):
        return pa.list_(_plain(dtype.value_type))
    return pa.string() if dtype == REPEATED_TEXT else dtype


def _described(table: LedgeredTable, rows: Rows, loaded: TableContract, stated: TableContract | None) -> TableContract:
    """With a column for each of the table's, and no other."""
    stated, columns = stated or loaded, {}
    for field in exported_columns(rows.schema, ()):
        column = loaded.columns.get(field.name) or ColumnContract(type="string")
        description = stated.columns.get(field.name, column).description or column.description
        changes = {"type": spell(field.type), "description": description or _OWN_COLUMNS.get(field.name)}
        columns[field.name] = column.model_copy(update=changes)
    words = {name: getattr(stated, name) for name in Provenance.model_fields}
    if main := table.commit.history_of:
        return TableContract(description=f"Every version of each row of {main}.").model_copy(
            update={"columns": columns}
        )
    return loaded.model_copy(update=words | {"columns": columns})
