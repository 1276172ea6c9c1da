"""The one parser of times in paths. It gives the time by which deliveries are ordered, and their `_source_date`.

A month, a quarter or a year orders files as well as a day does, but only a day is a `_source_date`.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

from lakegate.contracts.reader_settings import DateOrder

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
_IDENTIFIER = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12,}", re.IGNORECASE)
_MAY_HAVE_A_TIME = re.compile(r"(19|20)\d\d|\d\D+\d\d")
_EVENLY_NUMERIC = re.compile(r"\d+|\d+(\W|_)\d+\1\d+")
_ORDERS = ("day-first", "month-first", "year-first")
_PIVOT_YEAR = 69

# From the most exact to the least. Each is a spelling that always means the same, or one for each of _ORDERS.
_NUMERIC_DAYS = (("Y-m-d",), ("YMD",), ("d-m-Y", "m-d-Y", "m-d-Y"))
_NAMED_DAYS = (("Y~B~d",), ("d~B~Y",), ("B~d-~Y",))
_DOUBTFUL_DAYS = (("DMY", "MDY", "MDY"), ("D-M-y", "M-D-y", "y-M-D"), ("d~B~y",))
"""These may be ids or versions, so they are a `_source_date` only where the order of day and month is known."""
_PERIODS = (("Y~B",), ("B~Y",), ("Y-m",), ("YM",), ("M-Y",), ("Y~Q",), ("Q~Y",))
_YEAR_ALONE = ("Y",)
_SPELLINGS = (*_NUMERIC_DAYS, *_NAMED_DAYS, *_DOUBTFUL_DAYS, *_PERIODS, _YEAR_ALONE)


class PathTime(NamedTuple):
    time: datetime
    within: datetime = datetime.min
    """The time in the file's own name. It orders the files of one dated folder."""


class _Found(NamedTuple):
    spelling: tuple[str, ...]
    times: tuple[datetime | None, ...]
    """Under each of _ORDERS; None where that one gives no real date."""
    text: str
    """As the path has it, less any time of day."""

    @property
    def vagueness(self) -> int:
        return _SPELLINGS.index(self.spelling)

    @property
    def is_numeric_day(self) -> bool:
        """2024-01_3 is more likely the third file of a month."""
        return self.spelling in _NUMERIC_DAYS and _EVENLY_NUMERIC.fullmatch(self.text) is not None


def days_in(path: str, order: DateOrder | None) -> set[date]:
    """The day that a path states. There are two where day and month cannot be told apart."""
    folders, _, name = path.rpartition("/")
    found = [_find(folders), _find(name), _find(folders) and _find(path)]
    readings = [_days(one, order) for one in found if one]
    return next((days for days in readings if len(days) == 1), None) or next(filter(None, readings), set())


def _days(found: _Found, order: DateOrder | None) -> set[date]:
    if not (found.is_numeric_day or found.spelling in _NAMED_DAYS or (order and found.spelling in _DOUBTFUL_DAYS)):
        return set()
    return {time.date() for name, time in zip(_ORDERS, found.times, strict=True) if time and order in (None, name)}


def date_order_of(paths: Sequence[str]) -> DateOrder | None:
    """Day-first or month-first, where the paths' dates allow only one of them."""
    found = [one for path in paths for text in path.rpartition("/")[::2] if (one := _find(text)) and one.is_numeric_day]
    day_first, month_first = (all(one.times[place] for one in found) for place in (0, 1))
    return None if day_first == month_first else "day-first" if day_first else "month-first"


def readings(paths: Sequence[str], order: DateOrder | None) -> list[list[PathTime | None]]:
    """The paths' times, once for each order of day, month and year that all of them allow. There is at least one."""
    found = list(map(_in_folders_and_name, paths))
    if not all(map(any, found)):  # then 2019 is as likely a counter as a year
        found = [[one if one and one.spelling != _YEAR_ALONE else None for one in pair] for pair in found]
    dates = [one for pair in found for one in pair if one]
    allowed = [place for place in range(len(_ORDERS)) if all(one.times[place] for one in dates)]
    if order:
        allowed = [place for place in allowed if _ORDERS[place] == order] or allowed
    return [[_time(pair, place) for pair in found] for place in allowed or range(len(_ORDERS))]


def without_day(name: str) -> str:
    """A name less the day that it states in digits, and a time of six digits after that."""
    if not ((found := _find(name)) and found.is_numeric_day and found.text in name):
        return name
    before, _, after = name.partition(found.text)
    return f"{before}_" + (re.sub(r"^[T_ -]?\d{6}Z?(?!\d)", "", after) if found.spelling[0][0] == "Y" else after)


def without_time(name: str) -> str:
    """A name less the day, month or quarter that it states. A year alone may be part of the name."""
    found = _find(name) if re.search(_FIELDS["Y"], name) else None
    if found is None or found.spelling == _YEAR_ALONE:
        return name
    spelling = next(spelling for spelling in found.spelling if _parse(name, spelling)[0])
    return _pattern(spelling).sub("_", name, 1)


def _in_folders_and_name(path: str) -> list[_Found | None]:
    """A date may begin in the folders and end in the name, as in 2024/03/15.csv."""
    pair = [_find(text) for text in path.rpartition("/")[::2]]
    whole = _find(path) if pair[0] else None
    return [whole, pair[1]] if whole and all(whole.vagueness < one.vagueness for one in pair if one) else pair


def _time(pair: Sequence[_Found | None], place: int) -> PathTime | None:
    times = [(one.times[place] or next(filter(None, one.times))) if one else None for one in pair]
    folder, name = pair
    if not (folder and name and times[0] and times[1]):
        return next((PathTime(time) for time in times if time), None)
    if name.spelling == _YEAR_ALONE:
        return PathTime(times[0])
    by_name = folder.vagueness > name.vagueness and folder.spelling in (*_PERIODS, _YEAR_ALONE)
    return PathTime(times[1]) if by_name else PathTime(times[0], times[1])


@lru_cache(maxsize=4096)
def _find(text: str) -> _Found | None:
    text = _IDENTIFIER.sub("", text)
    for spelling in _SPELLINGS if _MAY_HAVE_A_TIME.search(text) else ():
        times, texts = zip(*(_parse(text, one) for one in spelling), strict=True)
        if any(times):
            return _Found(spelling, times * (len(_ORDERS) // len(times)), max(texts))
    return None


def _parse(text: str, spelling: str) -> tuple[datetime | None, str]:
    for match in _pattern(spelling).finditer(text):
        parts = {name: value for name, value in match.groupdict().items() if value}
        year, month = int(parts["year"]), parts.get("month", "1").casefold()
        year += 0 if year > 99 else 1900 if year >= _PIVOT_YEAR else 2000
        number = 3 * int(parts["quarter"]) - 2 if "quarter" in parts else _MONTH_NUMBERS.get(month[:3]) or int(month)
        clock = re.findall("..", parts.get("compact", "")) or [parts.get(n, 0) for n in ("hour", "minute", "second")]
        for hour, minute, second in (map(int, clock), (0, 0, 0)):  # six digits may be a counter
            with suppress(ValueError):
                return datetime(year, number, int(parts.get("day", 1)), hour, minute, second), match["date"]
    return None, ""


@lru_cache
def _pattern(spelling: str) -> re.Pattern[str]:
    clock = _CLOCK if "d" in spelling.lower() else ""
    start = "" if spelling[0] in "BQ" else r"(?<!\d)"
    fields = "".join(_FIELDS[letter] for letter in spelling)
    return re.compile(rf"{start}(?P<date>{fields}){clock}(?:(?<!\d)|(?!\d))", re.IGNORECASE | re.ASCII)
