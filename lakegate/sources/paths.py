"""What a file's path says: the name of its table, its export, and `key=value` partitions. path_times.py reads times."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import unquote

from lakegate.contracts.names import fold
from lakegate.contracts.reader_settings import DateOrder
from lakegate.sources.captures import captured
from lakegate.sources.path_times import days_in, without_day

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bzip2", ".xz": "xz"}
_MACHINE_MADE = re.compile(r"[0-9a-f]{8}(_?[0-9a-f]{4}){3}_?[0-9a-f]{12}|(?<![^_])(c\d{3}|snappy|zstd)$")
_SAYS_NOTHING = ("", "part", "chunk", "page")
_PIECE = re.compile(r"(?<![a-z])(part|chunk|page|shard)[-_ .]?\d[^/]*$|\d+[-_ ]?of[-_ ]?\d+[^/]*$", re.IGNORECASE)
_VALUE_FOLDER = re.compile(r"(?<![^/])[^/=?]+=[^/]*/")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, slots=True)
class PathFacts:
    folder: str
    """The sub-folders, less those that are dates, numbers or `key=value`."""
    stem: str
    """The file's name, less its suffixes and date."""
    values: tuple[tuple[str, str], ...]

    @property
    def family(self) -> str:
        return without_numbers(self.stem)


def without_numbers(name: str) -> str:
    family = fold(re.sub(r"\d+", "_", _MACHINE_MADE.sub("", name)))
    return "" if family in _SAYS_NOTHING else family


def natural_order(path: str) -> tuple[str, str]:
    """Sorts part_9 before part_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), path), path


def matches(path: str, pattern: str, part: str = "") -> bool:
    """`*` spans folders. A pattern may name the file alone, unless it starts with `./`. `#sheet` names a `part`."""
    if "{" in pattern and capturing(path, pattern, part):
        return True
    return any(pattern == text or fnmatchcase(text, own) for text, own in _tried(path, pattern, part))


def capturing(path: str, pattern: str, part: str = "") -> dict[str, str] | None:
    """The values of the names in braces, if the pattern matches. A file's very name is no pattern."""
    texts = [text for text, _ in _tried(path, pattern, part)]
    return None if pattern in texts else next(filter(None, (captured(text, pattern) for text in texts)), None)


def _tried(path: str, pattern: str, part: str) -> Iterator[tuple[str, str]]:
    """The path and the file's name, each with the pattern as it is held against that."""
    for ending in ("", f"#{part}") if part and "#" in pattern else ("",):
        yield path + ending, pattern.removeprefix("./").replace("**/", "*")
        yield path.rpartition("/")[2] + ending, pattern


def may_match(path: str, pattern: str) -> bool:
    """Whether the pattern names the file, or some sheet of it. Any `#` may belong to the file's name."""
    ends = [len(pattern), *(sign.start() for sign in re.finditer("#", pattern))]
    return any(matches(path, pattern[:end]) for end in ends)


def split_name(name: str) -> tuple[str, str, str | None]:
    """A file name's stem, its format's suffix, and its compression."""
    stem, dot, suffix = name.rpartition(".")
    compression = COMPRESSIONS.get(f"{dot}{suffix}".lower())
    if compression:
        name = stem
        stem, dot, suffix = name.rpartition(".")
    return (stem, f".{suffix}".lower(), compression) if stem and not suffix.isdigit() else (name, "", compression)


def leading_facts(root: str) -> tuple[str, str]:
    """The date and `key=value` folders that a root ends in, and the name of the folder above them."""
    names = root.split("/")
    lead = ""
    while len(names) > 1 and ("=" in names[-1] or (names[-1][:4].isdigit() and without_day(names[-1]) == "_")):
        lead = f"{names.pop()}/{lead}"
    return lead, fold(names[-1])


def export_of(location: str) -> str:
    """What all pieces of one export share, such as `part-1.csv` and `part-2.csv`, or `region=` folders."""
    return _PIECE.sub("*", _VALUE_FOLDER.sub("", location))


def path_facts(relative: str) -> PathFacts:
    folders, _, name = relative.rpartition("/")
    folder, values = _folder_facts(folders)
    return PathFacts(folder, fold(without_day(split_name(name)[0])), values)


def path_date(path: str, order: DateOrder | None) -> date | None:
    """The `_source_date`, if the path has one that can be read in only one way."""
    days = days_in(path, order)
    return days.pop() if len(days) == 1 else None


@lru_cache(maxsize=4096)
def _folder_facts(folders: str) -> tuple[str, tuple[tuple[str, str], ...]]:
    values = {}
    for name in folders.split("/"):
        key, equals, value = name.partition("=")
        if equals and fold(key):
            values[key] = "" if value == _NO_VALUE else unquote(value)
    named = without_day("/".join(name for name in folders.split("/") if "=" not in name))
    kept = [name for name in named.split("/") if not fold(name).replace("_", "").isdigit()]
    return fold("_".join(kept)), tuple(values.items())
