"""Load the files people really have into Apache Iceberg tables, and prove what was loaded."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lakegate.errors import LakegateError
    from lakegate.load.report import LoadRefused, LoadReport, Plan
    from lakegate.project import Project

__all__ = ["LakegateError", "LoadRefused", "LoadReport", "Plan", "Project"]
_HOMES = {"LakegateError": "errors", "Project": "project"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"lakegate.{_HOMES.get(name, 'load.report')}"), name)
