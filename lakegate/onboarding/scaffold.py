"""The files that `lakegate init` puts in a project. It never changes one that is there."""

from pathlib import Path

from lakegate.lake.settings import SETTINGS_FILE

_SETTINGS = """\
# With nothing set, the lake is the folder lake/ and loads run on this machine. `lakegate doctor` tries the settings.
# ${NAME} is filled in from the environment or from .env, which is where secrets belong.

# storage:
#   url: s3://my-bucket/lake     # with MINIO_ENDPOINT_URL, MINIO_ACCESS_KEY and MINIO_SECRET_KEY, or AWS's variables
# staging: s3://my-bucket/staging
# catalog:
#   uri: postgresql://lakegate:${CATALOG_PASSWORD}@localhost/lakegate     # or the http(s):// of a REST catalog
# cluster:
#   scheduler: tcp://localhost:8786     # Dask
"""

_DEFINITIONS = '''\
"""The assets, checks, sensors and schedules of the contracts in datasets/. Merge definitions of your own below."""

import os
import sys
from pathlib import Path

import dagster as dg

HERE = Path(__file__).resolve().parent
# Dagster looks here first for modules, where a resources.py would hide lakegate's package of that name.
sys.path.sort(key=lambda entry: Path(entry).resolve() == HERE)

from ingest_assets import build_definitions  # noqa: E402

defs = dg.Definitions.merge(
    build_definitions(os.environ.get("LAKEGATE_PROJECT") or HERE),
    dg.Definitions(executor=dg.in_process_executor),
)
'''

_WORKSPACE = """\
load_from:
  - python_file:
      relative_path: {definitions}
      location_name: lakegate
"""

_IGNORED = ".env\n.dagster/\n.tmp_dagster_home_*/\n__pycache__/\n/lake/\n/staging/\n"


def definitions_file(folder: Path) -> str:
    """The usual name, unless a file of the user's own has it."""
    usual = folder / "definitions.py"
    taken = usual.exists() and b"ingest_assets" not in usual.read_bytes()
    return "lakegate_definitions.py" if taken else usual.name


def scaffold(folder: Path) -> dict[str, bool]:
    """For each of a project's files and folders, whether it had to be made."""
    definitions = definitions_file(folder)
    made = {f"{name}/": not (folder / name).exists() for name in ("datasets", "staging")}
    for name in made:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, text in {
        SETTINGS_FILE: _SETTINGS,
        definitions: _DEFINITIONS,
        "workspace.yaml": _WORKSPACE.format(definitions=definitions),
        ".gitignore": _IGNORED,
    }.items():
        try:
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
            made[name] = True
        except FileExistsError:
            made[name] = False
    return made
