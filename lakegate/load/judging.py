"""The fourth stage: works out each table's changes, and puts them before its gates."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from lakegate.commit.changes import Changes, totals
from lakegate.commit.live import LiveFiles
from lakegate.commit.other_writers import edited_elsewhere
from lakegate.commit.write import Write
from lakegate.cores import Workers
from lakegate.errors import LakegateError
from lakegate.gates.register import run_gates
from lakegate.gates.results import GateResult
from lakegate.gates.rows import Evidence, RowQueries, Rows
from lakegate.load.by_date import Verdicts, judge_dates
from lakegate.load.evolution import find_drift
from lakegate.load.judged import JudgedLoad, JudgedTable
from lakegate.load.planning import PlannedLoad
from lakegate.load.screening import screened, with_rejections
from lakegate.load.staging import StagedTable, reread
from lakegate.load.table_load import TableLoad


def judge(planned: PlannedLoad, staged: Sequence[StagedTable], workers: Workers) -> JudgedLoad:
    planned.delivery.observer.stage("gates")
    for table in staged if not planned.delivery.request.discard_edits else ():
        _require_unedited(table.load)
    return JudgedLoad(planned, _Judge(planned, staged, workers).verdicts())


class _Judge:
    """Changes are worked out for all tables first, since one table's gate may look at another's rows."""

    def __init__(self, planned: PlannedLoad, staged: Sequence[StagedTable], workers: Workers) -> None:
        self._planned, self._workers, self._delivery = planned, workers, planned.delivery
        self._pending = {table.load.identifier: self._changed(table) for table in staged}

    def verdicts(self) -> list[JudgedTable]:
        earlier: dict[str, list[GateResult]] = {identifier: [] for identifier in self._pending}
        while True:  # once more whenever rows were rejected, since they must not replace others or be referred to
            tables, settled = list(map(self._gated, self._pending.values())), True
            for table in tables:
                if thinner := screened(table.staged, _write(self._planned, table.staged, self._workers), table.gates):
                    earlier[table.load.identifier] += table.gates
                    self._pending[table.load.identifier], settled = self._changed(thinner), False
            if settled:
                return [self._concluded(table, earlier[table.load.identifier]) for table in tables]

    def _changed(self, table: StagedTable) -> JudgedTable:
        drift = find_drift(table, self._delivery.bronze)
        if table.load.refuses_retyping:
            return JudgedTable(table, drift, Changes(table.entries, totals(table.entries), table.parts))
        return JudgedTable(table, drift, table.load.mode.changes(_write(self._planned, table, self._workers)))

    def _gated(self, table: JudgedTable) -> JudgedTable:
        return replace(table, gates=run_gates(self._evidence(table), comparable=not table.load.refuses_retyping))

    def _concluded(self, table: JudgedTable, earlier: Sequence[GateResult]) -> JudgedTable:
        gates, request = with_rejections(table.gates, earlier), self._delivery.request
        if not (request.by_date and table.contract.dated_by_path):
            return replace(table, gates=gates)
        whole, evidence = Verdicts(gates, earlier), self._evidence(table)
        gates, by_date = judge_dates(table.staged, table.changes.incoming, evidence, whole, request.session)
        return replace(table, gates=gates, gates_by_date=by_date)

    def _evidence(self, table: JudgedTable) -> Evidence:
        store, folder = self._delivery.workspace.store, self._delivery.bronze.folder
        incoming = Rows(table.result.schema, lambda: table.judged)
        return _evidence(table, RowQueries(store, folder, incoming, table.result, self._other))

    def _other(self, identifier: str) -> Rows | None:
        if (pending := self._pending.get(identifier)) and not pending.load.refuses_retyping:
            return pending.result
        live = LiveFiles(self._delivery.workspace.catalog.table(identifier))
        return Rows(live.schema, lambda: live.parts) if live.table else None


def _require_unedited(load: TableLoad) -> None:
    replays = load.contract.latest_by or load.contract.deleted_when
    rereads = load.rebuilt or (replays and (load.rules_changed or any(step.retires for step in load.steps)))
    rereads = rereads or any(step.action == "reload" for step in load.steps)
    rereads = rereads or bool(load.history and not load.history.followed)
    if rereads and not load.refuses_retyping and load.live.table and edited_elsewhere(load.live.table):
        raise LakegateError(
            f"Another program has updated or deleted rows of {load.identifier}. This load must read "
            f"{'the table' if load.rebuilt else 'files'} from bronze again, which would take that back, so nothing was "
            "loaded. To give up those changes, pass --reload --discard-edits."
        )


def _write(planned: PlannedLoad, table: StagedTable, workers: Workers) -> Write:
    load = table.load
    return Write(
        dataset=load.dataset,
        identifier=load.identifier,
        contract=load.contract,
        policies=load.policies,
        definition=load.definition,
        live=load.live,
        ledger=load.ledger,
        steps=load.steps,
        entries=table.entries,
        parts=table.parts,
        rebuilt=load.rebuilt,
        carried=table.carried,
        carried_parts=table.carried_parts,
        folder=workers.folder,
        spill=planned.delivery.bronze.folder,
        reread=partial(reread, planned, workers, load),
        rules_changed=load.rules_changed,
        history=load.history,
        confirmed=planned.delivery.request.policies.on_changed_file == "replace",
    )


def _evidence(table: JudgedTable, rows: RowQueries) -> Evidence:
    load, changes, file_counts = table.load, table.changes, table.staged.file_counts
    return Evidence(
        dataset=load.dataset,
        name=load.name,
        contract=table.contract,
        policies=load.policies,
        steps=load.steps,
        entries=[entry for entry in changes.entries if entry.number in file_counts],
        bad_rows={number: counts.examples for number, counts in file_counts.items()},
        counts=changes.counts,
        rows_staged=sum(part.rows for part in changes.incoming),
        nulls=table.nulls,
        rejected_by_gates=table.staged.rejected_by_gates,
        comparisons=changes.comparisons,
        drift=table.drift,
        duplicates=changes.duplicates,
        ledger=load.ledger,
        rows=rows,
    )
