"""Which tables and dates a run is to load, and which of them Dagster expects to hear about."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import dagster as dg

from ingest_assets.config import LoadConfig
from ingest_assets.internals import HIDDEN_TAG_PREFIX, backfill_targets, tag_run
from ingest_assets.names import DATASET_TAG, asset_tables, is_dated, table_key
from lakegate.automation.table_state import Day
from lakegate.contracts.files import Dataset
from lakegate.lake.scratch import locked
from lakegate.load.request import LoadRequest

_BACKFILL_TAG = "dagster/backfill"
_TURN_TAG = f"{HIDDEN_TAG_PREFIX}lakegate_loaded_for"


@dataclass(frozen=True)
class Scope:
    days: dg.PartitionsDefinition | None
    planned: Mapping[str, Sequence[Day]]
    """The run's own tables, each with its partitions."""
    tables: Sequence[str]
    dates: frozenset[date]
    backfill: str | None
    """Dagster splits a backfill into runs for undated tables and for each range of dates. Each loads all of it."""

    @classmethod
    def of(cls, context: dg.OpExecutionContext, dataset: Dataset, days: dg.PartitionsDefinition | None) -> "Scope":
        tables = asset_tables(dataset)
        keys = context.selected_asset_keys or {check.asset_key for check in context.selected_asset_check_keys}
        names = {table_key(dataset, name): name for name in tables}
        own = [name for key, name in names.items() if key in keys]
        dates = _partitions(context) if any(is_dated(dataset, name) for name in own) else []
        planned: dict[str, Sequence[Day]] = {name: dates if is_dated(dataset, name) else [None] for name in own}
        backfill = context.get_tag(_BACKFILL_TAG)
        targets = [
            (names[key], day) for key, day in (backfill_targets(context, backfill) if backfill else ()) if key in names
        ]
        return cls(
            days,
            planned,
            list(dict.fromkeys(tables[name] for name in (*own, *(name for name, _ in targets)))),
            frozenset([*dates, *(date.fromisoformat(day) for _, day in targets if day)]),
            backfill if targets else None,
        )

    def request(self, dataset: Dataset, config: LoadConfig, only_checks: bool) -> LoadRequest:
        only, dates = config.tables or self.tables, config.days or self.dates
        return LoadRequest(
            dataset=dataset.name,
            only=tuple(only),
            dates=(min(dates), max(dates)) if dates else None,
            held_back=frozenset(_between(min(dates), max(dates)) if dates else ()) - dates,
            undated=tuple(name for name in only if not is_dated(dataset, name)),
            policies=config.policies,
            reload=config.reload,
            skip=tuple(config.skip),
            dry_run=config.dry_run or only_checks,
            unattended=True,
        )

    @contextmanager
    def turn(self, context: dg.OpExecutionContext, dataset: Dataset) -> Iterator[bool]:
        """The runs of a backfill take turns. This gives True if an earlier one has made their load."""
        if not self.backfill:
            yield False
            return
        folder = Path(tempfile.gettempdir(), f"lakegate-backfill-{self.backfill}")
        folder.mkdir(exist_ok=True)
        with locked(folder):
            done = dg.RunsFilter(tags={DATASET_TAG: dataset.name, _TURN_TAG: self.backfill})
            yield bool(context.instance.get_run_records(done, limit=1))
            tag_run(context.instance, context.run_id, {_TURN_TAG: self.backfill})


def _partitions(context: dg.OpExecutionContext) -> list[date]:
    """Counted here: this process defines the partitions anew, and the first file may have gone since the launch."""
    if not context.has_partition_key and not context.has_partition_key_range:
        return []
    return _between(*map(date.fromisoformat, context.partition_key_range))


def _between(first: date, last: date) -> list[date]:
    return [first + timedelta(days) for days in range((last - first).days + 1)]
