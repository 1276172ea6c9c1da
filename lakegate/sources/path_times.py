"""The time that a file's path states, by which deliveries are ordered.

More spellings count here than for `_source_date`: a month, a quarter or a year orders files as well as a day does.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from lakegate.contracts.reader_settings import DateOrder
from lakegate.readers.formats import MAPPED
from lakegate.sources.units import Unit

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTHS, 1)}
_FIELDS = {
    "Y": r"(?P<year>(?:19|20)\d\d)",
    "y": r"(?P<year>\d\d)",
    "M": r"(?P<month>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "B": rf"(?<![a-z])(?P<month>{'|'.join([*_MONTHS, 'sept', *_MONTH_NUMBERS])})(?![a-z])",
    "Q": r"(?<![a-z])q(?P<quarter>[1-4])",
    "D": r"(?P<day>\d\d)",
    "d": r"(?P<day>\d\d?)",
    "-": r"(?:[-_./ ]|/(?:month|day)=)",
    "~": r"[-_./, ]{0,2}",
}
_CLOCK = r"(?:(?:t|[-_ /](?=\d{6}|\d\d[-:.h]\d\d))(?P<hour>[01]\d|2[0-3])[-:.h]?(?P<minute>[0-5]\d)[-:.m]?"
_CLOCK += r"(?P<second>[0-5]\d)?|(?P<compact>\d{6}))?"
_IDENTIFIER = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12,}")
_ORDERS = ("day-first", "month-first", "year-first")
# From the most exact to the least. Each is a spelling that always means the same, or one for each of _ORDERS.
_SPELLINGS = (
    ["Y-m-d"],
    ["YMD"],
    ["d-m-Y", "m-d-Y", "m-d-Y"],
    ["Y~B~d"],
    ["d~B~Y"],
    ["B~d-~Y"],
    ["DMY", "MDY", "MDY"],
    ["D-M-y", "M-D-y", "y-M-D"],
    ["d~B~y"],
    ["Y~B"],
    ["B~Y"],
    ["Y-m"],
    ["YM"],
    ["M-Y"],
    ["Y~Q"],
    ["Q~Y"],
    ["Y"],
)
_YEAR_ALONE = len(_SPELLINGS) - 1
_PIVOT_YEAR = 69


class PathTime(NamedTuple):
    time: datetime
    within: datetime = datetime.min
    """The time in the file's own name. It orders the files of one dated folder."""


class _Found(NamedTuple):
    spelling: int
    times: tuple[datetime | None, ...]
    """Under each of _ORDERS; None where that one gives no real date."""


def path_of(unit: Unit) -> str:
    """Nothing for a file that a profile maps, since its sources have an order of their own."""
    return "" if unit.format == MAPPED else f"{unit.relative}/{unit.member}".rstrip("/")


def readings(paths: Sequence[str], order: DateOrder | None) -> list[list[PathTime | None]]:
    """The paths' times, once for each order of day, month and year that all of them allow. There is at least one."""
    found = [[_find(text) for text in path.lower().rpartition("/")[::2]] for path in paths]
    found = [_spanning(path, pair) for path, pair in zip(paths, found, strict=True)]
    if not all(map(any, found)):  # then 2019 is as likely a counter as a year
        found = [[one if one and one.spelling != _YEAR_ALONE else None for one in pair] for pair in found]
    dates = [one for pair in found for one in pair if one]
    allowed = [place for place in range(len(_ORDERS)) if all(one.times[place] for one in dates)]
    if order:
        allowed = [place for place in allowed if _ORDERS[place] == order] or allowed
    return [[_time(pair, place) for pair in found] for place in allowed or range(len(_ORDERS))]


def without_time(name: str) -> str:
    """A name in lower case, less the day, month or quarter that it states. A year alone may be part of the name."""
    found = _find(name) if re.search(_FIELDS["Y"], name) else None
    if found is None or found.spelling == _YEAR_ALONE:
        return name
    spelling = next(spelling for spelling in _SPELLINGS[found.spelling] if _parse(name, spelling))
    return _pattern(spelling).sub("_", name, 1)


def _spanning(path: str, pair: list[_Found | None]) -> list[_Found | None]:
    """A date may begin in the folders and end in the name, as in 2024/03/15.csv."""
    whole = _find(path.lower()) if pair[0] else None
    return [whole, pair[1]] if whole and all(whole.spelling < one.spelling for one in pair if one) else pair


def _time(pair: Sequence[_Found | None], place: int) -> PathTime | None:
    times = [(one.times[place] or next(filter(None, one.times))) if one else None for one in pair]
    folder, name = pair
    if folder and name and times[0] and times[1]:
        by_name = folder.spelling > max(name.spelling, _SPELLINGS.index(["d~B~y"]))
        within = datetime.min if name.spelling == _YEAR_ALONE else times[1]
        return PathTime(times[1]) if by_name and name.spelling != _YEAR_ALONE else PathTime(times[0], within)
    return next((PathTime(time) for time in times if time), None)


@lru_cache(maxsize=4096)
def _find(text: str) -> _Found | None:
    text = _IDENTIFIER.sub("", text)
    for number, spellings in enumerate(_SPELLINGS if re.search(r"\d\d", text) else ()):
        times = tuple(_parse(text, spelling) for spelling in spellings)
        if any(times):
            return _Found(number, times * (len(_ORDERS) // len(times)))
    return None


def _parse(text: str, spelling: str) -> datetime | None:
    for match in _pattern(spelling).finditer(text):
        parts = {name: value for name, value in match.groupdict().items() if value}
        year, month = int(parts["year"]), parts.get("month", "1")
        year += 0 if year > 99 else 1900 if year >= _PIVOT_YEAR else 2000
        number = 3 * int(parts["quarter"]) - 2 if "quarter" in parts else _MONTH_NUMBERS.get(month[:3]) or int(month)
        clock = re.findall("..", parts.get("compact", "")) or [parts.get(n, 0) for n in ("hour", "minute", "second")]
        with suppress(ValueError):
            return datetime(year, number, int(parts.get("day", 1)), int(clock[0]), int(clock[1]), int(clock[2]))
    return None


@lru_cache
def _pattern(spelling: str) -> re.Pattern[str]:
    clock = _CLOCK if "d" in spelling.lower() else ""
    start = "" if spelling[0] in "BQ" else r"(?<!\d)"
    return re.compile(start + "".join(_FIELDS[letter] for letter in spelling) + clock + r"(?:(?<!\d)|(?!\d))")
