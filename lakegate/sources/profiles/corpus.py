"""Matches a profile's globs against a listing, and puts the files in the order in which they are mapped."""

import os
import re
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from lakegate.lake.store import Store
from lakegate.sources.listing import Listing, SourceFile, list_source
from lakegate.sources.profiles.profile import Source


def claim(sources: Iterable[Source], locations: Iterable[str], year: int | None = None) -> list[tuple[str, str]]:
    """Each source's id with each location that it matches: sources in the profile's order, their files sorted."""
    ordered = sorted(locations, key=lambda location: location.split("/"))
    return [(source.id, location) for source in sources for location in filter(_matcher(source, year).match, ordered)]


def list_corpus(
    sources: Collection[Source], root: Path, year: int | None
) -> tuple[dict[str, SourceFile], dict[str, str]]:
    """The files of the folders that the globs start in, and why others are passed over, both by their locations."""
    files, passed_over = dict[str, SourceFile](), dict[str, str]()
    for start in {re.sub(r"[^/]*([*?\[].*|$)", "", _pattern(source, year), count=1) for source in sources}:
        folder = os.path.normpath(root / start)
        listing = list_source(Store(folder), folder, folder) if Path(folder).is_dir() else Listing()
        files |= {start + file.location: file for file in listing.files}
        passed_over |= {start + location: reason for location, reason in listing.passed_over}
    return files, passed_over


def _pattern(source: Source, year: int | None) -> str:
    pattern = source.glob.replace("{year}", "[0-9]" * 4 if year is None else f"{year:04}")
    return os.path.normpath(pattern + "/*.xml" * (source.format == "xml_dir"))


@cache
def _matcher(source: Source, year: int | None) -> re.Pattern[str]:
    from fsspec.utils import glob_translate

    steps = (step if step == "**" else re.sub(r"\*+", "*", step) for step in _pattern(source, year).split("/"))
    return re.compile(glob_translate("/".join(steps)))
