"""Keeps `metadata/version-hint.text` in a local table's folder, so that a reader needs no catalog.

The hint is a number N, and `vN.metadata.json` is the table's current metadata. That is the form that every reader of
hints knows. Both are written after the commit, so they never show a load that did not commit.
"""

import filecmp
import re
from contextlib import suppress
from pathlib import Path

from lakegate import durable
from lakegate.lake.store import is_local, plain

HINT = "version-hint.text"


def version_of(metadata_location: str) -> int:
    """The number that starts a metadata file's name, or -1."""
    number = re.match(r"v?(\d+)[-.]", metadata_location.rpartition("/")[2])
    return int(number[1]) if number else -1


def hinted_name(metadata_location: str) -> str:
    return f"v{version_of(metadata_location)}.metadata.json"


def point_hint(metadata_location: str) -> None:
    if not is_local(metadata_location) or version_of(metadata_location) < 0:
        return
    current, version = Path(plain(metadata_location)), str(version_of(metadata_location)).encode()
    link, hint = current.with_name(hinted_name(metadata_location)), current.with_name(HINT)
    # A read-only lake keeps the hint that it has, and a rival's fault is mended when the table is next opened.
    with suppress(OSError):
        if not (link.exists() and filecmp.cmp(link, current)):
            # Such a link is from an earlier table in this folder, and a reader would take its later ones for ours.
            for stale in current.parent.glob("v[0-9]*.metadata.json") if link.exists() else ():
                if version_of(stale.name) >= version_of(metadata_location):
                    stale.unlink(missing_ok=True)
            try:
                link.hardlink_to(current)
            except OSError:  # the file system has no hard links
                durable.write_atomically(link, current.read_bytes())
        if not hint.exists() or hint.read_bytes() != version:
            durable.write_atomically(hint, version)
