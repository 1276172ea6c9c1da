"""Everything that a command works on: a project's folder, settings, store and catalog."""

import getpass
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lakegate.contracts.files import Dataset, Datasets
from lakegate.contracts.names import fold
from lakegate.errors import UsageError
from lakegate.lake.catalog import SQLITE, Catalog, kind_of
from lakegate.lake.layout import DatasetHome, TableNames
from lakegate.lake.remotes.register import remote_variables
from lakegate.lake.s3_access import S3Access
from lakegate.lake.secrets import redact
from lakegate.lake.settings import Settings, expand, read_environment, read_settings
from lakegate.lake.store import Store, resolve

_LONGEST_NOTE = 2_000


def project_folder(path: str | os.PathLike[str] | None = None) -> Path:
    folder = Path(resolve(os.fspath(path or os.environ.get("LAKEGATE_PROJECT") or "."), Path()))
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"The project {folder} is a file. Name a folder; an empty one will do.")
    return folder


@dataclass(frozen=True)
class Workspace:
    folder: Path
    settings: Settings = field(repr=False)
    environment: Mapping[str, str] = field(repr=False)
    store: Store
    catalog: Catalog
    note: str | None = None
    """Why its user makes the commits that go through it."""

    @classmethod
    def open(cls, path: str | os.PathLike[str] | None = None) -> "Workspace":
        """Reads the project's settings. Nothing is written, and no server is contacted."""
        folder = project_folder(path)
        settings, environment = read_settings(folder), read_environment(folder)
        root = resolve(expand(settings.storage.url, environment), folder)
        store = Store(root, S3Access.configured(settings.storage, environment), remote_variables(environment))
        catalog = _catalog(settings.catalog.uri or "", folder, settings, environment, store)
        return cls(folder, settings, environment, store, catalog)

    @property
    def datasets(self) -> Datasets:
        return Datasets(self.folder / "datasets")

    @property
    def user(self) -> str:
        return _user(self.settings, self.environment)

    @property
    def staging(self) -> str:
        return self.locate(self.settings.staging)

    @property
    def scheduler(self) -> str | None:
        return expand(self.settings.cluster.scheduler or "", self.environment) or None

    def noting(self, note: str | None) -> "Workspace":
        if note and len(note) > _LONGEST_NOTE:
            raise UsageError(f"--note has more than {_LONGEST_NOTE:,} characters, which is the limit. Shorten it.")
        return replace(self, note=redact(note.strip().encode(errors="replace").decode()) or None) if note else self

    def locate(self, setting: str) -> str:
        """A path or URL from a contract or the settings, where paths are relative to the project."""
        return resolve(expand(setting, self.environment), self.folder)

    def catalog_at(self, uri: str, store: Store) -> Catalog:
        """The catalog that this project would have, if `uri` were its catalog.uri."""
        return _catalog(uri, self.folder, self.settings, self.environment, store)

    def home(self, dataset: Dataset) -> DatasetHome:
        return DatasetHome.of(self.store, dataset.contract.tenant, dataset.short_name, self.user)


def _user(settings: Settings, environment: Mapping[str, str]) -> str:
    named = environment.get("LAKEGATE_USER") or expand(settings.user or "", environment)
    try:
        return fold(named or getpass.getuser())
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid_{os.getuid()}"


def _catalog(uri: str, folder: Path, settings: Settings, environment: Mapping[str, str], store: Store) -> Catalog:
    uri = expand(uri, environment)
    named = settings.catalog.model_dump(include={"warehouse", "token", "credential", "scope"})
    named |= {"oauth2-server-uri": settings.catalog.oauth_url, **settings.catalog.properties}
    properties = {name: expand(value, environment) for name, value in named.items() if value}
    on_aws = kind_of(uri) == "Glue" or re.match(r"https://(glue|s3tables)\.[\w-]+\.amazonaws\.com", uri) is not None
    flat = on_aws if settings.catalog.flat is None else settings.catalog.flat
    if kind_of(uri) == "REST":
        if not (on_aws or properties.keys() & {"token", "credential"}) and environment.get("KBASE_AUTH_TOKEN"):
            properties["token"] = environment["KBASE_AUTH_TOKEN"]
        return Catalog(uri, store, properties, TableNames(flat=flat))
    home = Path(store.root) if store.local else folder / "lake"
    shared = uri or not home.is_relative_to(folder)  # other people's projects may use it too
    if "warehouse" in properties:
        properties["warehouse"] = resolve(properties["warehouse"], folder)
    uri, portable = uri or Catalog.embedded(home, store).uri, False
    if uri.startswith(SQLITE):
        file = Path(resolve(uri.removeprefix(SQLITE), folder))
        uri, portable = f"{SQLITE}{file}", file.is_relative_to(folder) or file.is_relative_to(home)
    return Catalog(uri, store, properties, TableNames(_user(settings, environment) if shared else None, flat), portable)
