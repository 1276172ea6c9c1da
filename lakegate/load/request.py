"""What a load is asked to do, and how its caller follows along."""

import glob
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import date
from typing import TYPE_CHECKING, Any, Literal

from lakegate.contracts.mistakes import validating
from lakegate.contracts.model import Policies, TableContract
from lakegate.contracts.names import fold
from lakegate.errors import UsageError

if TYPE_CHECKING:
    from lakegate.contracts.model import Contract
    from lakegate.load.report import Plan
    from lakegate.sources.listing import SourceFile
    from lakegate.sources.units import Unit

Stage = Literal["fingerprint", "plan", "stage", "gates", "bronze", "contract", "commit", "records"]
HeldBack = Literal["files", "dates"]
DEFAULT_POLICIES = Policies(mode="append", on_changed_file="fail", on_drift="fail", on_duplicate="fail")


@dataclass(frozen=True)
class NewDataset:
    """What a first load writes into the contract."""

    draft: "Contract | None" = None
    """The contract to start from."""
    key: tuple[str, ...] = ()
    partition_by: tuple[str, ...] = ()
    frequency: str | None = None
    profile: str | None = None


@dataclass(frozen=True)
class Bounds:
    """Which of the source's files a load is about."""

    only: tuple[str, ...] = ()
    """The tables to load; all, if empty."""
    dates: tuple[date, date] | None = None
    undated: tuple[str, ...] = ()
    """Tables that `dates` does not limit."""
    other_dates: frozenset[date] = frozenset()
    """Those between the `dates` that it is not about, in the tables that are dated by their paths."""
    files: Mapping[str, str] | None = None
    """The only files to load, besides those that they cannot do without. Each must still have this SHA-256."""
    admit: "Callable[[SourceFile], bool] | None" = None
    """Which listed files to consider; a watcher leaves out those still being written."""

    def covers(self, unit: "Unit") -> bool:
        return not self.dates or (unit.date is not None and self.dates[0] <= unit.date <= self.dates[1])

    def wants(self, unit: "Unit", table: str, is_held: bool) -> bool:
        """The offered files are of the `dates` already. The held ones may not be."""
        return unit.date not in self.other_dates and (not is_held or table in self.undated or self.covers(unit))


@dataclass(frozen=True)
class Fetching:
    paging: str | None = None
    token_env: str | None = None
    resume_from: str | None = None
    """The checkpoint of an API fetch that stopped."""
    check_url: Callable[[str, str | None], object] | None = None
    """Called before each HTTP request, also for a redirect or a next page. It raises to forbid the address."""


@dataclass(frozen=True)
class Caller:
    """Who starts a load. Planning turns this into rules, so no later stage needs to ask."""

    unattended: bool = False
    """Nobody sees the plan, so a file that matches no table of an existing contract is reported, not given one."""
    automatic: bool = False
    """A sensor or schedule started it."""
    session: bool = False
    """The source is a staging session."""
    keep_copies: bool = False
    """A file is appended even if the table holds the same content from another path."""
    by_date: bool = False
    """The report has each date's verdicts too, for the tables that are dated by their paths."""
    holds_back: HeldBack | None = None
    """What waits when a gate refuses it, while the rest is loaded. The load then counts as a success."""
    decision: Literal["accept", "decline"] | None = None
    """It settles a file that waits."""
    answers: str = ""
    """The id of the waiting file that its source corrects."""
    run_id: str = ""
    """Of its run in Dagster."""
    origin: Mapping[str, str] = field(default_factory=dict)
    """The run config that finds its files again: empty for the source, or else its `watch` or `session`."""


_GROUPS = {"new": NewDataset, "bounds": Bounds, "fetching": Fetching, "caller": Caller}


@dataclass(frozen=True)
class LoadRequest:
    source: Any = None
    """A path, pattern, URL or data frame. None means the dataset's own source."""
    dataset: str | None = None
    tenant: str | None = None
    table: str | None = None
    """With a source, the table for all its files. Without one, the only table to load."""
    policies: Policies = field(default_factory=Policies)
    reload: str | None = None
    discard_edits: bool = False
    """Reading bronze again may take back what other programs updated or deleted."""
    skip: tuple[str, ...] = ()
    each_file: bool = False
    """The files that pass are loaded, and the others wait. The load fails if any does."""
    dry_run: bool = False
    note: str | None = None
    contract: "Contract | None" = None
    """For a dry run: a contract that stands in for the dataset's own."""
    new: NewDataset = NewDataset()
    bounds: Bounds = Bounds()
    fetching: Fetching = Fetching()
    caller: Caller = Caller()

    def but(self, **options: Any) -> "LoadRequest":
        """With other values for its own fields, or for those of its groups."""
        for name, group in _GROUPS.items():
            if own := {one.name: options.pop(one.name) for one in fields(group) if one.name in options}:
                options[name] = replace(getattr(self, name), **own)
        return replace(self, **options)

    @classmethod
    def option_names(cls) -> set[str]:
        """Those that `of` takes."""
        names = {one.name for kind in (cls, *_GROUPS.values()) for one in fields(kind)}
        return names - {"source", "policies", "dates", *_GROUPS} | {"date", *Policies.model_fields}

    @classmethod
    def of(
        cls,
        *,
        key: str | list[str] | tuple[str, ...] | None = None,
        partition_by: str | list[str] | tuple[str, ...] | None = None,
        date: str | date | None = None,
        reload: str | bool | None = None,
        skip: str | list[str] | tuple[str, ...] | None = None,
        table: str | None = None,
        profile: object = None,
        **options: Any,
    ) -> "LoadRequest":
        """From options as people type them."""
        with validating(flags=True):
            policies = Policies(**{name: options.pop(name, None) for name in Policies.model_fields})
        if table is not None and not fold(table):
            raise UsageError(f"--table {table!r} has no letter or digit to make a name of.")
        return cls().but(
            table=table and fold(table),
            key=tuple(_items(key)),
            partition_by=tuple(_items(partition_by)),
            policies=policies,
            dates=date_range(str(date)) if date else None,
            reload="*" if reload is True else reload or None,
            skip=(skip,) if isinstance(skip, str) else tuple(skip or ()),
            profile=str(profile) if profile else None,
            **options,
        )

    @property
    def holds_back(self) -> HeldBack | None:
        return "files" if self.each_file else self.caller.holds_back

    @property
    def selected_tables(self) -> tuple[str, ...]:
        """The tables that the request is limited to, if it is."""
        return self.bounds.only or ((self.table,) if self.table and self.source is None else ())

    def names_after_reload(self, unit: "Unit") -> bool:
        """By its very name, and not by a pattern."""
        return bool(self.reload) and f"/{glob.escape(unit.shown)}".endswith(f"/{self.reload}")


def _items(value: str | list[str] | tuple[str, ...] | None) -> list[str]:
    return [item.strip() for item in (value.split(",") if isinstance(value, str) else value or ()) if item.strip()]


def date_range(text: str) -> tuple[date, date]:
    try:
        days = [date.fromisoformat(re.sub("[./]", "-", day)) for day in text.split("..", 1)]
    except ValueError:
        raise UsageError(f"--date {text}: write a date as 2024-01-31, or a range as 2024-01-01..2024-01-31.") from None
    if days[0] > days[-1]:
        raise UsageError(f"--date {text}: the range ends before it starts. Put the earlier date first.")
    return days[0], days[-1]


def policies_for(*layers: Policies) -> Policies:
    """Each policy from the first layer that sets it."""
    # Change files exist to change rows, so their repeated keys are no fault.
    changes = any(isinstance(layer, TableContract) and layer.applies_changes for layer in layers)
    layers = (*layers, *[Policies(on_duplicate="replace")] * changes, DEFAULT_POLICIES)
    return Policies(
        **{name: next(filter(None, (getattr(layer, name) for layer in layers))) for name in Policies.model_fields}
    )


class Observer:
    """Follows a load. This one lets it run in silence."""

    def confirm(self, plan: "Plan") -> bool:
        return True

    def approve(self, judged: Any) -> bool:
        """Its gates have passed, and nothing is published yet."""
        return True

    def stage(self, stage: Stage, table: str | None = None) -> None:
        """The load enters a stage."""

    def waiting(self, message: str) -> None:
        """The load pauses, because its source asks it to."""

    def progress(self, done: int, total: int) -> None:
        """Bytes staged so far. Both can grow when a guess turns out wrong."""
