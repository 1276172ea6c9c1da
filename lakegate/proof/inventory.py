"""The listing of a lake's tenants, datasets and tables."""

from collections.abc import Iterable
from dataclasses import dataclass

from pyiceberg.table import Table

from lakegate.commit.definition import Definition
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.errors import UsageError
from lakegate.lake.catalog import Catalog
from lakegate.lake.schemas import spell_iceberg


@dataclass(frozen=True)
class TableListing:
    identifier: str
    tenant: str
    dataset: str
    name: str
    rows: int
    files: int
    columns: dict[str, str]
    partition_by: list[str]
    loaded_at: str | None
    metadata_location: str


@dataclass(frozen=True)
class LedgeredTable:
    identifier: str
    table: Table
    ledger: Ledger

    @property
    def name(self) -> str:
        return self.identifier.rpartition(".")[2]


def identifiers_under(catalog: Catalog, name: str | None) -> list[str]:
    """The tables that a tenant's, dataset's or table's name stands for; all, for no name."""
    identifiers = catalog.identifiers()
    found = [identifier for identifier in identifiers if name is None or f".{name.lower()}." in f".{identifier}."]
    if name and not found:
        namespaces = ", ".join(sorted({identifier.rpartition(".")[0] for identifier in identifiers})) or "nothing yet"
        raise UsageError(f"The lake has no tenant, dataset or table {name}. It has {namespaces}.")
    return found


def ledgered_tables(catalog: Catalog, namespace: str) -> list[LedgeredTable]:
    """The tables of a dataset that lakegate has loaded."""
    return ledgered(catalog, [name for name in catalog.identifiers() if name.rpartition(".")[0] == namespace])


def ledgered(catalog: Catalog, identifiers: Iterable[str]) -> list[LedgeredTable]:
    tables = ((identifier, catalog.table(identifier)) for identifier in identifiers)
    found = (LedgeredTable(name, table, Ledger.of(catalog.store, table)) for name, table in tables if table)
    return [table for table in found if table.ledger.path]


def list_tables(catalog: Catalog, name: str | None = None) -> list[TableListing]:
    listings = []
    for identifier in identifiers_under(catalog, name):
        if table := catalog.table(identifier):
            ledger = Ledger.of(catalog.store, table)
            tenant, dataset, short = identifier.split(".", 2)
            listings.append(
                TableListing(
                    identifier,
                    tenant,
                    dataset,
                    short,
                    LiveFiles(table).rows,
                    len(ledger.held),
                    {field.name: spell_iceberg(field.field_type) for field in table.schema().fields},
                    list(map(str, Definition.of(table).partition)),
                    ledger.commit.shown_time if ledger.commit else None,
                    table.metadata_location,
                )
            )
    return listings
