"""What a file's path says: the name of its table, its date, and `key=value` partitions."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import unquote

from lakegate.contracts.names import fold
from lakegate.contracts.reader_settings import DateOrder

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bzip2", ".xz": "xz"}
_YEAR = r"(?:19|20)\d\d"
_YEAR_FIRST = re.compile(rf"(?<!\d)({_YEAR})(?:([-_./])(\d\d?)\2(\d\d?)|(\d\d)(\d\d))(?:[T_ -]?\d{{6}}Z?)?(?!\d)")
_YEAR_LAST = re.compile(rf"(?<!\d)(\d\d?)([-_.])(\d\d?)\2({_YEAR})(?!\d)")
_MACHINE_MADE = re.compile(r"[0-9a-f]{8}(_?[0-9a-f]{4}){3}_?[0-9a-f]{12}|(?<![^_])(c\d{3}|snappy|zstd)$")
_SAYS_NOTHING = ("", "part", "chunk", "page")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, slots=True)
class PathFacts:
    folder: str
    """The sub-folders, less those that are dates, numbers or `key=value`."""
    stem: str
    """The file's name, less its suffixes and date."""
    date: date | None
    values: tuple[tuple[str, str], ...]
    undecided: bool
    """The name holds a date that can be read day-first or month-first."""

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
    """`*` also spans folders. A pattern may name the file alone, and may end in `#sheet` to name a `part` of it."""
    name = path.rpartition("/")[2]
    endings = ("", f"#{part}") if part and "#" in pattern else ("",)
    return any(
        pattern == path + ending
        or fnmatchcase(path + ending, pattern.replace("**/", "*"))
        or fnmatchcase(name + ending, pattern)
        for ending in endings
    )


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
    while len(names) > 1 and ("=" in names[-1] or _YEAR_FIRST.fullmatch(names[-1])):
        lead = f"{names.pop()}/{lead}"
    return lead, fold(names[-1])


def path_facts(relative: str, order: DateOrder | None) -> PathFacts:
    folders, _, name = relative.rpartition("/")
    folder, folder_date, values = _folder_facts(folders, order)
    stem, day, undecided = _take_date(split_name(name)[0], order)
    return PathFacts(folder, fold(stem), folder_date or day, values, undecided and not folder_date)


def date_order_of(paths: list[str]) -> DateOrder | None:
    """Day-first or month-first, where the paths' dates allow only one of them."""
    pairs = [(int(found[1]), int(found[3])) for path in paths if (found := _YEAR_LAST.search(path))]
    day_first, month_first = any(first > 12 for first, _ in pairs), any(second > 12 for _, second in pairs)
    return None if day_first == month_first else "day-first" if day_first else "month-first"


@lru_cache(maxsize=4096)
def _folder_facts(folders: str, order: DateOrder | None) -> tuple[str, date | None, tuple[tuple[str, str], ...]]:
    values = {}
    for name in folders.split("/"):
        key, equals, value = name.partition("=")
        if equals and fold(key):
            values[key] = "" if value == _NO_VALUE else unquote(value)
    named, day, _ = _take_date("/".join(name for name in folders.split("/") if "=" not in name), order)
    for value in values.values():
        day = day or (_take_date(value, order)[1] if _YEAR_FIRST.fullmatch(value) else None)
    kept = [name for name in named.split("/") if not fold(name).replace("_", "").isdigit()]
    return fold("_".join(kept)), day, tuple(values.items())


def _take_date(text: str, order: DateOrder | None) -> tuple[str, date | None, bool]:
    """The text without its date, the date, and whether day and month could not be told apart."""
    with suppress(ValueError):
        if found := _YEAR_FIRST.search(text):
            day = date(int(found[1]), int(found[3] or found[5]), int(found[4] or found[6]))
            return text.replace(found[0], "_", 1), day, False
        if found := _YEAR_LAST.search(text):
            first, second, year = int(found[1]), int(found[3]), int(found[4])
            order = order or date_order_of([text])
            if order is None and first != second:
                return text.replace(found[0], "_", 1), None, True
            day = date(year, second, first) if order == "day-first" else date(year, first, second)
            return text.replace(found[0], "_", 1), day, False
    return text, None, False
