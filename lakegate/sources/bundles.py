"""In some formats a table is a folder of files. It is hashed and kept in bronze as one bundle."""

import shutil
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from lakegate.lake.store import Store
from lakegate.readers.formats import FORMATS

TABLE_FOLDER = "table"

Members = tuple[tuple[str, str], ...]
"""Each file's name in the bundle, and its path."""


class Bundle(NamedTuple):
    folder: str
    marker: str
    """The path of the file that marks the folder as a table."""
    members: Members


def find_bundles(paths: Collection[str], exists: Callable[[str], bool]) -> dict[str, Bundle]:
    """The tables among `paths`, each under its folder's path with its format's suffix."""
    bundles = {}
    for kind in (kind for kind in FORMATS.values() if kind.folder_marker):
        markers = {path.rpartition("/")[0]: path for path in paths if path.rpartition("/")[2] == kind.folder_marker}
        files = {
            folder: kind.module.shared_files(folder, lambda path: path in paths or ("/" in path and exists(path)))
            for folder in markers
        }
        for path in paths if markers else ():
            folder, _, name = path.rpartition("/")
            if folder in markers:
                files[folder][f"{TABLE_FOLDER}/{name}"] = path
        for folder, marker in markers.items():
            bundles[folder + kind.suffixes[0]] = Bundle(folder, marker, tuple(sorted(files[folder].items())))
    return bundles


def write_bundle(store: Store, members: Members, path: Path) -> None:
    """An uncompressed zip without times or owners, so that the same files give the same bytes anywhere."""
    with zipfile.ZipFile(path, "w") as bundle:
        for name, url in members:
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3
            with store.open(url) as source, bundle.open(entry, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target, 2**20)
