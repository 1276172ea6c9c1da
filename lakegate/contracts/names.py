"""Turns headers, file names and keys into the names that tables and columns carry."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

SOURCE_FILE = "_source_file"
SOURCE_SHA256 = "_source_sha256"
SOURCE_ROW = "_source_row"
SOURCE_DATE = "_source_date"
SOURCE_ITEM = "_source_item"
"""Tells apart the rows that one record makes."""
LINEAGE = (SOURCE_FILE, SOURCE_SHA256, SOURCE_ROW, SOURCE_DATE, SOURCE_ITEM)
POSITION = "_position"
"""An item's place in its parent's list, from 1."""
VALID_FROM, VALID_TO = "_valid_from", "_valid_to"
CAPTURE = re.compile(r"\{([a-z][a-z0-9]*(?:_[a-z0-9]+)*)\}")
"""In a table's `files`: the name of a column that takes that part of the path."""
NANOS_SUFFIX = "_nanos"
ATTRIBUTE = "./@"
"""Starts the header of an XML attribute, which an element may share its name with. A namespace follows in braces."""

_SEPARATORS = r"\s_./\\:;,|\u200b\ufeff"
# A dash joins two words only if it touches both or neither: in `A-` and `T -5` it is a minus sign.
_JOINING_DASH = re.compile(r"(?<=[^\s(\[/_-])[-\u2010-\u2014](?=[^\s)\]/_-])|(?<=[\s_])[-\u2010-\u2014]+(?=[\s_])")
_BRACKETED = re.compile(r"(?<=.)(?:\(([^()]*)\)|\[([^\[\]]*)\])")
_BETWEEN_WORDS = re.compile(rf"(?<=[^{_SEPARATORS}])[{_SEPARATORS}]+(?=[^{_SEPARATORS}])")


def bare(header: str) -> str:
    """An attribute's name without its mark and namespace. Any other header stays as it is."""
    return header.removeprefix(ATTRIBUTE).rpartition("}")[2] if header.startswith(ATTRIBUTE) else header


def bare_keys(headers: Collection[str]) -> list[str]:
    """For keys that become data. An attribute has an `@` only if its name is taken."""
    taken, keys = set(headers), []
    for header in headers:
        key = bare(header)
        while key != header and key in taken:
            key = "@" + key
        taken.add(key)
        keys.append(key)
    return keys


def with_bare_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(zip(bare_keys(value), map(with_bare_keys, value.values()), strict=True))
    return list(map(with_bare_keys, value)) if isinstance(value, list) else value


@lru_cache(maxsize=65536)
def fold(text: str) -> str:
    """Lower case, with each run of other than letters and digits as one `_`, and none at the ends."""
    kept = "".join(c if _in_word(c) else "_" for c in _lowered(bare(text)))
    return re.sub("_+", "_", kept).strip("_")


@lru_cache(maxsize=65536)
def identity(name: str) -> str:
    """Equal for two spellings of one name, and different for two names. It is for comparing, not for showing.

    Letter case and the separators between words are spelling: `Province/State` is `province_state`, and
    `Weight (kg)` is `weight_kg`. Any other sign is meaning: `A+` is not `A-`, and `_orders` is not `orders`.
    """
    text = _JOINING_DASH.sub(" ", _lowered(name).strip().strip("\u200b\ufeff"))
    text = _BETWEEN_WORDS.sub(" ", _BRACKETED.sub(r" \1\2 ", text))
    return " ".join("".join(c if _in_word(c) else f" {c} " for c in text).split())


def _lowered(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def _in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LNM"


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


def sql_string(text: str) -> str:
    """Text as a SQL string literal, for the places that take no parameter."""
    return "'" + text.replace("'", "''") + "'"
