"""What each gate requires, in one sentence."""

from collections.abc import Callable
from typing import Any

from lakegate.contracts.gate_specs import GateSpec
from lakegate.gates.results import counted, listed

STANDING = {
    "changed_files": "No file that was loaded has come back with other content.",
    "schema_drift": "The files have the contract's columns and types.",
    "nulls": "No required column has a null.",
    "duplicates": "No two rows share the key.",
    "deletions": "No delivery removes too large a share of the rows.",
    "rejected_rows": "Few enough rows were rejected.",
    "row_count": "The rows that were read are all written, rejected or duplicate.",
}
"""The gates that a table has without stating them."""
_CONSEQUENCES = {"fail": "", "warn": "Only a warning.", "reject": "Other rows are rejected, and the load goes on."}


def _bounds(least: object, most: object) -> str:
    return " and ".join(f"at {end} {bound}" for end, bound in (("least", least), ("most", most)) if bound is not None)


def _row_count(gate: Any) -> str:
    if gate.min is None and gate.max is None:
        return STANDING["row_count"]
    return f"A load has {_bounds(gate.min, gate.max)} row{'' if (gate.max or gate.min) == 1 else 's'}."


def _deletions(gate: Any) -> str:
    if not gate.max_share:
        return "A new version of a file or page loses none of its rows."
    return f"No delivery removes more than {gate.max_share * 100:g}% of the rows."


def _values(gate: Any) -> str:
    return ", ".join(listed(list(map(str, gate.values)), 20))


_SENTENCES: dict[str, Callable[[Any], str]] = {
    "deletions": _deletions,
    "row_count": _row_count,
    "row_count_change": lambda gate: f"A file has the usual number of rows, give or take {gate.max_change:.0%}.",
    "rejected_rows": lambda gate: (
        f"At most {counted(gate.max_rows, 'row')}, or {gate.max_share * 100:g}% if that is more, may be rejected."
    ),
    "null_rate": lambda gate: f"At most {gate.max * 100:g}% of {gate.column} is null.",
    "range": lambda gate: f"Each {gate.column} is {_bounds(gate.min, gate.max) or 'allowed'}.",
    "allowed": lambda gate: f"Each {gate.column} is one of {_values(gate)}.",
    "pattern": lambda gate: f"Each {gate.column} matches {gate.pattern}",
    "unique": lambda gate: f"No two rows share {', '.join(gate.columns)}.",
    "reference": lambda gate: f"Each {', '.join(gate.columns)} is in the table {gate.table}.",
    "sql": lambda gate: f"This query finds no rows: {' '.join(gate.query.split())}",
    "freshness": lambda gate: f"The table has had new files within {gate.max_age}.",
    "complete": lambda gate: (
        f"{f'Each {gate.per}' if gate.per else 'The table'} has rows for each {gate.column} of {_values(gate)}."
    ),
}


def describe(gate: GateSpec) -> str:
    return f"{_SENTENCES[gate.check](gate)} {_CONSEQUENCES[gate.severity]}".strip()
