"""The Python door to lakegate."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakegate.display import load as _load_views  # noqa: F401  (registers them)
from lakegate.errors import UsageError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace, project_folder
from lakegate.load.report import LoadRefused, LoadReport, Plan
from lakegate.load.request import LoadRequest
from lakegate.load.run import preview, requests_for, run_load
from lakegate.proof.query import run_query

if TYPE_CHECKING:
    import polars as pl

    from lakegate.onboarding.inspection.profile import Profile


class Project:
    """A project folder; by default LAKEGATE_PROJECT, or else the current one."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path: Path = project_folder(path)
        self.workspace = Workspace.open(self.path)

    def __repr__(self) -> str:
        return f"Project({str(self.path)!r})"

    def load(self, source_or_dataset: Any = None, **options: Any) -> LoadReport:
        """Loads a path, URL, data frame or dataset, or every dataset. Raises LoadRefused if that does not go through.

        The options are those of `lakegate load`: dataset, tenant, table, key, partition_by, frequency, mode, on_drift,
        on_duplicate, on_changed_file, date, reload, skip and dry_run.
        """
        report = LoadReport.joined(
            [run_load(self.workspace, one) for one in self._requests(source_or_dataset, options)]
        )
        if not report.success:
            raise LoadRefused(report)
        return report

    def plan(self, source_or_dataset: Any = None, **options: Any) -> Plan:
        """What `load` would set out to do. It hashes and samples the files, and writes nothing."""
        first, *others = self._requests(source_or_dataset, options)
        if others:
            raise UsageError(f"A plan is for one dataset. Name one of {', '.join(self.workspace.datasets.names())}.")
        return preview(self.workspace, first)

    def inspect(self, source_or_dataset: Any, all_rows: bool = False, **options: Any) -> "Profile":
        """What a source holds: types, null rates, ranges, anomalies and a likely key. It writes nothing.

        Of a large table only the first 10,000 rows are read, unless `all_rows`. Options: dataset, table and date.
        """
        from lakegate.display import inspection as _profile_views  # noqa: F401
        from lakegate.onboarding.inspection.source import inspect_source

        return inspect_source(self.workspace, LoadRequest.of(source=source_or_dataset, **options), all_rows)

    def sql(self, query: str) -> "pl.DataFrame":
        """A DuckDB query over the tables, which are named `tenant.dataset.table`."""
        import polars as pl

        with explained(), run_query(self.workspace.catalog, query) as rows:
            return pl.DataFrame(rows.read_all())

    def _requests(self, source: Any, options: dict[str, Any]) -> list[LoadRequest]:
        options.pop("yes", None)  # nothing here ever asks
        return requests_for(self.workspace, LoadRequest.of(source=source, **options))
