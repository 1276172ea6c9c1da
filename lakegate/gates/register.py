"""Which gates a table has, and running them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from lakegate.commit.modes.register import mode_of
from lakegate.commit.steps import from_database
from lakegate.contracts.gate_specs import OF_SILENCE, Deletions, GateSpec, RejectedRows, RowCount, Unique
from lakegate.contracts.model import Policies, TableContract
from lakegate.errors import LakegateError
from lakegate.gates import counts, deliveries, silence, values
from lakegate.gates.results import GateResult
from lakegate.gates.rows import Evidence

CHECKS: dict[str, Callable[[Evidence, Any], GateResult]] = {
    "deletions": deliveries.deletions,
    "row_count": counts.row_count,
    "row_count_change": counts.row_count_change,
    "rejected_rows": counts.rejected_rows,
    "null_rate": values.null_rate,
    "range": values.in_range,
    "allowed": values.allowed,
    "pattern": values.pattern,
    "unique": values.unique,
    "reference": values.reference,
    "sql": values.sql,
    "freshness": silence.freshness,
    "complete": silence.complete,
}
_NEED_NO_ROWS = ("row_count", "rejected_rows", "deletions", *OF_SILENCE)
_ALWAYS_ANSWER = ("changed_files", "schema_drift", "rejected_rows")


def gates_of(
    contract: TableContract, policies: Policies, mirrors: bool = False
) -> dict[str, Callable[[Evidence], GateResult]]:
    """The table's gates by name. Dagster makes an asset check of each.

    A table that `mirrors` one in a database loses the rows that leave there, whatever its mode.
    """
    gates: dict[str, Callable[[Evidence], GateResult]] = {
        "changed_files": deliveries.changed_files,
        "schema_drift": deliveries.schema_drift,
        "nulls": values.nulls,
    }
    if contract.key:
        of_a_list = partial(_check, Unique(check="unique", name="duplicates", columns=contract.key))
        gates["duplicates"] = of_a_list if contract.parent else deliveries.duplicates
    standing: list[GateSpec] = [RejectedRows(check="rejected_rows"), RowCount(check="row_count")]
    if not contract.parent and (mirrors or mode_of(policies).delivers_whole):
        standing.append(Deletions(check="deletions"))
    return gates | {gate.title: partial(_check, gate) for gate in (*standing, *contract.gates)}


def run_gates(evidence: Evidence, comparable: bool) -> list[GateResult]:
    """Where refused drift leaves the rows not `comparable` with the table's, only some gates have an answer."""
    mirrors = from_database(evidence.steps) and any(step.changes for step in evidence.steps)
    gates = gates_of(evidence.contract, evidence.policies, mirrors)
    return [gate(evidence) for name, gate in gates.items() if comparable or name in _ALWAYS_ANSWER]


def _check(gate: GateSpec, evidence: Evidence) -> GateResult:
    if not (evidence.entries or evidence.rows_returned) and gate.check not in _NEED_NO_ROWS:
        return GateResult(gate.title, True, "There are no new rows to check.", severity=gate.severity)
    rejects = gate.severity == "reject"
    try:
        return CHECKS[gate.check](replace(evidence, rows=replace(evidence.rows, with_lineage=rejects)), gate)
    except LakegateError as error:
        summary = f"The {gate.title} gate of {evidence.identifier} cannot run: {error}."
        remedy = f"Correct it in {evidence.dataset.shown_path}."
        return GateResult(gate.title, False, summary, remedy=remedy, severity="fail" if rejects else gate.severity)
