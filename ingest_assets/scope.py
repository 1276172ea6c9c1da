"""What a run is to load, by its config and its selection, and which of that Dagster expects to hear about."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Literal

import dagster as dg
from pydantic import Field

from ingest_assets.internals import HIDDEN_TAG_PREFIX, NO_RUN, backfill_targets, plan_materialization, tag_run
from ingest_assets.names import DATASET_TAG, DatasetAssets, partition_key
from lakegate.automation.table_state import Day
from lakegate.contracts.model import Mode, OnChangedFile, OnDrift, OnDuplicate, Policies
from lakegate.errors import UsageError
from lakegate.lake.scratch import locked
from lakegate.load.request import LoadRequest

_BACKFILL_TAG = "dagster/backfill"
_TURN_TAG = f"{HIDDEN_TAG_PREFIX}lakegate_loaded_for"
AsContracted = Literal["contract"]


class LoadConfig(dg.Config):
    """Each policy holds for this run alone; `contract` leaves it to the contract."""

    dry_run: bool = Field(False, description="Run the gates and write nothing.")
    mode: Literal[AsContracted, Mode] = Field("contract", description="Add rows, or replace the supplied partitions.")
    on_drift: Literal[AsContracted, OnDrift] = Field("contract", description="When columns differ from the contract.")
    on_duplicate: Literal[AsContracted, OnDuplicate] = Field("contract", description="When rows share the key.")
    on_changed_file: Literal[AsContracted, OnChangedFile] = Field(
        "contract", description="When a known path has new content."
    )
    tables: list[str] = Field([], description="Load these tables, whichever assets are selected.")
    dates: list[str] = Field([], description="Load these dates, such as 2024-01-31, whichever partitions are selected.")
    reload: str | None = Field(None, description="A pattern of held files to read again from bronze.")
    skip: list[str] = Field([], description="Patterns of files to decline until they change.")
    accept: list[str] = Field([], description="The ids of waiting files to accept, as `lakegate accept` does.")
    decline: list[str] = Field([], description="The ids of waiting files to decline.")
    note: str | None = Field(None, description="Why it is loaded. `lakegate history` shows it.")
    session: str | None = Field(None, description="A folder in the dataset's staging folder, to load as a session.")
    watch: Literal["none", "source", "staging", "schedule"] = Field(
        "none", description="Set by sensors and schedules: load what they found there."
    )

    @property
    def days(self) -> set[date]:
        try:
            return set(map(date.fromisoformat, self.dates))
        except ValueError:
            raise UsageError(f"dates: write each as 2024-01-31, not as {', '.join(self.dates)}.") from None

    @property
    def policies(self) -> Policies:
        stated = {name: getattr(self, name) for name in Policies.model_fields}
        return Policies(**{name: value for name, value in stated.items() if value != "contract"})


class Scope:
    def __init__(self, context: dg.OpExecutionContext, assets: DatasetAssets) -> None:
        self.context, self.assets = context, assets
        keys = context.selected_asset_keys or {check.asset_key for check in context.selected_asset_check_keys}
        names = {assets.key(name): name for name in assets.tables}
        own = [name for key, name in names.items() if key in keys]
        dates = _partitions(context) if any(map(assets.is_dated, own)) else []
        self.planned: dict[str, Sequence[Day]] = {name: dates if assets.is_dated(name) else [None] for name in own}
        """The run's own tables, each with its partitions."""
        backfill = context.get_tag(_BACKFILL_TAG)
        targets = [(names[key], day) for key, day in backfill_targets(context, backfill) if key in names]
        self.backfill = backfill if targets else None
        """Dagster splits a backfill into runs for undated tables and for each range of dates. Each loads all of it."""
        self._tables = dict.fromkeys(assets.tables[name] for name in (*own, *(name for name, _ in targets)))
        self._dates = {*dates, *(date.fromisoformat(day) for _, day in targets if day)}

    def request(self, config: LoadConfig) -> LoadRequest:
        only, dates = config.tables or self._tables, config.days or self._dates
        only_checks = bool(self.planned) and not self.context.selected_asset_keys
        return LoadRequest().but(
            dataset=self.assets.dataset.name,
            only=tuple(only),
            dates=(min(dates), max(dates)) if dates else None,
            other_dates=frozenset(_between(min(dates), max(dates)) if dates else ()) - dates,
            undated=tuple(name for name in only if not self.assets.is_dated(name)),
            policies=config.policies,
            reload=config.reload,
            note=config.note,
            skip=tuple(config.skip),
            dry_run=config.dry_run or only_checks,
            unattended=True,
        )

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """The runs of a backfill take turns. This gives True if an earlier one has made their load."""
        if not self.backfill:
            yield False
            return
        folder = Path(tempfile.gettempdir(), f"lakegate-backfill-{self.backfill}")
        folder.mkdir(exist_ok=True)
        with locked(folder):
            done = dg.RunsFilter(tags={DATASET_TAG: self.assets.dataset.name, _TURN_TAG: self.backfill})
            yield bool(self.context.instance.get_run_records(done, limit=1))
            tag_run(self.context.instance, self.context.run_id, {_TURN_TAG: self.backfill})

    def leave_unchanged(self) -> None:
        """For a run that fails without knowing the lake: its dates keep the colours that they had."""
        for name, days in self.planned.items():
            for day in days:
                plan_materialization(self.context.instance, self.assets.key(name), partition_key(day), NO_RUN)


def _partitions(context: dg.OpExecutionContext) -> list[date]:
    """Counted here: this process defines the partitions anew, and the first file may have gone since the launch."""
    if not context.has_partition_key and not context.has_partition_key_range:
        return []
    return _between(*map(date.fromisoformat, context.partition_key_range))


def _between(first: date, last: date) -> list[date]:
    return [first + timedelta(days) for days in range((last - first).days + 1)]
