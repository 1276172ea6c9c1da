"""Where a dataset's bronze files and records lie in the store, and where its tables lie in the catalog."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lakegate.lake.store import Store

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog

UPLOADS = ".uploads"  # in a staging folder; hidden, so that no sensor takes it
PRIVATE_TENANT = "my"
WORKERS_FOLDER = "_staging"
"""In a dataset's home: what a cluster has staged for loads that are running, or were killed."""
_JOINT = "__"


@dataclass(frozen=True)
class DatasetHome:
    store: Store
    prefix: str
    """Relative to the store's root, as is every path that a record holds."""

    @classmethod
    def of(cls, store: Store, tenant: str, dataset: str, user: str) -> "DatasetHome":
        if tenant == PRIVATE_TENANT:
            return cls(store, f"users-general-warehouse/{user}/data/{dataset}")
        return cls(store, f"tenant-general-warehouse/{tenant}/datasets/{dataset}")

    def path(self, *parts: str) -> str:
        return "/".join((self.prefix, *parts))

    def url(self, *parts: str) -> str:
        return self.store.url(self.path(*parts))

    def bronze(self, sha256: str, name: str) -> str:
        return self.url("files", sha256, name)

    def extract(self, name: str = "") -> str:
        """What is left of a bronze file that was purged in part."""
        return self.url("files", "extracts", name)

    def bookmark(self, name: str = "") -> str:
        """The last value of a masked `incremental` column, which only bronze may have."""
        return self.url("files", "bookmarks", name)

    def purged_rows(self, table: str) -> str:
        """The path of the rows that were purged from the tables of this name, for one that is started again."""
        return self.path("dropped", table, "purged.json")


@dataclass(frozen=True)
class TableNames:
    """How a catalog holds the name `tenant.dataset.table`."""

    user: str | None = None
    """Set on a shared catalog without private warehouses, which holds this user's `my.dataset` as `my.user.dataset`."""
    flat: bool = False
    """The catalog has one level of namespaces, so it holds `tenant.dataset` as `tenant__dataset`."""

    def stored(self, identifier: str) -> tuple[str, ...]:
        tenant, dataset, table = identifier.split(".", 2)
        namespace = (tenant, self.user, dataset) if self.user and tenant == PRIVATE_TENANT else (tenant, dataset)
        return (_JOINT.join(namespace), table) if self.flat else (*namespace, table)

    def identifiers_in(self, catalog: "Catalog") -> list[str]:
        """Namespaces of other shapes, and those that the user may not read, are passed over."""
        from pyiceberg.exceptions import ForbiddenError, NoSuchNamespaceError

        waiting, seen, found = catalog.list_namespaces(), set(), []
        while waiting:
            namespace = waiting.pop()
            if namespace in seen:  # some servers list the nested namespaces along with the top ones
                continue
            seen.add(namespace)
            levels = namespace[0].split(_JOINT) if self.flat else namespace
            prefix = f"{levels[0]}.{levels[-1]}"
            with suppress(ForbiddenError, NoSuchNamespaceError):
                if self.stored(f"{prefix}.table")[:-1] == namespace:
                    found += [f"{prefix}.{table[-1]}" for table in catalog.list_tables(namespace)]
                elif not self.flat and (len(namespace) == 1 or namespace == (PRIVATE_TENANT, self.user)):
                    waiting += catalog.list_namespaces(namespace)
        return sorted(found)
