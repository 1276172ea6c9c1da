"""lakegate from Python. Each method imports its own job, so that starting stays quick."""

import os
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lakegate.display.register  # noqa: F401
from lakegate.errors import UsageError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace, project_folder

if TYPE_CHECKING:
    import polars as pl

    from lakegate.automation.decisions import Decision, Waiting
    from lakegate.automation.feedback.writing import Feedback
    from lakegate.export.run import Export
    from lakegate.load.report import LoadReport, Plan
    from lakegate.load.request import LoadRequest
    from lakegate.onboarding.inspection.profile import Profile
    from lakegate.proof.check import CheckReport
    from lakegate.proof.diff import Diff
    from lakegate.proof.findings import VerifyReport
    from lakegate.proof.history import History
    from lakegate.proof.inventory import Tables
    from lakegate.proof.past import When
    from lakegate.upkeep.drop import Drop
    from lakegate.upkeep.rebuild import Rebuild
    from lakegate.upkeep.rollback import Rollback
    from lakegate.upkeep.tagging import Tags


class Project:
    """A project folder; by default LAKEGATE_PROJECT, or else the current one."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path: Path = project_folder(path)
        self.workspace = Workspace.open(self.path)

    def __repr__(self) -> str:
        return f"Project({str(self.path)!r})"

    def load(self, source_or_dataset: Any = None, **options: Any) -> "LoadReport":
        """Loads a path, URL, data frame or dataset, or every dataset. Raises LoadRefused if that does not go through.

        The options are those of `lakegate load`, such as dataset, table, key, mode, on_drift and dry_run.
        """
        from lakegate.load.report import LoadRefused, LoadReport
        from lakegate.load.run import requests_for, run_load

        requests = requests_for(self.workspace, _request(source_or_dataset, options))
        report = LoadReport.joined([run_load(self.workspace, request) for request in requests])
        if not report.success:
            raise LoadRefused(report)
        return report

    def waiting(self, dataset: str | None = None) -> "Waiting":
        """A list of the files that were refused, each with its id, reason and faults."""
        from lakegate.automation.decisions import waiting

        return waiting(self.workspace, dataset)

    def accept(
        self, id: str, dry_run: bool = False, rename: Mapping[str, str] | None = None, **options: str | None
    ) -> "Decision":
        """Loads one waiting file under the policy that its refusal names. Raises LoadRefused if it is refused again.

        With `dry_run`, its `effects` show what would be added, changed and removed. Options: note, table and policies.
        `rename` has the header in this file for each column that was renamed, and writes it as an alias.
        """
        from lakegate.automation.decisions import accept

        _request(None, options)
        return _decided(accept(self.workspace, id, None, dry_run, rename, **options))

    def decline(self, id: str, note: str | None = None) -> "Decision":
        """Takes one file off the list. Loads pass it over until it changes."""
        from lakegate.automation.decisions import decline

        return _decided(decline(self.workspace, id, note))

    def feedback(self, id: str, output: str | os.PathLike[str] | None = None, force: bool = False) -> "Feedback":
        """Writes a workbook for a waiting file's sender, with each fault marked."""
        from lakegate.automation.feedback.writing import feedback

        return feedback(self.workspace, id, Path(output) if output else None, force)

    def plan(self, source_or_dataset: Any = None, **options: Any) -> "Plan":
        """What `load` would set out to do. It hashes and samples the files, and writes nothing."""
        from lakegate.load.run import preview, requests_for

        first, *others = requests_for(self.workspace, _request(source_or_dataset, options))
        if others:
            raise UsageError(f"A plan is for one dataset. Name one of {', '.join(self.workspace.datasets.names())}.")
        return preview(self.workspace, first)

    def inspect(self, source_or_dataset: Any, all_rows: bool = False, **options: Any) -> "Profile":
        """What a source holds: types, null rates, ranges, anomalies and a likely key. It writes nothing.

        Of a large table only the first 10,000 rows are read, unless `all_rows`. Options: dataset, table and date.
        """
        from lakegate.onboarding.inspection.source import inspect_source

        return inspect_source(self.workspace, _request(source_or_dataset, options), all_rows)

    def sql(self, query: str, as_of: "When | None" = None) -> "pl.DataFrame":
        """A DuckDB query over the tables, named `tenant.dataset.table`. `as_of` is a tag, a load's id or a time."""
        import polars as pl

        from lakegate.proof.query import past_at, run_query

        with explained(), run_query(self.workspace.catalog, query, past=past_at(self.workspace, as_of)) as rows:
            return pl.DataFrame(rows.read_all())

    def tables(self, name: str | None = None) -> "Tables":
        """A list of the lake's tables, or those of one tenant, dataset or table, with their rows and columns."""
        from lakegate.proof.inventory import list_tables

        return list_tables(self.workspace.catalog, name)

    def history(self, name: str | None = None, limit: int | None = None) -> "History":
        """A list of the loads and rollbacks of the lake, or of one tenant, dataset or table, newest first."""
        from lakegate.proof.history import history

        return history(self.workspace, name, limit)

    def rejects(self, name: str | None = None) -> "pl.DataFrame":
        """The rejected rows of the lake, or of one tenant, dataset or table: file, line, reason and raw text."""
        import polars as pl

        from lakegate.proof.inventory import identifiers_under
        from lakegate.proof.query import rejects_of

        return pl.DataFrame(rejects_of(self.workspace.catalog, identifiers_under(self.workspace.catalog, name)))

    def verify(
        self,
        dataset: str | os.PathLike[str] | None = None,
        manifest: str | os.PathLike[str] | None = None,
        quick: bool = False,
        db: str | os.PathLike[str] | None = None,
        data_root: str | os.PathLike[str] | None = None,
    ) -> "VerifyReport":
        """Compares sources, bronze and tables with the ledgers. The report has `success` and `findings`.

        Given an index's file or its manifest, it compares the index with that manifest and with its sources. Given an
        exported folder or its receipt, it compares the two.
        """
        from lakegate.export.verify import export_at, verify_export
        from lakegate.index.manifest import read_manifest
        from lakegate.index.verify import verify_index
        from lakegate.proof.verify import verify

        named = dataset or manifest or ("" if self.workspace.datasets.names() or db else ".")
        if named and named not in self.workspace.datasets.names() and (folder := export_at(Path(named))):
            return verify_export(folder)
        if dataset and Path(dataset).suffix and Path(dataset).is_file():
            dataset, db = None, dataset
        receipt, index, root = (Path(path) if path else None for path in (manifest, db, data_root))
        if index or root or (receipt and read_manifest(receipt)):
            return verify_index(index, receipt, root)
        return verify(self.workspace, os.fspath(dataset) if dataset else None, receipt, quick)

    def check(self, dataset: str | None = None, contract: str | os.PathLike[str] | None = None) -> "CheckReport":
        """Runs the gates on the held rows. With the path of a proposed `contract`, tries that against bronze."""
        from lakegate.proof.check import check

        return check(self.workspace, dataset, Path(contract) if contract else None)

    def diff(self, table: str, from_load: "When | None" = None, to_load: "When | None" = None) -> "Diff":
        """The rows that were added, changed and removed between two loads; by default, by the table's last load."""
        from lakegate.proof.diff import diff

        return diff(self.workspace, table, from_load, to_load)

    def export(
        self,
        name: str,
        to: str | os.PathLike[str],
        format: str | None = None,
        as_of: "When | None" = None,
        lineage: bool = False,
        force: bool = False,
    ) -> "Export":
        """Writes a dataset or table to a file, whose suffix names the format, or to a folder as a Data Package."""
        from lakegate.export.run import export

        return export(self.workspace, name, os.fspath(to), format, as_of, lineage, force)

    def tag(self, dataset: str, name: str | None = None, as_of: "When | None" = None, delete: bool = False) -> "Tags":
        """Names a dataset's state, or deletes that name. It returns a list of the dataset's tags."""
        from lakegate.upkeep.tagging import tag

        return tag(self.workspace, dataset, name, as_of, delete)

    def rollback(self, dataset: str, to: str | None = None, note: str | None = None) -> "Rollback":
        """Undoes a dataset's last load, or returns to the state after the load `to`. It does not ask."""
        from lakegate.upkeep.rollback import rollback

        return rollback(self.workspace.noting(note), dataset, to)

    def drop(
        self,
        name: str,
        column: str | None = None,
        file: str | None = None,
        purge: bool = False,
        dry_run: bool = False,
        where: str | None = None,
        note: str | None = None,
    ) -> "Drop":
        """Removes a dataset, a table, a column, some files or some rows. It does not ask; `dry_run` only shows it."""
        from lakegate.upkeep.drop import drop
        from lakegate.upkeep.selection import DropRequest

        request = DropRequest(name, column, file, where, purge)
        return drop(self.workspace.noting(note), request, confirm=lambda plan: not dry_run)

    def rebuild(self, dataset: str | None = None, origin: str | os.PathLike[str] | None = None) -> "Rebuild":
        """Makes the catalog and the tables again from bronze and the records, which it first copies from `origin`."""
        from lakegate.upkeep.rebuild import rebuild

        return rebuild(self.workspace, dataset, str(origin) if origin else None)


def _decided(decision: "Decision") -> "Decision":
    from lakegate.load.report import LoadRefused

    if not decision.success:
        raise LoadRefused(decision.report)
    return decision


def _request(source: Any, options: dict[str, Any]) -> "LoadRequest":
    from lakegate.load.request import LoadRequest

    options.pop("yes", None)  # nothing here ever asks
    known = LoadRequest.option_names() | {"source_or_dataset"}
    for name in options.keys() - known:
        meant = get_close_matches(name, known, 1, cutoff=0.5)
        advice = f"Did you mean {meant[0]}?" if meant else "`lakegate load --help` lists the options."
        raise UsageError(f"There is no option {name}. {advice}")
    return LoadRequest.of(source=source, **options)
