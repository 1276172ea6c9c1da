"""The last stage: a load that passed its gates writes its files and its contract, then commits all its tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from lakegate.commit.changes import Changes
from lakegate.commit.entries import Commit, Counts, Entry, commit_time
from lakegate.commit.held_lines import is_thinned, with_held_lines
from lakegate.commit.journal import mark, unmark
from lakegate.commit.ledger import Ledger
from lakegate.commit.rejects import is_staged
from lakegate.commit.rivals import unrivalled
from lakegate.commit.row_sets import RowSet
from lakegate.commit.snapshot import PendingCommit, commit_all
from lakegate.commit.write import HistoryTable
from lakegate.contracts.files import Dataset
from lakegate.contracts.yaml_files import read_yaml_text
from lakegate.durable import write_atomically
from lakegate.lake.layout import DatasetHome
from lakegate.lake.store import side_by_side
from lakegate.load.judged import JudgedLoad, JudgedTable
from lakegate.load.keeping import keep_files, keeper_of, remove_unclaimed, stored_entries
from lakegate.load.masking import finish_sweep, require_erasable, start_sweep
from lakegate.load.open_dataset import OpenDataset, dropped_rows_path
from lakegate.load.recording import Recorder
from lakegate.load.report import TableReport
from lakegate.load.table_load import TableLoad
from lakegate.load.traces import without_traces

_Prepared = tuple[TableReport, PendingCommit, Ledger]


def publish(judged: JudgedLoad, recorder: Recorder) -> None:
    planned, journal = judged.planned, recorder.journal
    tables = [table for table in judged.tables if table.load.has_work]
    if not (tables and journal):
        return
    observer, opened, schema_files = planned.observer, planned.opened, planned.schema_files
    require_erasable(masking := [table.load for table in tables if table.load.erases])
    observer.stage("bronze")
    with ExitStack() as stack:
        # The ledgers are written first, so that a purge can tell whose the files of a killed load are.
        prepared: list[_Prepared] = []
        for table in tables:
            prepared += _prepare(judged, table, stack, {report.name: ledger for report, _, ledger in prepared})
        keep_files(opened, tables, schema_files)
        stack.enter_context(unrivalled(opened.workspace, planned.dataset, planned.seen))
        observer.stage("contract")
        commits, by_name = [pending for _, pending, _ in prepared], {one.name: pending for one, pending, _ in prepared}
        sweep = start_sweep(opened, masking, by_name) if masking else None
        dataset = stack.enter_context(_announced(judged, commits))
        for report, _, _ in prepared:
            observer.stage("commit", report.name)
        try:
            recorder.committed_apart = not commit_all(commits)
        finally:  # a catalog without transactions can fail after some of the tables
            landed = [(report, pending, ledger) for report, pending, ledger in prepared if pending.metadata_location]
            for report, pending, ledger in landed:
                recorder.tables[report.name] = replace(
                    report,
                    metadata_location=pending.metadata_location,
                    snapshot_id=pending.snapshot_id,
                    ledger=ledger.path and ledger.store.url(ledger.path),
                )
            if landed:
                journal.keep_configuration(dataset, {unit.name: opened.bronze.path(unit) for unit in schema_files})
            for report, _, ledger in landed:
                assert ledger.commit
                observer.stage("records", report.name)
                journal.complete(report.name, ledger.commit)
        unmark(opened.bronze.home)
        if sweep:
            finish_sweep(opened, sweep, masking, by_name)


def _commits(
    table: JudgedTable, opened: OpenDataset, written: list[str]
) -> Iterator[tuple[TableLoad | HistoryTable, Changes, dict[str, Any]]]:
    """The table and its history, each with its changes and record. The files that those name are `written`."""
    load, changes, home = table.load, table.changes, opened.bronze.home
    record = _record(table, home)

    def kept(kind: str, urls: Iterable[str]) -> dict[str, str]:
        paths = {url: home.path(kind, load.name, url.rpartition("/")[2]) for url in urls}
        written.extend(paths.values())
        home.store.place([(url, home.store.url(path)) for url, path in paths.items()])
        return paths

    stored, before = set(load.ledger.entries), table.staged.before
    unrecorded = [entry for entry in before if is_thinned(entry) and not entry.lines]
    entries = _latest(unrecorded, changes.reduced, stored_entries(opened, table))
    if thinned := list(filter(is_thinned, entries)):
        rows = RowSet(home.store, load.definition.layout, table.result.parts(), thinned)
        entries = with_held_lines(entries, rows, home.path("ledger", load.name))
    restated = before if load.erases else (entry for entry in before if entry not in stored)
    keeper = keeper_of(opened, table)
    entries = [without_traces(keeper, entry) for entry in _latest(restated, entries)]
    rejects = kept("rejects", {url for entry in entries for url in entry.rejects if is_staged(url)})
    entries = [entry._replace(rejects=tuple(rejects.get(url, url) for url in entry.rejects)) for entry in entries]
    if changes.tombstones is not None:
        paths = kept("tombstones", [part.url for part in changes.tombstones])
        record["tombstones"] = [(paths[part.url], part.rows) for part in changes.tombstones]
    yield load, replace(changes, entries=entries), record
    if load.history:
        shared = {name: record[name] for name in ("kind", "dropped", "mode")}
        own = {"history_of": load.name, "contract": {"key": load.contract.key}}
        yield load.history, changes.history or Changes([], Counts()), shared | own


def _latest(*groups: Iterable[Entry]) -> list[Entry]:
    return list({entry.number: entry for group in groups for entry in group}.values())


def _prepare(
    judged: JudgedLoad, table: JudgedTable, stack: ExitStack, ledgers: Mapping[str, Ledger]
) -> Iterator[_Prepared]:
    """Writes all that the commits of the table and its history refer to. `ledgers` are the new ones so far."""
    planned = judged.planned
    load, home, masking = table.load, planned.opened.bronze.home, table.load.erases
    written: list[str] = []
    commits = _commits(table, planned.opened, written)
    for report, (target, changes, record) in zip(table.reports("loaded"), commits, strict=True):
        pending = PendingCommit(planned.opened.workspace.catalog, target.identifier, target.live, target.definition)
        stack.callback(pending.discard)
        added = pending.adopt([*changes.removal.rewritten, *changes.incoming])
        pending.delete_rows(changes.removal.with_deletes)
        commit = Commit(
            load_id=planned.load_id,
            at=commit_time(target.ledger.commit),
            user=planned.opened.workspace.user,
            note=planned.opened.workspace.note,
            decision=planned.decision,
            snapshot_id=pending.snapshot_id,
            schema_id=pending.schema_id,
            counts=changes.counts,
            rows_total=report.rows_total,
            path_date_order=judged.contract.path_date_order,
            parent_ledger=load.parent and ledgers.get(load.parent.name, load.parent.ledger).path,
            **record,
        )
        base = Ledger(home.store) if masking else None
        ledger = target.ledger.extended(home.path("ledger", target.name), commit, changes.entries, base)
        assert ledger.path and ledger.commit  # read back now, while a failure still commits nothing
        if target is load:
            written += [ledger.path, *(path for path, _ in ledger.commit.segments[-1:] if changes.entries)]
            stack.callback(_take_back, planned.opened, table, pending, written)
        edited = False if target is load and _all_read_anew(table) else None
        pending.prepare(added, changes.removal.files, ledger.path, planned.load_id, edited=edited, masking=masking)
        pending.describe(commit.contract.get("description"))
        yield report, pending, ledger


def _take_back(opened: OpenDataset, table: JudgedTable, pending: PendingCommit, written: Sequence[str]) -> None:
    """What a load wrote and did not commit is left for a sweep, unless that sweep is what overtook it."""
    load, store = table.load, opened.workspace.store
    if pending.may_have_landed or not load.ledger.path:
        return
    with suppress(Exception):  # the first failure is the one to report
        now = opened.ledgers().get(load.name)
        if now is None or now.erasing_since(load.ledger):
            remove_unclaimed(opened, [entry.unit.sha256 for entry in table.changes.entries])
            side_by_side(store.remove, map(store.url, written))


@contextmanager
def _announced(judged: JudgedLoad, commits: Sequence[PendingCommit]) -> Iterator[Dataset]:
    """Saves the contract and marks the load as committing. Both are taken back if no table follows them."""
    planned, home = judged.planned, judged.planned.opened.bronze.home
    mark(home, planned.load_id, [table.load.name for table in judged.tables if table.load.has_work])
    try:
        yield planned.dataset.save(judged.contract)
    except BaseException:
        if not any(pending.may_have_landed for pending in commits):
            with suppress(Exception):  # the first failure is the one to report
                _put_back(planned.dataset)
                unmark(home)
        raise


def _put_back(dataset: Dataset) -> None:
    if dataset.text is None:
        dataset.path.unlink(missing_ok=True)
    elif read_yaml_text(dataset.path) != dataset.text:
        write_atomically(dataset.path, dataset.text.encode())


def _all_read_anew(table: JudgedTable) -> bool:
    reread = {entry.number for entry in table.staged.carried} | table.staged.retiring.keys()
    return table.load.replaces_everything or all(entry.number in reread for entry in table.load.ledger.held)


def _record(table: JudgedTable, home: DatasetHome) -> dict[str, Any]:
    """The fields of the table's commit record that describe its load."""
    load, contract = table.load, table.contract
    before, standing = load.ledger.commit, load.ledger.standing_commit
    # A value in a row that is left out has settled its column's type too, and every later reading meets it.
    filled = {n for n in contract.stored_columns if table.nulls[n] < table.rows_judged or n in table.staged.filled}
    drops = any(step.action == "dropped" for step in load.steps)
    return {
        "kind": "drop" if drops else "load",
        "dropped": "files" if drops else None,
        "files": len(table.staged.file_counts),
        "arrived": len(table.staged.arrived),
        "warned": {g.name: days for g in table.gates if (days := table.dates_failing(g.name)) or not g.passed},
        "figures": {gate.name: dict(gate.figures) for gate in table.gates if gate.figures},
        "reloaded": bool(table.staged.reloaded),
        "contract": contract.model_dump(mode="json", exclude_defaults=True),
        "mode": load.policies.mode,
        "inherited": tuple(load.parent.handed_down) if load.parent else (),
        "purged_columns": load.purged_columns,
        "dropped_rows": load.dropped_rows and dropped_rows_path(home, load.name, load.ledger),
        "mask_key": load.mask_key and load.mask_key.fingerprint,
        "filled": sorted(filled.union(before.filled if before else ())),
        "tombstones": standing.tombstones
        if standing and contract.deleted_when and not load.mode.delivers_whole
        else (),
    }
