"""The Iceberg catalog. Looking something up never creates it; only using `iceberg` does."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from lakegate.errors import LakegateError
from lakegate.lake.layout import PRIVATE_TENANT
from lakegate.lake.secrets import public_url, remember, remember_settings
from lakegate.lake.store import Store, is_local, is_s3, plain

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog as IcebergCatalog
    from pyiceberg.partitioning import PartitionSpec
    from pyiceberg.schema import Schema
    from pyiceberg.table import Table
    from pyiceberg.table.sorting import SortOrder

SQLITE = "sqlite:///"
USER_PROPERTY = "lakegate.user"
"""Set on a shared SQL catalog, which then holds this user's `my.dataset` as `my.user.dataset`."""


def is_rest(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


@dataclass(frozen=True)
class Catalog:
    """Tables are named `tenant.dataset.table` throughout."""

    uri: str = field(repr=False)
    store: Store
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        remember_settings(self.properties)
        if not self.file:
            remember(self.uri.partition("://")[2].rpartition("@")[0].partition(":")[2])

    @classmethod
    def embedded(cls, folder: Path, store: Store) -> "Catalog":
        return cls(f"{SQLITE}{folder / 'catalog.db'}", store)

    @property
    def file(self) -> Path | None:
        """Where a SQLite catalog lies."""
        return Path(self.uri.removeprefix(SQLITE)) if self.uri.startswith(SQLITE) else None

    @property
    def absent(self) -> bool:
        return self.file is not None and not self.file.exists()

    @property
    def shown(self) -> str:
        """Its address, without credentials."""
        scheme, slashes, rest = self.uri.partition("://")
        if not slashes:
            return "an address without a scheme"
        return str(self.file or public_url(f"{scheme}://{rest.rpartition('@')[2]}"))

    @property
    def warehouse(self) -> str:
        """Where new tables go. A REST catalog chooses that itself, and is told at most a name."""
        if is_rest(self.uri):
            return self.properties.get("warehouse") or self.shown
        url = plain(self.properties.get("warehouse") or self.store.url("warehouse"))
        # Readers disagree on how a file URL spells such characters, and agree on a bare path.
        return f"file://{url}" if is_local(url) and not set(url) & set("#?%; ") and url.isascii() else url

    @cached_property
    def iceberg(self) -> "IcebergCatalog":
        properties = {
            "py-io-impl": "lakegate.lake.iceberg_io.StoreFileIO",
            **self.store.s3.properties,
            **self.properties,
        }
        if is_rest(self.uri):
            from lakegate.lake.rest_catalog import connect_rest

            return connect_rest(self.uri, properties)
        from lakegate.lake.sql_catalog import connect_sql

        return connect_sql(self.file or self.uri, {**properties, "warehouse": self.warehouse})

    def stored_name(self, identifier: str) -> tuple[str, ...]:
        """A table's or namespace's name as the catalog holds it."""
        tenant, *rest = identifier.split(".")
        user = self.properties.get(USER_PROPERTY)
        return (tenant, user, *rest) if user and tenant == PRIVATE_TENANT else (tenant, *rest)

    def table(self, identifier: str) -> "Table | None":
        if self.absent:
            return None
        from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError

        try:
            table = self.iceberg.load_table(self.stored_name(identifier))
        except (NoSuchTableError, NoSuchNamespaceError):
            return None
        except FileNotFoundError as error:
            raise self._moved(identifier, str(error.filename or error)) from None
        if self.file and self.store.local and "warehouse" not in self.properties:
            # A copied lake's catalog still points into the original, which a load must not write to.
            location = table.location()
            if not Path(plain(location)).resolve().is_relative_to(self.store.root):
                raise self._moved(identifier, location)
        if is_s3(table.location()) and "s3.access-key-id" not in table.io.properties:
            # Other readers take their keys from here, and given none they would go looking by themselves.
            access = self.store.s3.with_keys()
            found = access.properties if access.access_key else {"s3.anonymous": "true"}
            given = {name: value for name, value in table.io.properties.items() if name != "s3.profile-name"}
            table.io.properties = {**found, **given}
        return table

    def _moved(self, identifier: str, location: str) -> LakegateError:
        return LakegateError(
            f"The catalog has {identifier} at {location}, which is not to be found in {self.store.root}. Iceberg "
            "tables record absolute paths: put the lake back where it was made, or load the sources into a new one."
        )

    def identifiers(self) -> list[str]:
        """Every table that this user may see, sorted."""
        if self.absent:
            return []
        from pyiceberg.exceptions import ForbiddenError, NoSuchNamespaceError

        catalog, found = self.iceberg, []
        for (tenant,) in catalog.list_namespaces():
            with suppress(ForbiddenError, NoSuchNamespaceError):
                for dataset in catalog.list_namespaces(self.stored_name(tenant)):
                    with suppress(ForbiddenError, NoSuchNamespaceError):
                        found += [".".join((tenant, *table[-2:])) for table in catalog.list_tables(dataset)]
        return sorted(found)

    def stage(self, identifier: str, schema: "Schema", spec: "PartitionSpec", order: "SortOrder") -> "Table":
        """Makes the table's namespace, and prepares a table that exists only once it is committed."""
        from pyiceberg.io import load_file_io
        from pyiceberg.table import StagedTable
        from sqlalchemy.exc import IntegrityError

        catalog, name = self.iceberg, self.stored_name(identifier)
        # Asking first, since a user may well be allowed to create a table and no namespace.
        missing = list(takewhile(lambda depth: not catalog.namespace_exists(name[:depth]), range(len(name) - 1, 0, -1)))
        for depth in reversed(missing):
            with suppress(IntegrityError):  # a rival made it first
                catalog.create_namespace_if_not_exists(name[:depth])
        if not is_rest(self.uri):
            # The SQL catalog stages a table only under a namespace of one part, and stores nested ones joined anyway.
            name = (".".join(name[:-1]), name[-1])
        metadata = catalog.create_table_transaction(name, schema, None, spec, order).table_metadata
        return StagedTable(name, metadata, "", load_file_io(catalog.properties), catalog)
