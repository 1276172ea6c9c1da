"""Puts every staged table before its gates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lakegate.commit.live import LiveFiles
from lakegate.conform.task import FileCounts
from lakegate.contracts.model import TableContract
from lakegate.gates.drift import Drift
from lakegate.gates.register import run_gates
from lakegate.gates.results import Evidence, GateResult
from lakegate.gates.rows import RowQueries, Rows
from lakegate.lake.catalog import Catalog
from lakegate.lake.partitions import spell_partition
from lakegate.lake.parts import field_id
from lakegate.load.changes import Changes, counted_only, work_out_changes
from lakegate.load.evolution import find_drift, find_warnings, settled_contract
from lakegate.load.planning import file_report
from lakegate.load.report import TableReport
from lakegate.load.staging import StagedTable


@dataclass(frozen=True)
class JudgedTable:
    staged: StagedTable
    file_counts: dict[int, FileCounts]
    drift: Drift
    changes: Changes
    gates: Sequence[GateResult] = ()

    @property
    def blocked(self) -> bool:
        return any(gate.blocks for gate in self.gates)

    @cached_property
    def nulls(self) -> dict[str, int]:
        totals: Counter[int] = Counter()
        for part in self.changes.incoming:
            totals.update(part.nulls)
        return {column.name: totals[field_id(column)] for column in self.staged.definition.layout.schema}

    @cached_property
    def contract(self) -> TableContract:
        return settled_contract(self.staged, self.file_counts, self.nulls, self.drift)

    @property
    def result(self) -> Rows:
        changes, live = self.changes, self.staged.load.live
        return Rows(
            self.staged.definition.layout.schema,
            lambda: [*(p for p in live.parts if p.url not in changes.removed), *changes.rewritten, *changes.incoming],
        )

    def report(self, status: str) -> TableReport:
        load, changes, layout = self.staged.load, self.changes, self.staged.definition.layout
        takes_effect = status in ("loaded", "dry-run")
        counts = changes.counts if takes_effect else replace(changes.counts, rows_written=0, rows_replaced=0)
        read = {entry.unit: entry for entry in changes.entries if entry.number in self.file_counts}
        files = []
        for step in load.steps:
            file = file_report(step)
            if step.reads and (entry := read[step.unit]):
                numbers = {name: getattr(entry, name) for name in ("rows_read", "rows_rejected", "rows_duplicate")}
                file = replace(file, rows_written=entry.rows_written * takes_effect, **numbers)
            files.append(file)
        warnings = find_warnings(self.staged, self.file_counts, self.nulls, changes.counts.rows_written)
        warnings += [gate.message for gate in self.gates if not gate.passed and not gate.blocks]
        partitions = {spell_partition(part.partition, layout.partition, layout.schema) for part in changes.incoming}
        table = load.live.table
        return TableReport(
            load.name,
            load.identifier,
            status,
            table.metadata_location if table else None,
            table.metadata.current_snapshot_id if table else None,
            **vars(counts),
            data_quality_alert=counts.rows_rejected,
            rows_total=load.live.rows + counts.rows_written - counts.rows_replaced,
            partitions=sorted(partitions - {""}),
            warnings=[*load.notes, *warnings],
            gates=self.gates,
            files=files,
            ledger=load.ledger.path and load.ledger.store.url(load.ledger.path),
        )


def judge(tables: Sequence[StagedTable], catalog: Catalog, staging: str, spill: Path) -> list[JudgedTable]:
    """Changes are worked out for all tables first, since one table's gate may look at another's rows."""
    pending = {}
    for table in tables:
        file_counts = table.file_counts()
        drift = find_drift(table, file_counts)
        if _comparable(table, drift):
            changes = work_out_changes(table, file_counts, catalog.store, staging, spill)
        else:
            changes = counted_only(table, file_counts, Counter())
        pending[table.load.identifier] = JudgedTable(table, file_counts, drift, changes)

    def other(identifier: str) -> Rows | None:
        if identifier in pending and _comparable(pending[identifier].staged, pending[identifier].drift):
            return pending[identifier].result
        live = LiveFiles(catalog.table(identifier))
        return Rows(live.schema, lambda: live.parts) if live.table else None

    judged = []
    for table_ in pending.values():
        incoming = Rows(table_.result.schema, table_.changes.incoming.copy)
        evidence = _evidence(table_, RowQueries(catalog.store, spill, incoming, table_.result, other))
        judged.append(replace(table_, gates=run_gates(evidence, _comparable(table_.staged, table_.drift))))
    return judged


def _comparable(table: StagedTable, drift: Drift) -> bool:
    """A retype that is going to be refused is not worth rebuilding the table for."""
    return not (drift.retyped and table.rebuilt and table.load.policies.on_drift == "fail")


def _evidence(table: JudgedTable, rows: RowQueries) -> Evidence:
    load, changes = table.staged.load, table.changes

    def describe(number: int) -> str:
        entries = (entry for group in (changes.entries, load.ledger.entries) for entry in group)
        return next((entry.unit.shown for entry in entries if entry.number == number), "the table")

    return Evidence(
        dataset=load.dataset,
        name=load.name,
        contract=table.contract,
        policies=load.policies,
        steps=load.steps if load.policies.mode == "append" else [],
        entries=[entry for entry in changes.entries if entry.number in table.file_counts],
        bad_rows={number: counts.examples for number, counts in table.file_counts.items()},
        counts=changes.counts,
        rows_staged=sum(part.rows for part in changes.incoming),
        nulls=table.nulls,
        drift=table.drift,
        duplicates=changes.duplicates,
        ledger=load.ledger,
        rows=rows,
        describe=describe,
    )
