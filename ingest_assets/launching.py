"""Asks Dagster for a run of a dataset's load."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, TypeAlias

import dagster as dg

from ingest_assets.names import DATASET_TAG, DATES_TAG, RANGE_TAGS, op_name, table_key
from lakegate.automation.forecast import Forecast
from lakegate.contracts.files import Dataset
from lakegate.gates.results import listed

Job: TypeAlias = Any  # a JobDefinition, or what define_asset_job returns, for which Dagster exports no type


@dataclass(frozen=True)
class Launcher:
    dataset: Dataset
    """As it was when the definitions were loaded."""
    job: Job
    days: dg.DailyPartitionsDefinition | None

    def request(self, expected: Forecast | None, tags: dict[str, str], **config: str) -> dg.RunRequest:
        """The forecast only shapes what the UI shows of the run; `config` decides what it loads."""
        known = self.dataset.contract.tables
        tables = [name for name in expected.tables if name in known] if expected else []
        dated = any(known[name].dated_by_path for name in tables)
        return dg.RunRequest(
            asset_selection=[table_key(self.dataset, name) for name in tables] or None,
            run_config={"ops": {op_name(self.dataset): {"config": config}}},
            tags={
                DATASET_TAG: self.dataset.name,
                **tags,
                **self._date_tags(expected.dates if expected and dated else []),
            },
        )

    def _date_tags(self, dates: Sequence[date]) -> dict[str, str]:
        """A run's partitions are one unbroken range of known dates. Any other run names its dates as it reports."""
        if not dates:
            return {}
        ends = [str(dates[0]), str(dates[-1])]
        unbroken = (dates[-1] - dates[0]).days + 1 == len(dates)
        if unbroken and self.days and all(map(self.days.has_partition_key, ends)):
            return dict(zip(RANGE_TAGS, ends, strict=True))
        return {DATES_TAG: ", ".join(listed(list(map(str, dates)), 5))}
