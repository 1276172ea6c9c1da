"""A dataset's dates as partitions. A date without files is none, since a backfill fails on any that it leaves empty."""

import re
import sys
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

import dagster as dg

from lakegate.contracts.model import Contract

_MOST_GAPS = 2_000  # Dagster searches its exclusions for each date
_LIVE_DAYS = 90


def partitions_of(contract: Contract, dates: Collection[date]) -> dg.PartitionsDefinition | None:
    if not any(table.dated_by_path for table in contract.tables.values()):
        return None
    today = datetime.now(UTC).date()
    days = {*dates, *_named_in_the_command()} or {today}
    # A live feed's later dates then appear day by day, even if nothing reloads the definitions.
    is_live = contract.frequency != "on-demand" and timedelta() <= today - max(days) <= timedelta(_LIVE_DAYS)
    first, last = min(days), max(*days, today - timedelta(1)) if is_live else max(days)
    if (last - first).days - len(days) > _MOST_GAPS or last == date.max:
        return dg.StaticPartitionsDefinition(list(map(str, sorted(days))))
    return dg.DailyPartitionsDefinition(
        str(first),
        None if is_live else str(last + timedelta(1)),
        end_offset=sum(day >= today for day in days),  # it counts partitions, and not days
        exclusions=[datetime.combine(day, time()) for day in between(first, last) if day not in days],
    )


def between(first: date, last: date) -> list[date]:
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def _named_in_the_command() -> set[date]:
    """`dagster asset materialize` refuses a date that is no partition, and a script cannot know which have files."""
    named = set()
    for value in re.findall(r"--partition(?:-range)?[= ](\S+)", " ".join(sys.argv)):
        with suppress(ValueError):
            named |= set(map(date.fromisoformat, value.split("...")))
    return named
