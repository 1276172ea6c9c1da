"""The gates on values. Each is a query for the rows that break it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lakegate.contracts.gate_specs import Allowed, GateSpec, NullRate, Pattern, Range, Reference, Sql, Unique
from lakegate.contracts.names import SOURCE_FILE, SOURCE_ITEM, SOURCE_ROW, SOURCE_SHA256, quoted
from lakegate.errors import LakegateError
from lakegate.faults import Fault
from lakegate.gates.results import GateResult, counted, listed
from lakegate.gates.rows import EXAMPLES, Evidence, Offenders, Rows
from lakegate.lake.duck import words_of

_PLACE = (SOURCE_FILE, SOURCE_ROW)
_FILLED = "a value, since this cell must not be empty"


def nulls(evidence: Evidence) -> GateResult:
    required = [name for name, column in evidence.contract.columns.items() if column.required]
    broken = [name for name in required if evidence.nulls.get(name)]
    figures = {"required_columns": len(required), "nulls": sum(evidence.nulls[name] for name in broken)}
    if not broken:
        return GateResult("nulls", True, f"No nulls in {counted(len(required), 'required column')}.", figures)
    _, examples, _ = _where(evidence, broken, " OR ".join(f"{quoted(name)} IS NULL" for name in broken))
    counts = ", ".join(f"{name} ({evidence.nulls[name]:,})" for name in broken)
    summary = f"{evidence.identifier} has nulls in required columns: {counts}"
    remedy = f"Fill them in, or remove `required` from the column in {evidence.dataset.shown_path}."
    if evidence.dataset.text is None:
        remedy = "Fill them in, or take NOT NULL or PRIMARY KEY off the column in the source's schema."
    empty = ((row, name) for row in examples for name in broken if row[name] is None)
    faults = [fault for row, name in empty for fault in _faults([row], "required", [name], remedy, _FILLED)]
    shown = examples[:EXAMPLES]
    return GateResult("nulls", False, summary, figures, list(map(_line, shown)), shown, remedy, faults=faults)


def null_rate(evidence: Evidence, gate: NullRate) -> GateResult:
    rate = evidence.nulls.get(gate.column, 0) / max(evidence.rows.count(), 1)
    summary = f"{rate:.1%} of {evidence.identifier}.{gate.column} is null; at most {gate.max:.1%} may be."
    if rate <= gate.max:
        return GateResult(gate.title, True, summary, {"null_rate": rate})
    count, examples, _ = _where(evidence, [gate.column], f"{quoted(gate.column)} IS NULL")
    wanted = f"a value, since at most {gate.max:.0%} of this column may be empty"
    return _failure(evidence, gate, summary, {"null_rate": rate, "offending_rows": count}, examples, wanted)


def in_range(evidence: Evidence, gate: Range) -> GateResult:
    column = quoted(gate.column)
    bounds = {sign: bound for sign, bound in (("<", gate.min), (">", gate.max)) if bound is not None}
    # Text takes the column's type; a number must not, or 0.5 would be rounded for a column of integers.
    tests = [
        f"{column} {sign} " + (f"cast_to_type(?, {column})" if isinstance(bound, str) else "?")
        for sign, bound in bounds.items()
    ]
    found = _where(evidence, [gate.column], " OR ".join(tests) or "false", list(bounds.values()))
    limits = " or ".join(f"{'below' if sign == '<' else 'above'} {bound}" for sign, bound in bounds.items())
    wanted = " and ".join(f"at {'least' if sign == '<' else 'most'} {bound}" for sign, bound in bounds.items())
    return _verdict(evidence, gate, f"with {gate.column} {limits}", found, f"a value of {wanted}")


def allowed(evidence: Evidence, gate: Allowed) -> GateResult:
    marks, values = as_parameters(evidence, gate.column, gate.values)
    found = _where(evidence, [gate.column], f"{quoted(gate.column)} NOT IN ({marks})", values)
    wanted = f"one of: {', '.join(listed(list(map(str, gate.values)), 50))}"
    return _verdict(evidence, gate, f"whose {gate.column} is not an allowed value", found, wanted)


def as_parameters(evidence: Evidence, column: str, given: Sequence[Any]) -> tuple[str, list[Any]]:
    """A list in SQL, and its parameters, for values that are to be compared with a column."""
    text = (stored := evidence.contract.stored_columns.get(column)) is not None and stored.type == "string"
    values = [(str(value).lower() if isinstance(value, bool) else str(value)) if text else value for value in given]
    return ", ".join(f"cast_to_type(?, {quoted(column)})" if isinstance(one, str) else "?" for one in values), values


def pattern(evidence: Evidence, gate: Pattern) -> GateResult:
    found = _where(evidence, [gate.column], f"NOT regexp_full_match({quoted(gate.column)}::VARCHAR, ?)", [gate.pattern])
    wanted = f"text that matches the pattern {gate.pattern}"
    return _verdict(evidence, gate, f"whose {gate.column} does not match {gate.pattern}", found, wanted)


def unique(evidence: Evidence, gate: Unique) -> GateResult:
    columns = ", ".join(map(quoted, gate.columns))
    filled = " AND ".join(f"{quoted(name)} IS NOT NULL" for name in gate.columns)
    query = f"FROM result WHERE {filled} QUALIFY count(*) OVER (PARTITION BY {columns}) > 1 ORDER BY ALL"
    relations, names = {"result": (evidence.rows.result, [*gate.columns, *_place(evidence)])}, ", ".join(gate.columns)
    found = evidence.rows.offenders(query, relations, most=evidence.most_faults)
    return _verdict(evidence, gate, f"that share {names} with another", found, f"its own {names}")


def reference(evidence: Evidence, gate: Reference) -> GateResult:
    other, targets = _other(evidence, gate.table), gate.to or gate.columns
    if other is None:
        raise LakegateError(f"there is no table {gate.table}; load it first, or in the same load")
    if len(targets) != len(gate.columns) or not set(targets) <= set(other.schema.names):
        raise LakegateError(f"`to` must name as many columns of {gate.table} as `columns` has")
    pairs = [(quoted(own), quoted(theirs)) for own, theirs in zip(gate.columns, targets, strict=True)]
    query = (
        f"FROM incoming ANTI JOIN other ON {' AND '.join(f'incoming.{own} = other.{theirs}' for own, theirs in pairs)} "
        f"WHERE {' AND '.join(f'incoming.{own} IS NOT NULL' for own, _ in pairs)}"
    )
    relations = {
        "incoming": (evidence.rows.incoming, [*gate.columns, *_place(evidence)]),
        "other": (other, list(targets)),
    }
    found, names = evidence.rows.offenders(query, relations, most=evidence.most_faults), ", ".join(gate.columns)
    wanted = f"a {names} that is in the list of {gate.table.rpartition('.')[2]}"
    return _verdict(evidence, gate, f"whose {names} is not in {gate.table}", found, wanted)


def sql(evidence: Evidence, gate: Sql) -> GateResult:
    words = words_of(gate.query)
    names = words & evidence.dataset.contract.tables.keys()
    names |= set(re.findall(r"\b\w+\.\w+\.\w+\b", gate.query.lower()))
    tables = {name: _other(evidence, name) for name in names}
    own = {evidence.name: evidence.rows.result, "incoming": evidence.rows.incoming, "result": evidence.rows.result}
    tables |= {name: rows for name, rows in own.items() if name in words}
    relations = {name: (rows, rows.schema.names) for name, rows in tables.items() if rows}
    found = evidence.rows.offenders(gate.query, relations, most=evidence.most_faults)
    wanted = f"values that pass the check called {gate.name.replace('_', ' ')!r}"
    return _verdict(evidence, gate, f"that the query of {gate.title} returns", found, wanted)


def _place(evidence: Evidence) -> tuple[str, ...]:
    """A row that is to be rejected must not be taken for another of its line, or of another version of its file."""
    items = [SOURCE_ITEM] * (SOURCE_ITEM in evidence.rows.incoming.schema.names)
    return (*_PLACE, SOURCE_SHA256, *items) if evidence.rows.with_lineage else _PLACE


def _other(evidence: Evidence, name: str) -> Rows | None:
    return evidence.rows.other(meant_table(evidence.identifier, name))


def meant_table(own: str, name: str) -> str:
    """The identifier of the table that a gate of the table `own` names."""
    parts = name.split(".")
    return ".".join([*own.split(".")[: 3 - len(parts)], *parts])


def _where(evidence: Evidence, columns: Sequence[str], condition: str, parameters: Sequence[Any] = ()) -> Offenders:
    relations = {"incoming": (evidence.rows.incoming, [*columns, *_place(evidence)])}
    return evidence.rows.offenders(f"FROM incoming WHERE {condition}", relations, parameters, evidence.most_faults)


def _verdict(evidence: Evidence, gate: GateSpec, what: str, found: Offenders, wanted: str) -> GateResult:
    count, examples, lineage = found
    if not count:
        return GateResult(gate.title, True, f"No rows {what}.", {"offending_rows": 0}, severity=gate.severity)
    summary = f"{evidence.identifier} has {counted(count, 'row')} {what}:"
    failure = _failure(evidence, gate, summary, {"offending_rows": count}, examples, wanted)
    if lineage is None:
        return failure
    if not set(_PLACE) <= set(lineage.column_names):
        raise LakegateError(f"to reject rows, its query must return {SOURCE_FILE} and {SOURCE_ROW}")
    return replace(failure, rejects=(f"{gate.title}: one of the rows {what}", lineage))


def _failure(
    evidence: Evidence,
    gate: GateSpec,
    summary: str,
    figures: Mapping[str, float],
    examples: list[dict[str, Any]],
    wanted: str,
) -> GateResult:
    remedy = f"Correct the rows, or change the {gate.title} gate in {evidence.dataset.shown_path}."
    shown, faults = examples[:EXAMPLES], _faults(examples, gate.title, gate.subjects, remedy, wanted)
    failure = GateResult(gate.title, False, summary, figures, list(map(_line, shown)), shown, remedy, gate.severity)
    return replace(failure, faults=faults, wanted=wanted)


def _faults(
    rows: Sequence[Mapping[str, Any]], rule: str, columns: Sequence[str], remedy: str, wanted: str
) -> list[Fault]:
    """Of the rows that say where they are from."""
    column = columns[0] if len(columns) == 1 else None
    cells = (None if (value := row.get(column or "")) is None else str(value)[:200] for row in rows)
    placed = ((row, cell) for row, cell in zip(rows, cells, strict=True) if set(_PLACE) <= row.keys())
    return [Fault(row[SOURCE_FILE], rule, row[SOURCE_ROW], column, cell, remedy, wanted) for row, cell in placed]


def _line(row: Mapping[str, Any]) -> str:
    values = ", ".join(
        f"{name}={'null' if v is None else str(v)[:60]}" for name, v in row.items() if not name.startswith("_source_")
    )
    return f"{row[SOURCE_FILE]}, line {row[SOURCE_ROW]}: {values}" if set(_PLACE) <= row.keys() else values
