"""The kinds of server by the scheme of their URLs. A module is imported only when a source needs it."""

from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any

from lakegate.errors import missing_extra

Variables = tuple[tuple[str, str], ...]
REMOTE_SCHEMES = {"sftp": "sftp", "az": "azure", "abfs": "azure", "abfss": "azure"}
"""The name of the module, which is also that of the extra."""


def is_remote(url: str) -> bool:
    return "://" in url and url.partition("://")[0] in REMOTE_SCHEMES


def remote_variables(environment: Mapping[str, str]) -> Variables:
    return tuple((name, value) for name, value in environment.items() if name.startswith(("SFTP_", "AZURE_STORAGE_")))


def remote_at(url: str, variables: Variables) -> Any:
    return _remote("/".join(url.split("/")[:3]), variables)


@lru_cache(maxsize=32)
def _remote(server: str, variables: Variables) -> Any:
    scheme = server.partition(":")[0]
    name = REMOTE_SCHEMES[scheme]
    try:
        module = import_module(f"lakegate.lake.remotes.{name}")
    except ImportError:
        raise missing_extra(f"{scheme}://", name) from None
    return getattr(module, name.title())(server, dict(variables))
