"""The Iceberg catalog. Looking something up never creates it; only `connect` does."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lakegate.errors import LakegateError
from lakegate.lake.store import Store, plain

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog as IcebergCatalog
    from pyiceberg.partitioning import PartitionSpec
    from pyiceberg.schema import Schema
    from pyiceberg.table import CreateTableTransaction, Table
    from pyiceberg.table.sorting import SortOrder

_SQLITE = "sqlite:///"


@dataclass(frozen=True)
class Catalog:
    """Tables are named `tenant.dataset.table` throughout."""

    uri: str = field(repr=False)
    store: Store
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def embedded(cls, folder: Path, store: Store) -> "Catalog":
        return cls(f"{_SQLITE}{folder / 'catalog.db'}", store)

    @property
    def file(self) -> Path | None:
        """Where a SQLite catalog lies."""
        return Path(self.uri.removeprefix(_SQLITE)) if self.uri.startswith(_SQLITE) else None

    @property
    def absent(self) -> bool:
        return self.file is not None and not self.file.exists()

    @property
    def warehouse(self) -> str:
        url = self.store.url("warehouse")
        # Readers disagree on how a file URL spells such characters, and agree on a bare path.
        return f"file://{url}" if self.store.local and not set(url) & set("#?%; ") and url.isascii() else url

    def connect(self) -> "IcebergCatalog":
        return self._connection

    @cached_property
    def _connection(self) -> "IcebergCatalog":
        from pyiceberg.catalog.sql import SqlCatalog
        from sqlalchemy.exc import DatabaseError

        uri = self.uri
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            uri = f"{_SQLITE}{str(self.file).replace('%', '%25').replace('?', '%3F')}?timeout=60"
        properties = {"uri": uri, "warehouse": self.warehouse, **self._file_access(), **self.properties}
        for _ in range(2):
            with suppress(DatabaseError):  # a rival may be creating the catalog's two tables just now
                return SqlCatalog("lakegate", **properties)
        return SqlCatalog("lakegate", **properties)

    def _file_access(self) -> dict[str, str]:
        if self.store.local:
            return {"py-io-impl": "lakegate.lake.synced_io.SyncedFileIO"}
        s3 = self.store.s3
        access = {
            "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO",
            "s3.endpoint": s3.endpoint,
            "s3.region": s3.region,
            "s3.access-key-id": s3.access_key,
            "s3.secret-access-key": s3.secret_key,
            "s3.session-token": s3.session_token,
        }
        return {name: value for name, value in access.items() if value}

    def stored_name(self, identifier: str) -> tuple[str, ...]:
        """A table's or namespace's name as the catalog holds it."""
        return tuple(identifier.split("."))

    def table(self, identifier: str) -> "Table | None":
        if self.absent:
            return None
        from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError

        try:
            table = self.connect().load_table(self.stored_name(identifier))
        except (NoSuchTableError, NoSuchNamespaceError):
            return None
        except FileNotFoundError as error:
            raise self._moved(identifier, str(error.filename or error)) from None
        if (
            self.file
            and self.store.local
            and not Path(plain(table.location())).resolve().is_relative_to(self.store.root)
        ):
            raise self._moved(identifier, table.location())
        return table

    def _moved(self, identifier: str, location: str) -> LakegateError:
        return LakegateError(
            f"The catalog has {identifier} at {location}, which is not to be found in {self.store.root}. Iceberg "
            "tables record absolute paths: put the lake back where it was made, or load the sources into a new one."
        )

    def identifiers(self) -> list[str]:
        """Every table, sorted."""
        if self.absent:
            return []
        catalog = self.connect()
        return sorted(
            ".".join(table)
            for tenant in catalog.list_namespaces()
            for dataset in catalog.list_namespaces(tenant)
            for table in catalog.list_tables(dataset)
        )

    def begin_creation(
        self, identifier: str, schema: "Schema", spec: "PartitionSpec", order: "SortOrder"
    ) -> "CreateTableTransaction":
        """Makes the table's namespace, and prepares a table that exists only once it is committed."""
        from sqlalchemy.exc import IntegrityError

        *namespace, name = self.stored_name(identifier)
        for depth in range(1, len(namespace) + 1):
            with suppress(IntegrityError):  # a rival made it first
                self.connect().create_namespace_if_not_exists(tuple(namespace[:depth]))
        # The SQL catalog stages a table only under a namespace of one part, and stores nested ones joined anyway.
        return self.connect().create_table_transaction(
            (".".join(namespace), name),
            schema,
            partition_spec=spec,
            sort_order=order,
            properties={"format-version": "2"},
        )
