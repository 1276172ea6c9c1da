"""A table's rows as they stood at some point: from the snapshot, or from bronze once the snapshot has expired."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

from lakegate.commit.definition import Definition
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.errors import LakegateError
from lakegate.gates.rows import Rows
from lakegate.lake.catalog import undropped
from lakegate.lake.parts import DataPart
from lakegate.lake.schemas import parquet_schema
from lakegate.lake.workspace import Workspace
from lakegate.proof.from_bronze import remake, require_unerased
from lakegate.proof.inventory import LedgeredTable, ledgered
from lakegate.proof.moments import Moment, When, find_moment, is_time, ledger_at, snapshot_at


class Past:
    """The whole lake at one moment."""

    def __init__(self, workspace: Workspace, when: When) -> None:
        self._workspace, catalog = workspace, workspace.catalog
        self.identifiers = {undropped(identifier): identifier for identifier in catalog.identifiers(dropped=True)}
        """Each table's name then, with its name in the catalog now."""
        tables = []
        for identifier in () if is_time(when) else self.identifiers.values():
            with suppress(LakegateError):  # a damaged table stops only the queries that use it
                tables += ledgered(catalog, [identifier])
        self._moment = find_moment(when, tables, "--as-of")

    def tables(self, identifiers: Iterable[str]) -> Iterator[tuple[LedgeredTable, Ledger]]:
        """The tables that lakegate has loaded, each with its ledger at the moment."""
        for table in ledgered(self._workspace.catalog, [self.identifiers[name] for name in identifiers]):
            require_unerased(table.shown, table.ledger, ledger := ledger_at(table, self._moment))
            yield table, ledger

    def rows(self, identifier: str, folder: Path) -> Rows:
        for table, ledger in self.tables([identifier]):
            if ledger.commit and ledger.commit.dropped != "table":
                return rows_at(self._workspace, table, ledger, self._moment, folder)
            raise LakegateError(f"{identifier} did not exist at {self._moment.at:%Y-%m-%d %H:%M:%S %Z}.")
        foreign = self._workspace.catalog.table(identifier)
        if not (foreign and (snapshot := foreign.snapshot_as_of_timestamp(int(self._moment.at.timestamp() * 1000)))):
            raise LakegateError(f"{identifier} has no snapshot from {self._moment.at:%Y-%m-%d %H:%M:%S %Z}.")
        return _snapshot_rows(foreign, snapshot)


def rows_at(workspace: Workspace, table: LedgeredTable, ledger: Ledger, moment: Moment, folder: Path) -> Rows:
    """`ledger` is the table's at that moment. Files that have to be made again are put in `folder`."""
    if ledger.commit is None:
        return Rows(LiveFiles(table.table).schema, list)
    if snapshot := snapshot_at(table, ledger, moment):
        return _snapshot_rows(table.table, snapshot)
    definition, parts = expired_rows(workspace, table, ledger, folder)
    return Rows(definition.layout.schema, parts.copy)


def _snapshot_rows(table: Table, snapshot: Snapshot) -> Rows:
    schema = table.schema() if snapshot.schema_id is None else table.schemas()[snapshot.schema_id]
    return Rows(parquet_schema(schema), LiveFiles(table, snapshot).parts.copy)


def expired_rows(
    workspace: Workspace, table: LedgeredTable, ledger: Ledger, folder: Path
) -> tuple[Definition, list[DataPart]]:
    assert ledger.commit
    require_unerased(table.shown, table.ledger, ledger)
    try:
        if not ledger.commit.history_of and ledger.commit.rows_total != sum(e.rows_held for e in ledger.held):
            raise LakegateError("another program had added or removed rows")
        dataset = workspace.datasets.get(table.namespace)
        return remake(workspace, dataset, table.name, ledger, table.table, folder)
    except LakegateError as error:
        raise LakegateError(
            f"{table.shown} cannot be had as load {ledger.commit.load_id} left it: its snapshot has expired, and "
            f"{str(error).rstrip('.')}."
        ) from None
