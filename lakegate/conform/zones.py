"""Time zones as text writes them: an offset, an abbreviation, or a name such as Europe/Paris."""

from contextlib import suppress
from functools import cache
from zoneinfo import available_timezones

import polars as pl

# Hours ahead of UTC. CST, IST, BST and AST are left out: each is in wide use for two or more zones.
_ABBREVIATIONS = {
    "Z": 0,
    "z": 0,
    "UT": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "AKST": -9,
    "AKDT": -8,
    "HST": -10,
    "MEZ": 1,
    "MESZ": 2,
    "SAST": 2,
    "MSK": 3,
    "HKT": 8,
    "SGT": 8,
    "AWST": 8,
    "JST": 9,
    "KST": 9,
    "ACST": 9.5,
    "ACDT": 10.5,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}
_OFFSET = r"(?:GMT|UTC)?[+-](?:[0-9]{2}(?::?[0-5][0-9])?|[0-9](?::[0-5][0-9])?)"
_NAME = r"\b[A-Za-z]+(?:/[A-Za-z_-]+){1,2}"
ZONE = rf"(?P<zone>{_OFFSET}|{_NAME}|{'|'.join(_ABBREVIATIONS)})"
# After an offset, Java, JavaScript and Go name the zone too. The offset has said all that matters.
ZONE_REMARK = r"([+-][0-9]{2}:?[0-9]{2}|Z)(?:\[[\w/+-]+\]| \([\w ]+\)| [A-Z]{3,5})$"


def in_utc(local: pl.Series, zones: pl.Series) -> pl.Series:
    """Microseconds on each zone's clocks as UTC. Null for an unknown zone, and an hour that clocks skip or repeat."""
    for zone in zones.drop_nulls().unique():
        places = (zones == zone).arg_true()
        local = local.scatter(places, _shifted(local[places], zone))
    return local


def _shifted(local: pl.Series, zone: str) -> pl.Series | None:
    if "/" in zone:
        with suppress(KeyError, pl.exceptions.ComputeError):
            clocks = local.cast(pl.Datetime("us")).dt
            return clocks.replace_time_zone(_names()[zone.lower()], ambiguous="null", non_existent="null").to_physical()
        return None
    if zone in _ABBREVIATIONS:
        return local - int(_ABBREVIATIONS[zone] * 3_600_000_000)
    digits = zone.lstrip("GMTUC+-").replace(":", "")
    hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
    return local - (hours * 60 + minutes) * (-60_000_000 if "-" in zone else 60_000_000) if hours < 24 else None


@cache
def _names() -> dict[str, str]:
    """Oracle writes them in capitals."""
    return {name.lower(): name for name in available_timezones()}
