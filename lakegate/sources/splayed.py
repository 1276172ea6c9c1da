"""A kdb+ table is a folder of columns and the `sym` file above it. It is hashed and kept as one bundle."""

import shutil
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path

from lakegate.lake.store import Store

SPLAYED_SUFFIX = ".kdb"
TABLE_FOLDER = "table"
_SYM_LEVELS = 2  # beside the table, or beside its date

Members = tuple[tuple[str, str], ...]


def splayed_tables(paths: Collection[str], exists: Callable[[str], bool]) -> dict[str, Members]:
    """For each folder with a `.d` file: its files and its `sym`, as (name in the bundle, path)."""
    tables: dict[str, list[tuple[str, str]]] = {
        path.rpartition("/")[0]: [] for path in paths if path.rpartition("/")[2] == ".d"
    }
    if not tables:
        return {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        if folder in tables:
            tables[folder].append((f"{TABLE_FOLDER}/{name}", path))
    for folder, members in tables.items():
        above = folder
        for _ in range(_SYM_LEVELS):
            above = above.rpartition("/")[0]
            sym = f"{above}/sym" if above else "sym"
            if sym in paths or (above and exists(sym)):
                members.append(("sym", sym))
                break
    return {folder: tuple(sorted(members)) for folder, members in tables.items()}


def write_bundle(store: Store, members: Members, path: Path) -> None:
    """An uncompressed zip without times or owners, so that the same files give the same bytes anywhere."""
    with zipfile.ZipFile(path, "w") as bundle:
        for name, url in members:
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3
            with store.open(url) as source, bundle.open(entry, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target, 2**20)
