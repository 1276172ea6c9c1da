"""The code location that `lakegate dev` serves: the project that LAKEGATE_PROJECT names."""

import runpy
import sys

import dagster as dg

from ingest_assets.build import build_definitions
from lakegate.lake.workspace import project_folder


def _definitions() -> dg.Definitions:
    """The project's own definitions.py, if that builds on lakegate. Any other file of that name is left alone."""
    project = project_folder()
    own = project / "definitions.py"
    if own.is_file() and all(word in own.read_bytes() for word in (b"ingest_assets", b"build_definitions")):
        sys.path.append(str(project))  # last, so that no file there hides a package
        found = runpy.run_path(str(own)).get("defs")
        if isinstance(found, dg.Definitions):
            return found
    return dg.Definitions.merge(build_definitions(project), dg.Definitions(executor=dg.in_process_executor))


defs = _definitions()
