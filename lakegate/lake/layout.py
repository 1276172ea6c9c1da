"""Where a dataset's bronze files and records lie in the store."""

from dataclasses import dataclass

from lakegate.lake.store import Store

PRIVATE_TENANT = "my"
WORKERS_FOLDER = "_staging"
"""In a dataset's home: what a cluster has staged for loads that are running, or were killed."""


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
