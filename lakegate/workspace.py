"""Everything that a command works on: a project's folder, settings, store and catalog."""

import getpass
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lakegate.columns.names import fold
from lakegate.contracts.files import Dataset, Datasets
from lakegate.errors import UsageError
from lakegate.lake.catalog import Catalog
from lakegate.lake.layout import DatasetHome
from lakegate.lake.store import S3Access, Store, resolve
from lakegate.settings import Settings, expand, read_environment, read_settings


def project_folder(path: str | os.PathLike[str] | None = None) -> Path:
    folder = Path(path or os.environ.get("LAKEGATE_PROJECT") or ".").expanduser().resolve()
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"The project {folder} is a file. Name a folder; an empty one will do.")
    return folder


@dataclass(frozen=True)
class Workspace:
    folder: Path
    settings: Settings
    environment: Mapping[str, str] = field(repr=False)
    store: Store
    catalog: Catalog

    @classmethod
    def open(cls, path: str | os.PathLike[str] | None = None) -> "Workspace":
        """Reads the project's settings. Nothing is written, and no server is contacted."""
        folder = project_folder(path)
        settings, environment = read_settings(folder), read_environment(folder)
        root = resolve(expand(settings.storage.url, environment), folder)
        store = Store(root, S3Access.configured(settings.storage, environment))
        if settings.catalog.uri:
            catalog = Catalog(expand(settings.catalog.uri, environment), store)
        else:
            catalog = Catalog.embedded(Path(root) if store.local else folder / "lake", store)
        return cls(folder, settings, environment, store, catalog)

    @property
    def datasets(self) -> Datasets:
        return Datasets(self.folder / "datasets")

    @property
    def user(self) -> str:
        return fold(self.settings.user or getpass.getuser())

    @property
    def staging(self) -> str:
        return self.locate(self.settings.staging)

    def locate(self, setting: str) -> str:
        """A path or URL from a contract or the settings, where paths are relative to the project."""
        return resolve(expand(setting, self.environment), self.folder)

    def home(self, dataset: Dataset) -> DatasetHome:
        return DatasetHome.of(self.store, dataset.contract.tenant, dataset.name, self.user)
