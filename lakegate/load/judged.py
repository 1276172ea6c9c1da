"""A load whose tables have met their gates, and what it reports of each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from lakegate.commit.changes import Changes
from lakegate.commit.entries import Counts
from lakegate.conform.drift import Drift
from lakegate.contracts.model import Contract, TableContract
from lakegate.gates.results import GateResult, counted
from lakegate.gates.rows import Rows
from lakegate.lake.partitions import spell_partition
from lakegate.lake.parts import DataPart, field_id
from lakegate.load.by_date import ByDate
from lakegate.load.describing import file_report
from lakegate.load.evolution import settled_contract
from lakegate.load.planning import PlannedLoad
from lakegate.load.report import TableReport
from lakegate.load.staging import StagedTable
from lakegate.load.table_load import TableLoad
from lakegate.load.warnings import find_warnings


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
        warnings += [
            f"{one.shown} has a rejected row whose key cannot be read, so the table keeps "
            f"{counted(one.spared, 'key')} that the export may have removed. Correct the row and deliver it again."
            for one in changes.comparisons
            if one.spared and one.unreadable_key
        ]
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
