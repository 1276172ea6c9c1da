"""Finds a lake's tables, and lists them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from pyiceberg.table import Table

from lakegate.commit.definition import Definition
from lakegate.commit.entries import Commit, Entry
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.row_sets import RowSet
from lakegate.contracts.model import TableContract
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.catalog import DROPPED_PREFIX, Catalog, undropped
from lakegate.lake.failures import explained
from lakegate.lake.parts import DataPart
from lakegate.lake.schemas import spell_iceberg
from lakegate.load.views import Displayed

Result = TypeVar("Result")


@dataclass(frozen=True)
class TableListing:
    identifier: str
    tenant: str
    dataset: str
    name: str
    rows: int | None = None
    files: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    partition_by: Sequence[str] = ()
    loaded_at: str | None = None
    metadata_location: str | None = None
    error: str | None = None
    """Why the table cannot be read, if it cannot."""


class Tables(Displayed, list[TableListing]):
    pass


@dataclass(frozen=True)
class LedgeredTable:
    identifier: str
    table: Table
    ledger: Ledger
    commit: Commit
    """The latest in its ledger."""

    @property
    def name(self) -> str:
        """A dropped table keeps its name here, though not in the catalog."""
        return self.identifier.rpartition(".")[2].removeprefix(DROPPED_PREFIX)

    @property
    def namespace(self) -> str:
        return self.identifier.rpartition(".")[0]

    @property
    def shown(self) -> str:
        return f"{self.namespace}.{self.name}"

    @property
    def contract(self) -> TableContract:
        return self.ledger.contract

    @property
    def given(self) -> list[Entry]:
        """The ledger's entries, without the files that were declined, undone or dropped."""
        return [entry for entry in self.ledger.entries if entry.accepted]

    @cached_property
    def live(self) -> LiveFiles:
        return LiveFiles(self.table)

    @cached_property
    def definition(self) -> Definition:
        return Definition.of(self.table)

    def row_set(self, parts: LiveFiles | Sequence[DataPart]) -> RowSet:
        """Rows with the table's schema, each numbered by the held file that it came from."""
        return RowSet(self.ledger.store, self.definition.layout, parts, self.ledger.held)


class UnreadableTable(LakegateError):
    def __init__(self, identifier: str, problem: str) -> None:
        super().__init__(f"{identifier} {problem}")
        self.problem = problem


@contextmanager
def reading(identifier: str) -> Iterator[None]:
    """Names the table when one of its files is missing or damaged."""
    try:
        with explained():
            yield
    except (LakegateError, ValueError, EOFError) as error:  # the last two come from damaged Iceberg files
        raise UnreadableTable(identifier, f"cannot be read: {error}") from None


@explained()
def identifiers_under(catalog: Catalog, name: str | None, dropped: bool = False) -> list[str]:
    """The tables of a tenant, dataset or table with this name, or all tables if there is no name."""
    identifiers = catalog.identifiers(dropped)
    found = [one for one in identifiers if name is None or f".{name.lower()}." in f".{undropped(one)}."]
    if name and not found:
        namespaces = ", ".join(sorted({identifier.rpartition(".")[0] for identifier in identifiers})) or "nothing yet"
        raise UsageError(f"The lake has no tenant, dataset or table {name}. It has {namespaces}.")
    return found


def identifiers_in(catalog: Catalog, namespace: str, dropped: bool = False) -> list[str]:
    return [identifier for identifier in catalog.identifiers(dropped) if identifier.rpartition(".")[0] == namespace]


def identifiers_named(catalog: Catalog, name: str, dropped: bool = False) -> list[str]:
    """The tables that `table`, `dataset.table` or `tenant.dataset.table` can mean."""
    return [one for one in catalog.identifiers(dropped) if f".{undropped(one)}".endswith(f".{name.lower()}")]


def find_table(catalog: Catalog, name: str, dropped: bool = False) -> LedgeredTable:
    if len(found := identifiers_named(catalog, name, dropped)) > 1:
        raise UsageError(f"{name} could be {' or '.join(found)}. Give its full name.")
    if not (tables := ledgered(catalog, found)):
        raise UsageError(f"lakegate has loaded no table {name}. `lakegate tables` lists the tables.")
    return tables[0]


def ledgered_tables(catalog: Catalog, namespace: str, dropped: bool = False) -> list[LedgeredTable]:
    """The tables of a dataset that lakegate has loaded, with or without those that were dropped."""
    return ledgered(catalog, identifiers_in(catalog, namespace, dropped))


def ledgered(
    catalog: Catalog, identifiers: Iterable[str], opened: Mapping[str, Table] | None = None
) -> list[LedgeredTable]:
    """Those of the tables that have a ledger. The catalog is not asked again for those that are `opened`."""
    found = []
    for identifier in identifiers:
        with reading(identifier):
            table = (opened or {}).get(identifier) or catalog.table(identifier)
            if table and (ledger := Ledger.of(catalog.store, table)).commit:
                found.append(LedgeredTable(identifier, table, ledger, ledger.commit))
    return found


def open_together(catalog: Catalog, identifiers: Sequence[str]) -> dict[str, Table]:
    """Opens a dataset's tables again until none has moved, so that a query sees a load in all of them or in none."""
    before = None
    while True:
        tables = {}
        for identifier in identifiers:
            with suppress(LakegateError), reading(identifier):  # the view that needs it will give the reason
                if table := catalog.table(identifier):
                    tables[identifier] = table
        versions = {identifier: table.metadata_location for identifier, table in tables.items()}
        if len(identifiers) == 1 or versions == before:
            return tables
        before = versions


def ledgered_together(catalog: Catalog, identifiers: Sequence[str]) -> list[LedgeredTable]:
    return ledgered(catalog, identifiers, open_together(catalog, identifiers))


def with_followers(tables: Sequence[LedgeredTable], names: Iterable[str]) -> list[LedgeredTable]:
    """The named tables with their histories and their lists' tables, each after the one that it follows."""
    names = set(names)
    present = names & {table.name for table in tables}

    def family(table: LedgeredTable) -> list[LedgeredTable]:
        return [table, *(one for other in tables if other.commit.follows == table.name for one in family(other))]

    heads = (table for table in tables if table.name in names and table.commit.follows not in present)
    return list({one.identifier: one for table in heads for one in family(table)}.values())


def reopen(catalog: Catalog, identifier: str) -> LedgeredTable:
    if not (found := ledgered(catalog, [identifier])):
        raise LakegateError(f"{identifier} has just been dropped.")
    return found[0]


def read_current(catalog: Catalog, table: LedgeredTable, read: Callable[[LedgeredTable], Result]) -> Result:
    """Reads a table's rows, and starts again if that fails after a commit: upkeep may have removed the old files."""
    while True:
        try:
            with reading(table.identifier):
                return read(table)
        except LakegateError:
            now = next(iter(ledgered(catalog, [table.identifier])), table)
            if now.table.metadata_location == table.table.metadata_location:
                raise
            table = now


def list_tables(catalog: Catalog, name: str | None = None) -> Tables:
    listings = Tables()
    for identifier in identifiers_under(catalog, name):
        tenant, dataset, short = identifier.split(".", 2)
        try:
            with reading(identifier):
                if table := catalog.table(identifier):
                    ledger = Ledger.of(catalog.store, table)
                    listing = TableListing(
                        *(identifier, tenant, dataset, short),
                        rows=LiveFiles(table).rows,
                        files=len(ledger.held),
                        columns={column.name: spell_iceberg(column.field_type) for column in table.schema().fields},
                        partition_by=list(map(str, Definition.of(table).partition)),
                        loaded_at=ledger.commit.shown_time if ledger.commit else None,
                        metadata_location=table.metadata_location,
                    )
                    listings.append(listing)
        except LakegateError as error:
            listings.append(TableListing(identifier, tenant, dataset, short, error=str(error)))
    return listings


def require_unerased(name: str, now: Ledger, wanted: Ledger) -> None:
    """A purge, or a load that masks a loaded column, erases a table's past. Bronze must not bring that back."""
    if erasing := now.erasing_since(wanted):
        raise LakegateError(
            f"{name} was {'purged' if erasing.kind == 'purge' else 'masked'} by {erasing.load_id}, which erased all "
            "earlier versions of the table."
        )
