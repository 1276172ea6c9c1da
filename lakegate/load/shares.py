"""Judges each share of a load on its own, such as a file or a date, with one query a gate for all the shares."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import pyarrow as pa

from lakegate.commit.changes import Repeat, totals
from lakegate.commit.entries import Counts, Entry
from lakegate.commit.steps import Step
from lakegate.conform.drift import Drift
from lakegate.contracts.gate_specs import OF_SILENCE, NullRate
from lakegate.contracts.names import SOURCE_FILE, quoted
from lakegate.faults import Fault
from lakegate.gates.register import gates_of
from lakegate.gates.results import GateResult, counted
from lakegate.gates.rows import EXAMPLES, Evidence, Offenders, Relations, RowQueries
from lakegate.limits import MAX_FAULTS
from lakegate.load.drift import own_drift
from lakegate.load.judged import JudgedTable
from lakegate.sources.units import Unit

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
OF_ONE_DELIVERY = ("row_count", "row_count_change", "null_rate")
"""These bound the size or make-up of one delivery, so they say nothing useful of many taken together."""


class Shares(Generic[Key]):
    """A table's new files, grouped by `key`."""

    def __init__(self, table: JudgedTable, key: Callable[[Unit], Key], most_faults: int = EXAMPLES) -> None:
        assert table.evidence
        self._table, self._whole, self._key = table, replace(table.evidence, most_faults=most_faults), key
        new = (step for step in self._whole.steps if step.action != "seen")
        self.steps: Mapping[Key, list[Step]] = _grouped(new, lambda step: key(step.by or step.unit))
        self._entries = _grouped(self._whole.entries, lambda entry: key(entry.unit))
        self._keys = {entry.label: one for one, entries in self._entries.items() for entry in entries}
        self._queries = _SharedQueries(replace(self._whole.rows, with_lineage=False), self._keys)
        self._gates, self._evidence = (
            gates_of(table.contract, self._whole.policies, mirrors=True),
            dict[Key, Evidence](),
        )

    def verdict(self, whole: GateResult, key: Key) -> GateResult:
        """What a gate says of one share, given what it said of the `whole` load."""
        if (whole.passed and not any(whole.figures.values())) or self._table.check_of(whole) in OF_SILENCE:
            return whole
        judge = self._gates[whole.name]
        if whole.name == "duplicates" and not self._table.parent:
            judge = partial(self._duplicates, whole)
        elif whole.severity == "reject":
            judge = partial(self._rejections, whole)
        if key not in self._evidence:
            self._evidence[key] = self._share(key)
        own = judge(self._evidence[key])
        # How many rows were replaced is known only for the whole load.
        return replace(own, figures={name: figure for name, figure in own.figures.items() if name != "replaced"})

    def _share(self, key: Key) -> Evidence:
        whole, staged, entries = self._whole, self._table.staged, self._entries.get(key, [])
        names, counts = {step.unit.shown for step in self.steps[key]}, totals(entries)
        return replace(
            whole,
            steps=self.steps[key],
            entries=entries,
            counts=counts,
            rows_staged=_left_to_stage(counts) + whole.rows_staged - _left_to_stage(whole.counts),
            delivered=[
                e.rows_read - e.rows_rejected + staged.held_off(e.number) for e in entries if e.number in staged.arrived
            ],
            rows_returned=0,
            comparisons=[one for one in whole.comparisons if not names.isdisjoint(one.files)],
            nulls={name: found[key].rows for name, found in self._nulls.items() if key in found},
            rows=_ShareQueries(**vars(whole.rows), shared=self._queries, key=key, is_whole=len(self.steps) == 1),
            drift=own_drift(staged, whole.drift, entries) if whole.drift or whole.drift.exposed else Drift(),
        )

    @cached_property
    def _nulls(self) -> dict[str, Mapping[Hashable, Offenders]]:
        contract, rows = self._table.contract, self._whole.rows.incoming
        judged = {name for name, column in contract.columns.items() if column.required}
        judged |= {gate.column for gate in contract.gates if isinstance(gate, NullRate)}
        return {
            name: self._queries.answer(
                f"FROM incoming WHERE {quoted(name)} IS NULL", {"incoming": (rows, [name, SOURCE_FILE])}, (), 0
            )
            for name in judged
            if self._whole.nulls.get(name)
        }

    @cached_property
    def _repeats(self) -> Mapping[int, list[Repeat]]:
        return _grouped(self._whole.duplicates.repeats, lambda repeat: repeat.entry)

    @cached_property
    def _files(self) -> dict[int, Entry]:
        return {entry.number: entry for entry in (*self._whole.ledger.entries, *self._whole.entries)}

    def _duplicates(self, whole: GateResult, share: Evidence) -> GateResult:
        """Of two rows with one key, the later is the duplicate. No other file is named, since a sender may read it."""
        repeats = [self._repeats.get(entry.number, []) for entry in share.entries]
        count = share.counts.rows_duplicate if whole.passed else sum(own[0].in_its_file for own in repeats if own)
        if not count:
            return GateResult(whole.name, True, "None of these rows is left out for its key.", {"duplicate": 0})
        files = [e.unit.shown for e, own in zip(share.entries, repeats, strict=True) if own or e.rows_duplicate]
        faults = [self._repeated(repeat) for own in repeats for repeat in own]
        shown = (faults or [fault for fault in whole.faults if fault.file in files])[:EXAMPLES]
        taken = f"{counted(count, 'row')} whose key ({', '.join(share.contract.key)}) is taken"
        return replace(
            whole,
            summary=f"{share.identifier} has {taken}, in {', '.join(files)}.",
            figures={"duplicate": count},
            details=list(map(str, shown)),
            examples=[{"file": fault.file, "line": fault.line, "reason": fault.rule} for fault in shown],
            faults=faults,
            files=files,
        )

    def _repeated(self, repeat: Repeat) -> Fault:
        is_own, first = repeat.first_entry == repeat.entry, self._files.get(repeat.first_entry)
        other, names = f"line {repeat.first_line}" if is_own else "an earlier file", list(repeat.key)
        names = [name for name in names if name not in self._table.contract.captures] or names  # those that it has
        values = ", ".join(f"{name}={value}" for name, value in repeat.key.items())
        column, cell = (names[0], str(repeat.key[names[0]])) if len(names) == 1 else (None, None)
        wanted = f"its own {' and '.join(names)}; {other} has the same"
        rival = first.unit.shown if first and not is_own else ""
        file = self._files[repeat.entry].unit.shown
        return Fault(file, f"{other} has {values} too", repeat.line, column, cell, wanted=wanted, rival=rival)

    @cached_property
    def _rejected(self) -> Counter[tuple[str, str]]:
        """By gate and file."""
        rounds = ((gate.name, gate.rejects[1]) for gate in self._table.earlier_gates if gate.rejects)
        return Counter((name, label) for name, lineage in rounds for label in lineage[SOURCE_FILE].to_pylist())

    def _rejections(self, whole: GateResult, share: Evidence) -> GateResult:
        labels = {entry.label for entry in share.entries}
        count = sum(self._rejected[whole.name, label] for label in labels)
        examples = [row for row in whole.examples if row.get(SOURCE_FILE) in labels]
        summary = f"It rejects {counted(count, 'row')} of these files."
        return GateResult(
            whole.name, not count, summary, {"offending_rows": count}, examples=examples, severity="reject"
        )


def with_deliveries_apart(table: JudgedTable, key: Callable[[Unit], Hashable]) -> JudgedTable:
    """The gates on the size of a delivery judge each one, and not their sum."""
    if not (table.load.mode.rereads_seen or any(gate.check in OF_ONE_DELIVERY for gate in table.contract.gates)):
        return table
    shares = Shares(table, key)

    def overruled(whole: GateResult) -> GateResult:
        if table.check_of(whole) not in OF_ONE_DELIVERY or len(shares.steps) < 2:
            return whole
        results = [shares.verdict(whole, one) for one in shares.steps]
        return next((result for result in results if not result.passed), whole if whole.passed else results[-1])

    return replace(table, gates=list(map(overruled, table.gates)))


def with_dates(table: JudgedTable) -> JudgedTable:
    """Adds each date's verdicts, for Dagster to show. None of them overrules the whole."""
    if not table.contract.dated_by_path:
        return table
    shares = Shares(table, lambda unit: unit.date)
    by_date = {day: list[GateResult]() for day in shares.steps}
    for whole in table.gates:
        is_of_senders = table.check_of(whole) in OF_ONE_DELIVERY and table.contract.has_senders
        results = [whole if len(by_date) < 2 or is_of_senders else shares.verdict(whole, day) for day in by_date]
        if whole.passed:
            results = [result if result.passed else replace(result, severity="warn") for result in results]
        elif all(result.passed for result in results):  # only the dates together break it
            results = [whole] * len(by_date)
        for own, result in zip(by_date.values(), results, strict=True):
            own.append(result)
    return replace(table, gates_by_date=by_date)


def _left_to_stage(counts: Counts) -> int:
    return counts.rows_read - counts.rows_rejected - counts.rows_duplicate


def _grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


@dataclass(frozen=True)
class _SharedQueries:
    whole: RowQueries
    keys: Mapping[str, Hashable]
    """The share of each `_source_file`."""
    _answers: dict[str, Mapping[Hashable, Offenders]] = field(default_factory=dict)

    def answer(
        self, query: str, relations: Relations, parameters: Sequence[Any], most: int
    ) -> Mapping[Hashable, Offenders]:
        if (question := repr((query, parameters, most))) not in self._answers:
            with self.whole.connected(query, relations) as sql:
                if SOURCE_FILE in (rows := sql.sql(query, params=parameters)).columns:
                    self._answers[question] = self._by_lineage(rows.to_arrow_reader(65_536), most)
                else:
                    self._answers[question] = self._one_by_one(sql, query) if "incoming" in relations else {}
        return self._answers[question]

    def _by_lineage(self, batches: Iterable[pa.RecordBatch], most: int) -> dict[Hashable, Offenders]:
        counts, examples, room = Counter[Hashable](), defaultdict[Hashable, list[dict[str, Any]]](list), MAX_FAULTS
        for batch in batches:
            labels = batch[SOURCE_FILE].cast(pa.string())
            order, start = pa.table({"label": labels, "row": pa.arange(0, len(batch))}).sort_by("label"), 0
            for found in order["label"].value_counts().to_pylist():
                if (label := found["values"]) in self.keys:
                    own = examples[key := self.keys[label]]
                    wanted = min(found["counts"], (most if room > 0 else min(most, EXAMPLES)) - len(own))
                    if wanted > 0:
                        own += batch.take(order["row"][start : start + wanted].combine_chunks()).to_pylist()
                        room -= wanted
                    counts[key] += found["counts"]
                start += found["counts"]
        return {key: Offenders(count, examples[key]) for key, count in counts.items()}

    def _one_by_one(self, sql: Any, query: str) -> dict[Hashable, Offenders]:
        """For a query whose rows do not say where they are from."""
        share = f"{SOURCE_FILE} IN (SELECT unnest(getvariable('labels')))"
        sql.execute(f"CREATE OR REPLACE VIEW incoming AS FROM temp.main._incoming WHERE {share}")
        found = {}
        for key, labels in _grouped(self.keys, self.keys.__getitem__).items():
            sql.execute("SET VARIABLE labels = ?", [labels])
            rows = sql.sql(query).to_arrow_table()
            found[key] = Offenders(len(rows), rows[:EXAMPLES].to_pylist())
        return found


@dataclass(frozen=True, kw_only=True)
class _ShareQueries(RowQueries):
    shared: _SharedQueries
    key: Hashable
    is_whole: bool

    def count(self) -> int:
        return self.offenders("FROM incoming", {"incoming": (self.incoming, [SOURCE_FILE])}, most=0).rows

    def offenders(
        self, query: str, relations: Relations, parameters: Sequence[Any] = (), most: int = EXAMPLES
    ) -> Offenders:
        return self.shared.answer(query, relations, parameters, most).get(self.key, Offenders(0, []))

    def first(self, columns: Sequence[str], most: int) -> pa.Table:
        """Those of other shares must not be quoted."""
        return super().first(columns, most) if self.is_whole else self.incoming.schema.empty_table().select(columns)
