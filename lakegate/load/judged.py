"""A load whose tables have met their gates, and what it reports of each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from lakegate.commit.changes import Changes, and_more
from lakegate.commit.entries import Counts
from lakegate.commit.steps import from_database
from lakegate.commit.write import HistoryTable, ParentRows
from lakegate.conform.advice import null_warnings
from lakegate.conform.drift import Drift
from lakegate.contracts.model import Contract, TableContract
from lakegate.gates.results import GateResult, counted, listed
from lakegate.gates.rows import Evidence, Rows
from lakegate.lake.partitions import spell_partition
from lakegate.load.planning import PlannedCommit, file_report, table_notes
from lakegate.load.report import TableReport
from lakegate.load.staging import StagedTable
from lakegate.load.table_load import TableLoad
from lakegate.readers.passed_over import describe

_TAKING_EFFECT = ("loaded", "dry-run")


@dataclass(frozen=True)
class JudgedTable:
    staged: StagedTable
    drift: Drift
    changes: Changes
    parent: "JudgedTable | None"
    gates: Sequence[GateResult] = ()
    earlier_gates: Sequence[GateResult] = ()
    """Of the rounds after which rows were rejected."""
    gates_by_date: Mapping[date | None, Sequence[GateResult]] = field(default_factory=dict)
    evidence: Evidence | None = None
    """What its gates were shown."""

    def check_of(self, gate: GateResult) -> str:
        """Its kind, which its name need not show."""
        return next((one.check for one in self.load.contract.gates if one.title == gate.name), gate.name)

    @property
    def load(self) -> TableLoad:
        return self.staged.load

    @property
    def blocked(self) -> bool:
        return any(gate.blocks for gate in self.gates)

    @property
    def held_back(self) -> bool:
        """A database's table that has lost too many rows is refused alone. It may only be between two fillings."""
        if self.parent:
            return self.parent.held_back
        return from_database(self.load.steps) and any(g.blocks and self.check_of(g) == "deletions" for g in self.gates)

    @property
    def judged(self) -> Rows:
        parts = self.changes.incoming if self.changes.judged is None else self.changes.judged
        return Rows(self.load.definition.layout.schema, lambda: parts)

    @property
    def rows_judged(self) -> int:
        return sum(part.rows for part in self.judged.parts())

    @cached_property
    def nulls(self) -> dict[str, int]:
        return self.judged.nulls()

    @cached_property
    def contract(self) -> TableContract:
        """The table's contract once the load is accepted."""
        load = self.load
        new = [column.name for column in load.draft.columns() if column.name not in load.contract.columns]
        with_nulls = [name for name in new if load.reads_keyed_format and self.nulls.get(name)]
        sparse = {*self.drift.missing, *self.staged.not_everywhere(new), *with_nulls}
        if load.contract.has_senders:  # one sender's new column is not asked of the others
            sparse |= self.drift.added.keys()
        return load.contract.model_copy(
            update={"columns": load.columns(sparse, {n for n in self.nulls if self.nulls[n]})}
        )

    @property
    def result(self) -> Rows:
        changes, live = self.changes, self.load.live
        return Rows(
            self.load.definition.layout.schema, lambda: [*changes.removal.left_of(live.parts), *changes.incoming]
        )

    def for_its_lists(self) -> ParentRows:
        staged, changes = self.staged, self.changes
        after = {entry.number: entry for entry in (*staged.known, *changes.reduced, *changes.entries)}
        returned = staged.rows_in(changes.returned, [entry for entry in after.values() if entry.counts])
        gaining = {number for rows in returned.scan() for number in rows["_entry"].unique().to_pylist()}
        return ParentRows(
            self.load.definition.layout,
            self.result.parts,
            self.load.positions,
            thinned={e.lineage for e in after.values() if e.rows_held != e.rows_read or not e.rows_held},
            losing={entry.lineage for entry in (*changes.reduced, *changes.entries)},
            gaining={after[number].lineage for number in gaining},
        )

    def dates_failing(self, gate: str) -> list[str]:
        by_date = self.gates_by_date.items()
        return [str(day) for day, results in by_date if any(r.name == gate and not r.passed for r in results)]

    @cached_property
    def _all_warnings(self) -> list[str]:
        return [*table_notes(self.load), *_warnings(self)]

    def reports(self, status: str) -> list[TableReport]:
        """The table's, and that of its history."""
        if self.load.history is None:
            return [self.report(status)]
        counts = self.changes.history.counts if self.changes.history and status in _TAKING_EFFECT else Counts()
        return [self.report(status), _report(self.load.history, "withheld" if status == "refused" else status, counts)]

    def report(self, status: str) -> TableReport:
        load, changes, layout = self.load, self.changes, self.load.definition.layout
        takes_effect = status in _TAKING_EFFECT
        counts = changes.counts if takes_effect else replace(changes.counts, rows_written=0, rows_replaced=0)
        read = {entry.unit: entry for entry in changes.entries}
        files = []
        for step in load.steps:
            numbers = {}
            if step.reads and (entry := read[step.unit]):
                names = ("rows_read", "rows_rejected", "rows_duplicate", "lines_skipped")
                numbers = {name: getattr(entry, name) for name in names}
                numbers["rows_written"] = entry.rows_written * takes_effect
            files.append(file_report(step, **numbers))
        partitions = {spell_partition(part.partition, layout.partition, layout.schema) for part in changes.incoming}
        return replace(
            _report(load, status, counts),
            partitions=sorted(partitions - {""}),
            warnings=list(self._all_warnings),
            gates=self.gates,
            gates_by_date=self.gates_by_date,
            files=files,
            rows_held_off=self.staged.rows_held_off,
            read_as_null=self.staged.read_as_null,
            values_changed=self.staged.values_changed,
            rows_unmatched=sum(counts.unmatched for counts in self.staged.file_counts.values()),
            ledger=load.ledger.path and load.ledger.store.url(load.ledger.path),
        )


@dataclass(frozen=True)
class JudgedLoad:
    planned: PlannedCommit
    tables: Sequence[JudgedTable]

    @property
    def refusals(self) -> list[str]:
        return [gate.message for table in self.tables for gate in table.gates if gate.blocks]

    @property
    def contract(self) -> Contract:
        """The dataset's contract once the load is accepted."""
        return self.planned.contract_with({one.load.name: one.contract for one in self.tables if one.load.has_work})


def _report(target: TableLoad | HistoryTable, status: str, counts: Counts) -> TableReport:
    table, total = target.live.table, target.live.rows + counts.rows_written - counts.rows_replaced
    location, snapshot = (table.metadata_location, table.metadata.current_snapshot_id) if table else (None, None)
    figures = {**vars(counts), "data_quality_alert": counts.rows_rejected, "rows_total": total}
    return TableReport(target.name, target.identifier, status, location, snapshot, **figures)


def _warnings(judged: JudgedTable) -> Iterator[str]:
    """What a person should know about a table's rows, though no gate refuses them."""
    load, table, file_counts, rows = judged.load, judged.staged, judged.staged.file_counts, judged.rows_judged
    read = [(entry.unit.shown, file_counts[entry.number]) for entry in table.entries if entry.number in file_counts]
    yield from _by_file((file, warning) for file, counts in read for warning in counts.warnings)
    passed_over = [(file, describe(counts.passed_over)) for file, counts in read if counts.passed_over]
    kept = f"They are kept in {load.dataset.namespace}._skipped."
    yield from _by_file((file, f"Not read as records: {what}. {kept}") for file, what in passed_over if what)
    yield from load.draft.warnings(load.dataset.shown_path)
    yield from null_warnings(table.read_as_null, load.contract.reader.nulls)
    names = [column.name for column in load.draft.columns() if not load.draft.derived(column.name)]
    is_first = not any(entry.counts for entry in load.before)
    names = [name for name in names if not (name in load.contract.columns and load.contract.columns[name].sparse)]
    if is_first and not load.reads_keyed_format and not judged.drift and (uneven := table.not_everywhere(names)):
        lacked = ", ".join(listed(uneven, 20))
        yield f"The files' columns differ, so the table has their union, with null where a file lacks one: {lacked}."
    empty = [file for file, counts in read if not (counts.read or counts.dropped or counts.unmatched)]
    if load.contract.parent and empty and len(empty) == len(read):
        yield f"No row of {and_more(empty)} has an item in {load.contract.parent.list}."
    elif empty and not load.contract.parent:
        yield f"No rows in {', '.join(listed(empty, 3))}."
    filled = load.ledger.commit.filled if load.ledger.commit else ()
    given = frozenset().union(*{counts.columns for _, counts in read})
    if blank := [name for name in filled if rows and judged.nulls.get(name) == rows and name in given - table.filled]:
        yield f"Null in every new row, unlike before: {', '.join(listed(blank))}."
    if rejected := sum(counts.rejected for _, counts in read):
        first = next(f"{file}, line {row.line}: {row.reason}" for file, counts in read for row in counts.examples)
        yield f"{counted(rejected, 'row')} rejected (first: {first}). `lakegate rejects` shows them once loaded."
    if held_off := table.rows_held_off:
        yield f"{counted(held_off, 'row')} held off, since `lakegate drop --where` took the same from this table."
    skipped = [f"{step.unit.shown} {step.skipped}, so it is skipped." for step in load.steps if step.skipped]
    yield from listed(skipped, 5)
    if returned := judged.changes.rows_returned:
        yield f"{counted(returned, 'row')} of earlier files came back from bronze."
    yield from (gate.message for gate in judged.gates if not gate.passed and not gate.blocks)


def _by_file(warnings: Iterable[tuple[str, str]]) -> list[str]:
    """Each warning once, after the first file that gave it."""
    files_of: dict[str, list[str]] = {}
    for file, text in warnings:
        files_of.setdefault(text, []).append(file)
    return listed([text if files[0] in text else f"{and_more(files)}: {text}" for text, files in files_of.items()])
