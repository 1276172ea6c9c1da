"""Connects to AWS Glue, as `glue://` or `glue://CATALOG_ID`, with the store's region and keys."""

from collections.abc import Mapping

from pyiceberg.catalog import Catalog

from lakegate.errors import LakegateError
from lakegate.lake.s3_access import S3Access


def glue_properties(uri: str, access: S3Access) -> dict[str, str]:
    named = {name.replace("s3.", "glue."): value for name, value in access.resolved().properties.items()}
    named.pop("glue.endpoint", None)  # that of S3 is not Glue's
    return named | ({"glue.id": identity} if (identity := uri.partition("://")[2]) else {})


def connect_glue(uri: str, access: S3Access, properties: Mapping[str, str]) -> Catalog:
    try:
        from pyiceberg.catalog.glue import GlueCatalog
    except ImportError:
        raise LakegateError('A Glue catalog needs an extra: install lakegate with `pip install ".[glue]"`.') from None
    return GlueCatalog("lakegate", None, **{**glue_properties(uri, access), **properties})
