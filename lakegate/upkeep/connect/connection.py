"""A project's store and catalog under Iceberg's property names, with each secret as the variable that holds it."""

import re
from collections.abc import Callable, Iterator

from pyiceberg.table import Table
from sqlalchemy import URL, make_url

from lakegate.lake.rest_catalog import with_oauth_defaults
from lakegate.lake.settings import VARIABLE
from lakegate.lake.sql_catalog import postgres_uri
from lakegate.lake.workspace import Workspace

_SECRET_NAME = re.compile("token|credential|secret|key|authorization", re.IGNORECASE)
_KEY_VARIABLES = {
    "s3.access-key-id": ("MINIO_ACCESS_KEY", "AWS_ACCESS_KEY_ID"),
    "s3.secret-access-key": ("MINIO_SECRET_KEY", "AWS_SECRET_ACCESS_KEY"),
    "s3.session-token": ("AWS_SESSION_TOKEN",),
}


class Secret(str):
    """Text with `${NAME}` wherever a secret belongs."""


def spelled(value: str, literal: Callable[[str], str], variable: Callable[[str], str], joint: str) -> str:
    """A value as an expression of an engine's language."""
    pieces = VARIABLE.split(value) if isinstance(value, Secret) else [value]
    return joint.join(variable(text) if place % 2 else literal(text) for place, text in enumerate(pieces) if text)


class Connection:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.catalog = catalog = workspace.catalog
        self.properties = {"warehouse": catalog.warehouse}
        """Those that pyiceberg and Iceberg's Java library spell alike."""
        self.database: URL | None = None
        """A PostgreSQL catalog, without its password."""
        if catalog.kind == "REST":
            self.properties = {"uri": catalog.shown, **with_oauth_defaults(catalog.uri, _rest_properties(workspace))}
        elif catalog.kind == "Glue" and (identity := catalog.uri.partition("://")[2]):
            self.properties["glue.id"] = identity
        elif catalog.kind == "PostgreSQL":
            url = make_url(postgres_uri(catalog.uri)).difference_update_query(["password", "connect_timeout"])
            self.database = URL.create("postgresql", url.username, None, url.host, url.port, url.database, url.query)
        if not workspace.store.local or catalog.kind in ("REST", "Glue"):
            self.properties = _s3_properties(workspace) | self.properties

    def tables(self) -> Iterator[tuple[str, Table]]:
        return ((name, table) for name in self.catalog.identifiers() if (table := self.catalog.table(name)))

    @property
    def example(self) -> tuple[str, ...]:
        """The name of a table as the catalog holds it."""
        return self.catalog.names.stored(next(self.tables())[0])


def _rest_properties(workspace: Workspace) -> dict[str, str]:
    written, properties = workspace.settings.catalog, dict(workspace.catalog.properties)
    for name, text in {"token": written.token, "credential": written.credential, **written.properties}.items():
        if name in properties and (VARIABLE.search(text or "") or _SECRET_NAME.search(name)):
            stand_in = "KBASE_AUTH_TOKEN" if text is None else "CATALOG_" + re.sub(r"\W", "_", name).upper()
            properties[name] = Secret(text if text and VARIABLE.search(text) else f"${{{stand_in}}}")
    return properties


def _s3_properties(workspace: Workspace) -> dict[str, str]:
    """Keys from a profile or a role are left for the engine to find."""
    access = workspace.store.s3
    properties = {name: value for name, value in access.resolved().properties.items() if name not in _KEY_VARIABLES}
    for name, variables in _KEY_VARIABLES.items():
        if value := access.properties.get(name):
            holder = next((one for one in variables if workspace.environment.get(one) == value), variables[-1])
            properties[name] = Secret(f"${{{holder}}}")
    return properties
