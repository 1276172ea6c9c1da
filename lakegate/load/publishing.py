"""The last stage: a load that passed its gates writes its files and its contract, then commits all its tables."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from lakegate.commit.entries import Commit, commit_time
from lakegate.commit.ledger import Ledger
from lakegate.commit.reading import reading_of
from lakegate.commit.rivals import unrivalled
from lakegate.commit.snapshot import PendingCommit, commit_all
from lakegate.contracts.files import Dataset
from lakegate.contracts.yaml_files import read_yaml_text
from lakegate.durable import write_atomically
from lakegate.load.committing import mark, unmark
from lakegate.load.judging import JudgedLoad, JudgedTable
from lakegate.load.planning import PlannedLoad
from lakegate.load.recording import Recorder


def publish(judged: JudgedLoad, recorder: Recorder) -> None:
    planned, delivery, journal = judged.planned, judged.planned.delivery, recorder.journal
    tables = [table for table in judged.tables if table.load.has_work]
    if not (tables and journal):
        return
    observer, bronze, schema_files = delivery.observer, delivery.bronze, planned.intake.schema_files
    observer.stage("bronze")
    bronze.keep([*schema_files, *(e.unit for table in tables for e in table.changes.entries if e.accepted)])
    with ExitStack() as stack:
        prepared = [(table, *_prepare(planned, table, stack)) for table in tables]
        stack.enter_context(unrivalled(delivery.workspace, planned.dataset, planned.seen))
        observer.stage("contract")
        commits = [pending for _, pending, _ in prepared]
        dataset = stack.enter_context(_announced(judged, tables, commits))
        for table in tables:
            observer.stage("commit", table.load.name)
        try:
            recorder.committed_apart = not commit_all(commits)
        finally:  # a catalog without transactions can fail after some of the tables
            landed = [(table, pending, ledger) for table, pending, ledger in prepared if pending.metadata_location]
            for table, pending, ledger in landed:
                recorder.tables[table.load.name] = replace(
                    table.report("loaded"),
                    metadata_location=pending.metadata_location,
                    snapshot_id=pending.snapshot_id,
                    ledger=ledger.path and ledger.store.url(ledger.path),
                )
            if landed:
                journal.keep_configuration(dataset, {unit.name: bronze.path(unit) for unit in schema_files})
            for table, _, ledger in landed:
                assert ledger.commit
                observer.stage("records", table.load.name)
                journal.complete(table.load.name, ledger.commit)
        unmark(bronze.home)


def _prepare(planned: PlannedLoad, table: JudgedTable, stack: ExitStack) -> tuple[PendingCommit, Ledger]:
    """Writes all that the table's commit refers to."""
    load, changes, home = table.load, table.changes, planned.delivery.bronze.home
    pending = PendingCommit(planned.delivery.workspace.catalog, load.identifier, load.live, load.definition)
    stack.callback(pending.discard)
    added = pending.adopt([*changes.rewritten, *changes.incoming])

    staged_rejects = {url for entry in changes.entries for url in entry.rejects}
    rejects = {url: home.path("rejects", load.name, url.rpartition("/")[2]) for url in staged_rejects}
    home.store.place([(url, home.store.url(path)) for url, path in rejects.items()])
    entries = [entry._replace(rejects=tuple(rejects[url] for url in entry.rejects)) for entry in changes.entries]

    record = _record(table, planned.load_id, pending)
    ledger = load.ledger.extended(home.path("ledger", load.name), record, [*changes.reduced, *entries])
    assert ledger.path and ledger.commit  # read back now, while a failure still commits nothing
    edited = False if _all_read_anew(table) else None
    pending.prepare(added, changes.removed, ledger.path, planned.load_id, edited=edited)
    return pending, ledger


@contextmanager
def _announced(
    judged: JudgedLoad, tables: Sequence[JudgedTable], commits: Sequence[PendingCommit]
) -> Iterator[Dataset]:
    """Saves the contract and marks the load as committing. Both are taken back if no table follows them."""
    planned, home = judged.planned, judged.planned.delivery.bronze.home
    mark(home, planned.load_id, [table.load.name for table in tables])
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
    load = table.load
    reread = {entry.number for entry in (*table.staged.carried, *(e for step in load.steps for e in step.retires))}
    return load.replaces_everything or all(entry.number in reread for entry in load.ledger.held)


def _record(table: JudgedTable, load_id: str, pending: PendingCommit) -> Commit:
    load, contract, before = table.load, table.contract, table.load.ledger.commit
    stale = before is not None and load.needs_reload and not _all_read_anew(table)
    filled = {name for name in contract.columns if table.nulls[name] < table.changes.counts.rows_written}
    return Commit(
        load_id=load_id,
        at=commit_time(before),
        snapshot_id=pending.snapshot_id,
        schema_id=pending.schema_id,
        counts=table.changes.counts,
        rows_total=table.rows_total,
        files=len(table.staged.file_counts),
        reloaded=any(step.action == "reload" for step in load.steps),
        contract=contract.model_dump(mode="json", exclude_defaults=True),
        read_with=before.read_with if before and stale else reading_of(contract),
        filled=tuple(sorted(filled.union(before.filled if before else ()))),
    )
