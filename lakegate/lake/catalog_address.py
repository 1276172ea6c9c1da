"""Where a catalog is and what kind it is. Nothing here contacts it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lakegate.lake.secrets import public_url, remember, remember_settings
from lakegate.lake.store import Store, is_local, plain

SQLITE = "sqlite:///"
Kind = Literal["SQLite", "PostgreSQL", "REST", "Glue"]
_KINDS: dict[str, Kind] = {"sqlite": "SQLite", "http": "REST", "https": "REST", "glue": "Glue"}


def kind_of(uri: str) -> Kind:
    return _KINDS.get(uri.partition(":")[0], "PostgreSQL")


@dataclass(frozen=True)
class CatalogAddress:
    uri: str = field(repr=False)
    store: Store
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)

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
