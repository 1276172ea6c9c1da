"""A project's `lakegate.yaml` and environment: where its store, catalog and cluster are."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from dotenv import dotenv_values
from pydantic import Field

from lakegate.contracts.yaml_files import Strict, parse_yaml, read_yaml_text
from lakegate.errors import LakegateError
from lakegate.lake.secrets import LOGIN, is_secret, remember, remember_settings

SETTINGS_FILE = "lakegate.yaml"
VARIABLE = re.compile(r"\$\{(\w+)\}")
DeleteFiles = Literal["large", "always", "never"]


class StorageSettings(Strict):
    url: str = "lake"
    endpoint: str | None = None
    region: str | None = None


class CatalogSettings(Strict):
    uri: str | None = None
    """None means the embedded SQLite catalog."""
    flat: bool | None = None
    """Whether the catalog has one level of namespaces. None means so for AWS's catalogs, and not for others."""
    warehouse: str | None = None
    """For a REST catalog a name; for a SQL catalog a location, by default `warehouse` in the store."""
    token: str | None = None
    credential: str | None = None
    """`client_id:client_secret`, for OAuth."""
    oauth_url: str | None = None
    scope: str | None = None
    properties: dict[str, str] = Field(default_factory=dict)
    """Passed to pyiceberg as they are."""


class ClusterSettings(Strict):
    scheduler: str | None = None
    """A Dask scheduler's address. None means threads on this machine."""
    patience: float = Field(default=60, gt=0)
    """Seconds that a load waits while the cluster has no worker."""


class Settings(Strict):
    storage: StorageSettings = StorageSettings()
    catalog: CatalogSettings = CatalogSettings()
    cluster: ClusterSettings = ClusterSettings()
    delete_files: DeleteFiles = "large"
    """When a table with a key loses rows through delete files, and not by having its data files written again."""
    staging: str = "staging"
    webhook: str | None = None
    review_url: str | None = Field(default=None, pattern=r"^https?://\S+$")
    """Where people reach the review page, if that is not where it listens."""
    upkeep: str = "0 3 * * 0"
    user: str | None = None


def read_settings(project: Path) -> Settings:
    path = project / SETTINGS_FILE
    return parse_yaml(Settings, read_yaml_text(path) or "", path)


def read_environment(project: Path) -> dict[str, str]:
    """The process's variables over those of the project's `.env`."""
    path = project / ".env"
    try:
        saved = {name: value for name, value in dotenv_values(path, encoding="utf-8-sig").items() if value is not None}
    except UnicodeDecodeError as error:
        raise LakegateError(f"{path}: byte {error.start} is not UTF-8. Save the file as UTF-8.") from None
    remember_settings(saved)
    return {**saved, **os.environ}


def expand(text: str, environment: Mapping[str, str]) -> str:
    """Fills in `${NAME}`, which is how a setting refers to a secret without holding it."""

    def value(match: re.Match[str]) -> str:
        name = match[1]
        if name not in environment:
            raise LakegateError(f"The variable {name} is not set. Export it, or add it to the project's .env.")
        filled = environment[name]
        if is_secret(name, filled):
            remember(filled)
        in_login = login and login.start() <= match.start() < login.end()
        is_password = in_login or text[: match.start()].endswith(("?password=", "&password="))
        return quote(filled, safe=":") if is_password else filled  # it may hold an @ or %, which mean something there

    login = LOGIN.search(text)
    return VARIABLE.sub(value, text)
