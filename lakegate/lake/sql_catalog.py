"""Connects to a catalog that is kept in SQLite or PostgreSQL."""

import weakref
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote, unquote

from pyiceberg.catalog.sql import SqlCatalog
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError, DatabaseError, OperationalError

from lakegate.errors import LakegateError

NAME = "lakegate"
_FORMS = (
    "catalog.uri is not understood. Write postgresql://user:${PASSWORD}@host:5432/database, sqlite:///path/catalog.db, "
    "or the http(s):// address of a REST catalog."
)


def connect_sql(address: Path | str, properties: Mapping[str, str]) -> SqlCatalog:
    if isinstance(address, Path):
        address.parent.mkdir(parents=True, exist_ok=True)
        settings = {"uri": f"sqlite:///{str(address).replace('%', '%25').replace('?', '%3F')}?timeout=60"}
    else:
        settings = {"uri": _postgres_uri(address), "pool_pre_ping": "true"}  # staging can outlast an idle connection
    for attempts_left in (2, 1, 0):
        try:
            catalog = SqlCatalog(NAME, **{**settings, **properties})
            break
        except DatabaseError as error:  # a rival may be creating the catalog's two tables just now
            if not attempts_left or (isinstance(address, str) and isinstance(error, OperationalError)):
                raise
    weakref.finalize(catalog, catalog.engine.dispose)
    return catalog


def _postgres_uri(uri: str) -> str:
    scheme, _, rest = uri.partition("://")
    if scheme not in ("postgres", "postgresql", "postgresql+psycopg2", "postgresql+psycopg"):
        raise LakegateError(_FORMS)
    if not find_spec("psycopg2"):
        raise LakegateError('A PostgreSQL catalog needs an extra: install lakegate with `pip install ".[postgres]"`.')
    # A password comes from a variable as it is, so it may hold the @ or / that would end it.
    credentials, at, place = rest.rpartition("@")
    user, colon, password = credentials.partition(":")
    try:
        url = make_url(f"postgresql+psycopg2://{user}{colon}{quote(unquote(password), safe='')}{at}{place}")
    except (ArgumentError, ValueError):
        raise LakegateError(_FORMS) from None
    return url.set(query={"connect_timeout": "5", **url.query}).render_as_string(hide_password=False)
