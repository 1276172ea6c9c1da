"""What a run is to load, by its config and its selection, and which of that Dagster expects to hear about."""

from collections.abc import Sequence
from datetime import date
from typing import Literal

import dagster as dg
from pydantic import Field

from ingest_assets.internals import HIDDEN_TAG_PREFIX, NO_RUN, backfill_targets, plan_materialization
from ingest_assets.names import DATASET_TAG, DatasetAssets, partition_key
from ingest_assets.partitions import between
from ingest_assets.runs import await_turn
from lakegate.automation.table_state import Day
from lakegate.contracts.model import Mode, OnChangedFile, OnDrift, OnDuplicate, Policies
from lakegate.errors import UsageError
from lakegate.load.request import LoadRequest

_BACKFILL_TAG = "dagster/backfill"
_TURN_TAG = f"{HIDDEN_TAG_PREFIX}lakegate_loads_for"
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
        backfill = context.get_tag(_BACKFILL_TAG)
        targets = [(names[key], _day(day)) for key, day in backfill_targets(context, backfill) if key in names]
        self.backfill = backfill if targets else None
        """Dagster splits a backfill into runs for undated tables and for each range of dates. Each loads all of it."""
        self.only_checks = bool(own) and not context.selected_asset_keys
        span = _span(context) if any(map(assets.is_dated, own)) else []
        self._dates = {*span, *(day for _, day in targets if day)}
        self._tables = dict.fromkeys(assets.tables[name] for name in (*own, *(name for name, _ in targets)))
        # This process defines the partitions anew, so they may differ from those at the launch.
        known = {day for _, day in targets} or {*assets.dates, *span[:1], *span[-1:]}
        dates = [day for day in span if day in known]
        self.planned: dict[str, Sequence[Day]] = {name: dates if assets.is_dated(name) else [None] for name in own}
        """The run's own tables, each with its partitions."""

    def checks(self, table: str) -> list[str]:
        """Those of the table that the run has planned."""
        selected = self.context.selected_asset_check_keys
        return sorted(check.name for check in selected if check.asset_key == self.assets.key(table))

    def request(self, config: LoadConfig) -> LoadRequest:
        only, dates = config.tables or self._tables, config.days or self._dates
        return LoadRequest().but(
            dataset=self.assets.dataset.name,
            only=tuple(only),
            dates=(min(dates), max(dates)) if dates else None,
            other_dates=frozenset(between(min(dates), max(dates)) if dates else ()) - dates,
            undated=tuple(name for name in only if not self.assets.is_dated(name)),
            policies=config.policies,
            reload=config.reload,
            note=config.note,
            skip=tuple(config.skip),
            dry_run=config.dry_run,
            unattended=True,
        )

    def await_turn(self) -> bool:
        """The runs of a backfill take turns. This gives True if an earlier one has made their load."""
        tags = {DATASET_TAG: self.assets.dataset.name, _TURN_TAG: self.backfill or ""}
        return bool(self.backfill) and await_turn(self.context.instance, self.context.run_id, tags)

    def leave_unchanged(self) -> None:
        """For a run that fails without knowing the lake: its dates keep the colours that they had."""
        for name, days in self.planned.items():
            for day in () if self.only_checks else days:
                plan_materialization(self.context.instance, self.assets.key(name), partition_key(day), NO_RUN)


def _span(context: dg.OpExecutionContext) -> list[date]:
    """Every date of the run's range, since files may have come for one that was no partition at the launch."""
    if not context.has_partition_key and not context.has_partition_key_range:
        return []
    return between(*map(date.fromisoformat, context.partition_key_range))


def _day(partition: str | None) -> Day:
    return date.fromisoformat(partition) if partition else None
