"""Judges each date of a load on its own, so that a refusal can name the dates at fault."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any

import pyarrow as pa

from lakegate.commit.changes import totals
from lakegate.conform.drift import Drift
from lakegate.contracts.names import SOURCE_DATE, SOURCE_FILE
from lakegate.gates.register import OF_SILENCE, gates_of
from lakegate.gates.results import GateResult, counted
from lakegate.gates.rows import Evidence, Offenders, Relations, RowQueries, Rows
from lakegate.load.judged import JudgedTable
from lakegate.load.staging import StagedTable

# These bound the size or make-up of one delivery, so they say nothing useful of many dates taken together.
_OF_ONE_DELIVERY = ("row_count", "row_count_change", "null_rate")
_EPOCH = date(1970, 1, 1)


def judge_dates(table: JudgedTable, evidence: Evidence, as_one: bool) -> JudgedTable:
    """Adds each date's verdicts. If the dates are one delivery (`as_one`), no date overrules the whole."""
    shares = dict(_shares(table, evidence)) if table.contract.dated_by_path else {}
    if len(shares) < 2:
        return replace(table, gates_by_date=dict.fromkeys(shares, table.gates))
    gates = gates_of(evidence.contract, evidence.policies)
    checks = {"row_count": "row_count"} | {gate.title: gate.check for gate in evidence.contract.gates}
    verdicts, by_date = [], defaultdict(list)
    for verdict in table.gates:
        judge = gates[verdict.name]
        if verdict.name == "duplicates":
            judge = partial(_duplicates, verdict)
        elif verdict.severity == "reject":
            judge = partial(_rejections, verdict, _rejected_by_file(verdict.name, table.earlier_gates))
        clean = (verdict.passed and not any(verdict.figures.values())) or checks.get(verdict.name) in OF_SILENCE
        results = [verdict if clean else _own_figures(judge(share)) for share in shares.values()]
        failed = next((result for result in results if not result.passed), None)
        if as_one and verdict.passed:
            results = [result if result.passed else replace(result, severity="warn") for result in results]
        elif not as_one and checks.get(verdict.name) in _OF_ONE_DELIVERY:
            verdict = failed or (verdict if verdict.passed else results[-1])
        elif not verdict.passed and not failed:  # only the dates together break it
            results = [verdict] * len(shares)
        verdicts.append(verdict)
        for day, result in zip(shares, results, strict=True):
            by_date[day].append(result)
    return replace(table, gates=verdicts, gates_by_date=dict(by_date))


def _shares(table: JudgedTable, evidence: Evidence) -> Iterator[tuple[date | None, Evidence]]:
    place, schema = evidence.contract.partition_by.index(SOURCE_DATE), evidence.rows.incoming.schema
    steps = _grouped((step for step in evidence.steps if step.action != "seen"), lambda step: step.unit.date)
    entries = _grouped(evidence.entries, lambda entry: entry.unit.date)
    parts = _grouped(evidence.rows.incoming.parts(), lambda part: _as_date(part.partition[place]))
    staying = _grouped(table.changes.incoming, lambda part: _as_date(part.partition[place]))
    returning = _grouped(table.changes.returned, lambda part: _as_date(part.partition[place]))
    queries = _DateQueries(**vars(evidence.rows), whole=replace(evidence.rows, with_lineage=True))
    for day in steps:
        incoming, labels = Rows(schema, parts[day].copy), [entry.label for entry in entries[day]]
        names = {step.unit.shown for step in steps[day]}
        share = replace(
            evidence,
            steps=steps[day],
            entries=entries[day],
            counts=totals(entries[day], restored=(returned := sum(part.rows for part in returning[day]))),
            rows_staged=sum(part.rows for part in staying[day]),
            delivered=[e.rows_read - e.rows_rejected for e in entries[day] if e.number in table.staged.arrived],
            rows_returned=returned,
            comparisons=[one for one in evidence.comparisons if not names.isdisjoint(one.files)],
            nulls=incoming.nulls(),
            rows=replace(queries, incoming=incoming, labels=labels),
        )
        yield day, replace(share, drift=_drift(table.staged, share))


def _grouped(items: Any, key: Callable[[Any], date | None]) -> defaultdict[date | None, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _as_date(value: date | int | None) -> date | None:
    return date.fromordinal(_EPOCH.toordinal() + value) if isinstance(value, int) else value


def _own_figures(result: GateResult) -> GateResult:
    """How many rows were replaced is known only for the whole load."""
    return replace(result, figures={name: figure for name, figure in result.figures.items() if name != "replaced"})


def _drift(staged: StagedTable, share: Evidence) -> Drift:
    drift = share.drift
    entries = [entry for entry in share.entries if entry.unit.shown in drift.files]
    files, given = tuple(e.unit.shown for e in entries), [staged.file_counts[e.number].columns for e in entries]
    unfit = {mismatch.name for mismatch in staged.mismatches if mismatch.file in files}
    own = Drift(
        {name: kind for name, kind in drift.added.items() if any(name in columns for columns in given)},
        {name: kind for name, kind in drift.missing.items() if any(name not in columns for columns in given)},
        {name: change for name, change in drift.retyped.items() if name in unfit},
        files,
        drift.headers,
    )
    return own or replace(own, retyped=drift.retyped if files else {})


def _duplicates(verdict: GateResult, share: Evidence) -> GateResult:
    """Of two rows with one key, the later is the duplicate."""
    count = share.counts.rows_duplicate
    files = [entry.unit.shown for entry in share.entries if entry.rows_duplicate]
    faults = [fault for fault in verdict.faults if fault.file in files]
    summary = f"{share.identifier} has {counted(count, 'row')} whose key ({', '.join(share.contract.key)}) is taken"
    return replace(
        verdict if count else GateResult(verdict.name, True, ""),
        summary=f"{summary}, in {', '.join(files)}." if count else "No row of this date is left out for its key.",
        figures={"duplicate": count},
        details=list(map(str, faults)),
        examples=[{"file": fault.file, "line": fault.line, "reason": fault.rule} for fault in faults],
        faults=faults,
        files=files,
    )


def _rejected_by_file(gate: str, earlier: Sequence[GateResult]) -> Counter[str]:
    return sum((_by_file(one.rejects[1]) for one in earlier if one.name == gate and one.rejects), Counter())


def _rejections(verdict: GateResult, rejected: Counter[str], share: Evidence) -> GateResult:
    labels = {entry.label for entry in share.entries}
    count = sum(rejected[label] for label in labels)
    examples = [row for row in verdict.examples if row.get(SOURCE_FILE) in labels]
    summary = f"It rejects {counted(count, 'row')} of this date."
    return GateResult(verdict.name, not count, summary, {"offending_rows": count}, examples=examples, severity="reject")


def _by_file(lineage: pa.Table) -> Counter[str]:
    return Counter({row["values"]: row["counts"] for row in lineage[SOURCE_FILE].value_counts().to_pylist()})


@dataclass(frozen=True, kw_only=True)
class _DateQueries(RowQueries):
    """Runs each gate's query once for all dates, so that it need be run again only for those at fault."""

    whole: RowQueries
    labels: Sequence[str] = ()
    answers: dict[str, tuple[Counter[str] | None, list[dict[str, Any]]]] = field(default_factory=dict)
    """Shared by all dates: the offending rows of each file, if they say which file they are from, and the first few."""

    def offenders(self, query: str, relations: Relations, parameters: Sequence[Any] = (), most: int = 5) -> Offenders:
        whole = self.whole.incoming
        widened = {name: (whole if rows is self.incoming else rows, names) for name, (rows, names) in relations.items()}
        if (question := repr((query, parameters))) not in self.answers:
            _, examples, lineage = self.whole.offenders(query, widened, parameters, most)
            named = lineage is not None and SOURCE_FILE in lineage.column_names
            self.answers[question] = _by_file(lineage) if named else None, examples
        counts, examples = self.answers[question]
        count = sum(counts[label] for label in self.labels) if counts else 0
        if widened != relations and (count or counts is None):
            return super().offenders(query, relations, parameters, most)
        return Offenders(count, [row for row in examples if row.get(SOURCE_FILE) in self.labels])
