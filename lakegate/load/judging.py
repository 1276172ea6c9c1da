"""The fourth stage: works out each table's changes, and puts them before its gates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from lakegate.commit.changes import Changes, totals
from lakegate.commit.entries import Counts
from lakegate.commit.live import LiveFiles
from lakegate.commit.other_writers import edited_elsewhere
from lakegate.commit.write import Write
from lakegate.conform.drift import Drift
from lakegate.contracts.model import Contract, TableContract
from lakegate.errors import LakegateError
from lakegate.gates.register import run_gates
from lakegate.gates.results import Evidence, GateResult, counted
from lakegate.gates.rows import RowQueries, Rows
from lakegate.lake.partitions import spell_partition
from lakegate.lake.parts import DataPart, field_id
from lakegate.load.by_date import ByDate, Verdicts, judge_dates
from lakegate.load.describing import file_report
from lakegate.load.evolution import find_drift, settled_contract
from lakegate.load.planning import PlannedLoad
from lakegate.load.report import TableReport
from lakegate.load.screening import screened, with_rejections
from lakegate.load.staging import StagedTable, reread
from lakegate.load.table_load import TableLoad
from lakegate.load.warnings import find_warnings
from lakegate.load.workers import Workers


@dataclass(frozen=True)
class JudgedTable:
    staged: StagedTable
    drift: Drift
    changes: Changes
    gates: Sequence[GateResult] = ()
    gates_by_date: ByDate = field(default_factory=dict)

    @property
    def load(self) -> TableLoad:
        return self.staged.load

    @property
    def blocked(self) -> bool:
        return any(gate.blocks for gate in self.gates)

    @property
    def judged(self) -> Sequence[DataPart]:
        return self.changes.incoming if self.changes.judged is None else self.changes.judged

    @property
    def rows_judged(self) -> int:
        return sum(part.rows for part in self.judged)

    @cached_property
    def nulls(self) -> dict[str, int]:
        counts: Counter[int] = Counter()
        for part in self.judged:
            counts.update(part.nulls)
        return {column.name: counts[field_id(column)] for column in self.load.definition.layout.schema}

    @cached_property
    def contract(self) -> TableContract:
        return settled_contract(self.staged, self.nulls, self.drift)

    @property
    def result(self) -> Rows:
        changes, live = self.changes, self.load.live
        return Rows(
            self.load.definition.layout.schema,
            lambda: [*(p for p in live.parts if p.url not in changes.removed), *changes.rewritten, *changes.incoming],
        )

    @property
    def rows_total(self) -> int:
        return self.load.live.rows + self.changes.counts.rows_written - self.changes.counts.rows_replaced

    def reports(self, status: str) -> list[TableReport]:
        """The table's, and that of its history."""
        history, own = self.load.history, self.report(status)
        if history is None:
            return [own]
        counts = self.changes.history.counts if self.changes.history and status in ("loaded", "dry-run") else Counts()
        table, total = history.live.table, history.live.rows + counts.rows_written - counts.rows_replaced
        location, snapshot = (table.metadata_location, table.metadata.current_snapshot_id) if table else (None, None)
        status = "withheld" if status == "refused" else status
        named = TableReport(history.name, history.identifier, status, location, snapshot, rows_total=total)
        return [own, replace(named, **vars(counts))]

    def dates_failing(self, gate: str) -> list[str]:
        by_date = self.gates_by_date.items()
        return [str(day) for day, results in by_date if any(r.name == gate and not r.passed for r in results)]

    def report(self, status: str) -> TableReport:
        load, changes, layout, table = self.load, self.changes, self.load.definition.layout, self.load.live.table
        takes_effect = status in ("loaded", "dry-run")
        counts = changes.counts if takes_effect else replace(changes.counts, rows_written=0, rows_replaced=0)
        read = {entry.unit: entry for entry in changes.entries}
        files = []
        for step in load.steps:
            file = file_report(step)
            if step.reads and (entry := read[step.unit]):
                numbers = {name: getattr(entry, name) for name in ("rows_read", "rows_rejected", "rows_duplicate")}
                file = replace(file, rows_written=entry.rows_written * takes_effect, **numbers)
            files.append(file)
        warnings = find_warnings(self.staged, self.nulls, self.rows_judged)
        if changes.restored:
            warnings.append(f"{counted(changes.restored, 'row')} of earlier files came back from bronze.")
        partitions = {spell_partition(part.partition, layout.partition, layout.schema) for part in changes.incoming}
        return TableReport(
            load.name,
            load.identifier,
            status,
            table.metadata_location if table else None,
            table.metadata.current_snapshot_id if table else None,
            **vars(counts),
            data_quality_alert=counts.rows_rejected,
            rows_total=self.rows_total if takes_effect else load.live.rows,
            partitions=sorted(partitions - {""}),
            warnings=[*warnings, *(gate.message for gate in self.gates if not gate.passed and not gate.blocks)],
            gates=self.gates,
            gates_by_date=self.gates_by_date,
            files=files,
            read_as_null=self.staged.read_as_null,
            ledger=load.ledger.path and load.ledger.store.url(load.ledger.path),
        )


@dataclass(frozen=True)
class JudgedLoad:
    planned: PlannedLoad
    tables: Sequence[JudgedTable]

    @property
    def refusals(self) -> list[str]:
        return [gate.message for table in self.tables for gate in table.gates if gate.blocks]

    @property
    def contract(self) -> Contract:
        """The dataset's contract once the load is accepted."""
        before = self.planned.dataset.contract
        tables = before.tables | {table.load.name: table.contract for table in self.tables if table.load.has_work}
        dated = any(table.dated_by_path for table in tables.values())
        order = self.planned.intake.date_order if dated else before.path_date_order
        return before.model_copy(update={"tables": tables, "path_date_order": order})


def judge(planned: PlannedLoad, staged: Sequence[StagedTable], workers: Workers) -> JudgedLoad:
    """Changes are worked out for all tables first, since one table's gate may look at another's rows."""
    catalog, bronze = planned.delivery.workspace.catalog, planned.delivery.bronze
    planned.delivery.observer.stage("gates")
    for table in staged if not planned.delivery.request.discard_edits else ():
        _require_unedited(table.load)

    def changed(table: StagedTable) -> JudgedTable:
        unjudged = Changes(table.entries, totals(table.entries), table.parts)
        changes = unjudged if table.load.refuses_retyping else table.load.mode.changes(_write(planned, table, workers))
        return JudgedTable(table, find_drift(table, bronze), changes)

    def other(identifier: str) -> Rows | None:
        if identifier in pending and not pending[identifier].load.refuses_retyping:
            return pending[identifier].result
        live = LiveFiles(catalog.table(identifier))
        return Rows(live.schema, lambda: live.parts) if live.table else None

    def evidence(table: JudgedTable) -> Evidence:
        incoming = Rows(table.result.schema, lambda: table.judged)
        return _evidence(table, RowQueries(catalog.store, bronze.folder, incoming, table.result, other))

    def gated(table: JudgedTable) -> JudgedTable:
        return replace(table, gates=run_gates(evidence(table), comparable=not table.load.refuses_retyping))

    def concluded(table: JudgedTable, earlier: Sequence[GateResult]) -> JudgedTable:
        gates, request = with_rejections(table.gates, earlier), planned.delivery.request
        if not (request.by_date and table.contract.dated_by_path):
            return replace(table, gates=gates)
        whole = Verdicts(gates, earlier)
        gates, by_date = judge_dates(table.staged, table.changes.incoming, evidence(table), whole, request.session)
        return replace(table, gates=gates, gates_by_date=by_date)

    pending = {table.load.identifier: changed(table) for table in staged}
    earlier: dict[str, list[GateResult]] = {identifier: [] for identifier in pending}
    while True:  # once more whenever rows were rejected, since they must not replace others or be referred to
        tables, settled = list(map(gated, pending.values())), True
        for one in tables:
            if thinner := screened(one.staged, _write(planned, one.staged, workers), one.gates):
                earlier[one.load.identifier] += one.gates
                pending[one.load.identifier], settled = changed(thinner), False
        if settled:
            return JudgedLoad(
                planned,
                [concluded(one, earlier[one.load.identifier]) for one in tables],
            )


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

    def describe(number: int) -> str:
        entries = (entry for group in (changes.entries, load.ledger.entries) for entry in group)
        return next((entry.unit.shown for entry in entries if entry.number == number), "the table")

    return Evidence(
        dataset=load.dataset,
        name=load.name,
        contract=table.contract,
        policies=load.policies,
        mode=load.mode,
        steps=load.steps,
        entries=[entry for entry in changes.entries if entry.number in file_counts],
        bad_rows={number: counts.examples for number, counts in file_counts.items()},
        counts=changes.counts,
        rows_staged=sum(part.rows for part in changes.incoming),
        rows_judged=table.rows_judged,
        nulls=table.nulls,
        rejected_by_gates=table.staged.rejected_by_gates,
        comparisons=changes.comparisons,
        drift=table.drift,
        duplicates=changes.duplicates,
        ledger=load.ledger,
        rows=rows,
        describe=describe,
    )
