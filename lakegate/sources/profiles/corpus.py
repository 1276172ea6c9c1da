"""Finds the files that a profile's sources stand for."""

import glob
import os
import re
from pathlib import Path

from lakegate.sources.listing import not_data
from lakegate.sources.profiles.profile import Source

_YEAR = "{year}"
_ANY_YEAR = "[0-9]" * 4


def _pattern(source: Source, year: int | None) -> str:
    return source.glob.replace(_YEAR, _ANY_YEAR if year is None else f"{year:04}")


def matcher(source: Source) -> re.Pattern[str]:
    """For locations that need not be on a disk: in an object store, or by now only in bronze."""
    from fsspec.utils import glob_translate

    pattern = _pattern(source, None) + "/*.xml" * (source.format == "xml_dir")
    steps = (step if step == "**" else re.sub(r"\*+", "*", step) for step in os.path.normpath(pattern).split("/"))
    return re.compile(glob_translate("/".join(steps)))


def files_of(source: Source, root: Path, year: int | None = None) -> list[str]:
    """Relative to `root`, in the order in which they are mapped."""
    # As text, since a corpus can have a million files. Like a shell, `glob` passes over hidden ones.
    matched = glob.glob(_pattern(source, year), root_dir=root, recursive=True)  # noqa: PTH207
    paths = sorted({os.path.normpath(path) for path in matched}, key=lambda path: path.split("/"))
    if source.format != "xml_dir":
        return [path for path in paths if not (root / path).is_dir()]
    return [
        name if folder == "." else f"{folder}/{name}"
        for folder in paths
        if (root / folder).is_dir()
        for name in sorted(os.listdir(root / folder))  # noqa: PTH208
        if name.endswith(".xml") and (name[0].isalnum() or not not_data(name))
    ]
