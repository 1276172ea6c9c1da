"""Connects to AWS Glue, as `glue://` or `glue://CATALOG_ID`, with the store's region and keys."""

from collections.abc import Mapping

from pyiceberg.catalog import Catalog

from lakegate.errors import missing_extra
from lakegate.lake.s3_access import S3Access


def connect_glue(uri: str, access: S3Access, properties: Mapping[str, str]) -> Catalog:
    try:
        from pyiceberg.catalog.glue import GlueCatalog
    except ImportError:
        raise missing_extra("A Glue catalog", "glue") from None
    named = {name.replace("s3.", "glue."): value for name, value in access.resolved().properties.items()}
    named.pop("glue.endpoint", None)  # that of S3 is not Glue's
    if identity := uri.partition("://")[2]:
        named["glue.id"] = identity
    return GlueCatalog("lakegate", None, **{**named, **properties})
