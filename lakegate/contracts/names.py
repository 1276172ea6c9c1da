"""Turns headers, file names and keys into the names that tables and columns carry."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

SOURCE_FILE = "_source_file"
SOURCE_SHA256 = "_source_sha256"
SOURCE_ROW = "_source_row"
SOURCE_DATE = "_source_date"
LINEAGE = (SOURCE_FILE, SOURCE_SHA256, SOURCE_ROW, SOURCE_DATE)
NANOS_SUFFIX = "_nanos"


@lru_cache(maxsize=65536)
def fold(text: str) -> str:
    """Lower case, with each run of other than letters and digits as one `_`, and none at the ends."""
    lowered = unicodedata.normalize("NFC", text).lower()
    kept = "".join(c if unicodedata.category(c)[0] in "LNM" else "_" for c in lowered)
    return re.sub("_+", "_", kept).strip("_")


def unclaimed(name: str, taken: Iterable[str]) -> str:
    """The name itself, or the first of `name_2`, `name_3`, ... that is free."""
    taken = taken if isinstance(taken, set | dict) else set(taken)
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def column_names(headers: Sequence[str]) -> list[str]:
    """A distinct name for each header; an unnamed one is called after its position."""
    folded = [fold(header) or f"column_{position}" for position, header in enumerate(headers, 1)]
    taken, seen, names = set(folded), set(), []
    for name in folded:
        names.append(unclaimed(name, taken) if name in seen else name)
        taken.add(names[-1])
        seen.add(name)
    return names


def quoted(name: str) -> str:
    """A name as a SQL identifier."""
    return '"' + name.replace('"', '""') + '"'
