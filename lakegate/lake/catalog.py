"""The Iceberg catalog: SQLite, PostgreSQL, REST or Glue. Looking something up never creates it."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lakegate.errors import LakegateError
from lakegate.lake.layout import TableNames
from lakegate.lake.secrets import public_url, remember, remember_settings
from lakegate.lake.store import Store, is_local, is_s3, plain
from lakegate.lake.version_hint import point_hint

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog as IcebergCatalog
    from pyiceberg.partitioning import PartitionSpec
    from pyiceberg.schema import Schema
    from pyiceberg.table import Table
    from pyiceberg.table.sorting import SortOrder

    from lakegate.lake.table_change import TableChange

SQLITE = "sqlite:///"
_CREATION_PAUSES = (0.1, 0.5)
Kind = Literal["SQLite", "PostgreSQL", "REST", "Glue"]
_KINDS: dict[str, Kind] = {"sqlite": "SQLite", "http": "REST", "https": "REST", "glue": "Glue"}
COMMITTED_APART = "This catalog cannot commit several tables at once, so they were committed one by one."
DROPPED_PREFIX = "dropped__"
"""A dropped table waits under this name, empty, until it is purged or comes back.

No name of a user's has two underscores in a row, and some catalogs refuse one that starts with an underscore.
"""
_PLACEHOLDER = "lakegate.awaits-first-load"


def kind_of(uri: str) -> Kind:
    return _KINDS.get(uri.partition(":")[0], "PostgreSQL")


def undropped(identifier: str) -> str:
    return identifier.replace(f".{DROPPED_PREFIX}", ".")


@dataclass(frozen=True)
class Catalog:
    """Tables are named `tenant.dataset.table` throughout. Only `iceberg` and its users contact the catalog."""

    uri: str = field(repr=False)
    store: Store
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    names: TableNames = field(default_factory=TableNames)
    portable: bool = False
    """Its file lies in the project or the store, so it is moved and copied with them."""

    def __post_init__(self) -> None:
        remember_settings(self.properties)
        if not self.file:
            remember(self.uri.partition("://")[2].rpartition("@")[0].partition(":")[2])

    @property
    def kind(self) -> Kind:
        return kind_of(self.uri)

    @property
    def is_sql(self) -> bool:
        """lakegate writes the metadata of a SQL catalog's tables itself."""
        return self.kind in ("SQLite", "PostgreSQL")

    @property
    def module(self) -> str:
        """What `iceberg` imports, which is slow."""
        return f"lakegate.lake.{'sql' if self.is_sql else self.kind.lower()}_catalog"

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
        if self.kind == "REST":
            return self.properties.get("warehouse") or self.shown
        url = plain(self.properties.get("warehouse") or self.store.url("warehouse"))
        # Readers disagree on how a file URL spells such characters, and agree on a bare path.
        return f"file://{url}" if is_local(url) and not set(url) & set("#?%; ") and url.isascii() else url

    @classmethod
    def embedded(cls, folder: Path, store: Store) -> "Catalog":
        return cls(f"{SQLITE}{folder / 'catalog.db'}", store)

    @cached_property
    def iceberg(self) -> "IcebergCatalog":
        properties = {"py-io-impl": "lakegate.lake.iceberg_io.StoreFileIO", **self.properties}
        if self.kind == "REST":  # without the store's keys, which must not mix with those that it vends
            from lakegate.lake.rest_catalog import connect_rest

            return connect_rest(self.uri, properties)
        properties = {**self.store.s3.properties, **properties, "warehouse": self.warehouse}
        if self.kind == "Glue":
            from lakegate.lake.glue_catalog import connect_glue

            return connect_glue(self.uri, self.store.s3, properties)
        from lakegate.lake.sql_catalog import connect_sql

        catalog = connect_sql(self.file or self.uri, properties)
        if self.portable:
            catalog.follow_warehouse()
        return catalog

    def identifiers(self, dropped: bool = False) -> list[str]:
        """Every table that this user may see, sorted. A `dropped` one counts only while no other has its name."""
        found = [] if self.absent else self.names.identifiers_in(self.iceberg)
        return [one for one in found if one == undropped(one) or (dropped and undropped(one) not in found)]

    def table(self, identifier: str) -> "Table | None":
        table = self._load(identifier)
        return None if table and _PLACEHOLDER in table.properties and not table.metadata.snapshots else table

    def _load(self, identifier: str) -> "Table | None":
        if self.absent:
            return None
        from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError

        try:
            table = self.iceberg.load_table(self.names.stored(identifier))
        except (NoSuchTableError, NoSuchNamespaceError):
            return None
        except FileNotFoundError as error:
            raise self._misplaced(identifier, str(error.filename or error)) from None
        if self.kind != "REST":
            if self._belongs_to_another_copy(table):
                raise self._misplaced(identifier, table.location())
            point_hint(table.metadata_location)  # another engine may have committed since
        return self._with_keys(table)

    def _belongs_to_another_copy(self, table: "Table") -> bool:
        """A copy of a lake must never write to the original."""
        if not is_local(self.warehouse) or plain(table.location()).startswith(f"{plain(self.warehouse)}/"):
            return False
        from lakegate.lake.relocation import former_warehouse

        outside = not Path(plain(table.location())).resolve().is_relative_to(self.store.root)
        embedded = self.file is not None and "warehouse" not in self.properties
        return (embedded and outside) or former_warehouse(table.metadata_location, self.warehouse) is not None

    def _misplaced(self, identifier: str, location: str) -> LakegateError:
        remedy = (
            "If the lake was moved or copied, check that all its files came along and that you may write to it."
            if self.portable
            else "This catalog is shared, so it does not follow a lake that is moved or copied. Correct storage.url."
        )
        return LakegateError(
            f"The catalog has {identifier} at {plain(location)}, which is missing or is not in this project's lake, "
            f"{self.store.root}. {remedy}"
        )

    def _with_keys(self, table: "Table") -> "Table":
        """Other readers take their keys from the table, and given none they would go looking by themselves."""
        if is_s3(table.location()):
            table.io.properties = self.store.s3.completing(table.io.properties)
        return table

    def with_fresh_keys(self, identifier: str, table: "Table") -> "Table":
        """Temporary keys, a role's or vended ones, may have expired while a long load was staged."""
        return (self._load(identifier) if "s3.session-token" in table.io.properties else None) or table

    def create(self, identifier: str, schema: "Schema", spec: "PartitionSpec", order: "SortOrder") -> "Table":
        """Prepares a table, which `table` finds only once it has had a commit.

        A server cannot be relied on to create a table within a transaction, and it chooses the table's location, field
        ids and keys. So there the table is made now, empty. A SQL catalog's table is made by its first commit.
        """
        from pyiceberg.exceptions import ServerError

        # A server can fail while a rival is making the same namespace, and to ask again does no harm.
        for pause in _CREATION_PAUSES:
            with suppress(ServerError):
                return self._create(identifier, schema, spec, order)
            time.sleep(pause)
        return self._create(identifier, schema, spec, order)

    def _create(self, identifier: str, schema: "Schema", spec: "PartitionSpec", order: "SortOrder") -> "Table":
        from pyiceberg.exceptions import TableAlreadyExistsError
        from sqlalchemy.exc import IntegrityError

        from lakegate.lake.partition_names import safe_from_clashes
        from lakegate.lake.sql_catalog import TransactionalSqlCatalog

        catalog, name = self.iceberg, self.names.stored(identifier)
        # Asking first, since a user may well be allowed to create a table and no namespace.
        missing = list(takewhile(lambda depth: not catalog.namespace_exists(name[:depth]), range(len(name) - 1, 0, -1)))
        for depth in reversed(missing):
            with suppress(IntegrityError):  # a rival made it first
                catalog.create_namespace_if_not_exists(name[:depth])
        if isinstance(catalog, TransactionalSqlCatalog):
            return self._with_keys(catalog.stage(name, schema, spec, order))
        spec = safe_from_clashes(spec, schema)
        with suppress(TableAlreadyExistsError):  # by a load that did not finish, or a rival
            catalog.create_table(name, schema, None, spec, order, {"format-version": "2", _PLACEHOLDER: "true"})
        return self._with_keys(catalog.load_table(name))

    @property
    def transactional(self) -> bool:
        """Whether `commit` changes several tables at once. A REST catalog is believed to until it has declined."""
        return bool(getattr(self.iceberg, "transactional", False))

    def commit(self, changes: Sequence["TableChange"]) -> list[str]:
        """The tables' new metadata locations. Raises CommitFailedException if a requirement does not hold."""
        from lakegate.lake.table_change import remove_old_metadata, with_retention

        together, changes = getattr(self.iceberg, "commit_tables", lambda _: None), list(map(with_retention, changes))
        locations = together(changes) or [self.iceberg.commit_table(*change).metadata_location for change in changes]
        for change in changes if self.kind != "REST" else ():  # a server does this itself
            remove_old_metadata(change.table)
        return locations

    def drop(self, identifier: str) -> None:
        """Takes a table out of the catalog, if it is there, even a damaged one. Its files stay."""
        from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError

        with suppress(NoSuchTableError, NoSuchNamespaceError):
            self.iceberg.drop_table(self.names.stored(identifier))

    def rename(self, identifier: str, new: str) -> None:
        self.iceberg.rename_table(self.names.stored(identifier), self.names.stored(new))
