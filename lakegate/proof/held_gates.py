"""Puts all the rows that a table holds before its gates, as if one load were bringing them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lakegate.commit.entries import Counts
from lakegate.commit.live import LiveFiles
from lakegate.contracts.files import Dataset
from lakegate.contracts.gate_specs import NullRate, Unique
from lakegate.gates.register import gates_of
from lakegate.gates.results import GateResult
from lakegate.gates.rows import Evidence, RowQueries, Rows
from lakegate.lake.parts import read_part
from lakegate.lake.workspace import Workspace
from lakegate.proof.inventory import LedgeredTable

_OF_A_DELIVERY = {"changed_files", "schema_drift", "duplicates", "row_count_change", "deletions"}
"""These compare a delivery with what came before it, and say nothing about rows at rest."""


def run_held_gates(
    workspace: Workspace, dataset: Dataset, table: LedgeredTable, tables: Mapping[str, Rows], folder: Path
) -> list[GateResult]:
    """`tables` has this table's rows, and those of any other table that are not the ones in the lake."""

    def other(identifier: str) -> Rows | None:
        live = LiveFiles(None if identifier in tables else workspace.catalog.table(identifier))
        return Rows(live.schema, live.parts.copy) if live.table else tables.get(identifier)

    rows, contract = tables[table.identifier], dataset.contract.tables[table.name]
    gates = [gate for gate in contract.gates if gate.check not in _OF_A_DELIVERY]
    gates += [Unique(check="unique", name="key", columns=contract.key)] if contract.key else []
    counted = {name for name, column in contract.columns.items() if column.required}
    counted |= {gate.column for gate in gates if isinstance(gate, NullRate)}
    if lacking := sorted(counted.union(*(gate.subjects for gate in gates)) - set(rows.schema.names)):
        summary = f"{table.identifier} has no column {lacking[0]} yet, so its gates cannot run."
        return [GateResult("schema_drift", False, summary, remedy=f"Run `lakegate load {dataset.name}` first.")]
    nulls: Counter[str] = Counter()
    for part in rows.parts() if counted else ():
        for found in read_part(workspace.store, part, list(map(rows.schema.field, counted))):
            nulls.update({name: found[name].null_count for name in counted})
    total = sum(part.rows for part in rows.parts())
    queries, counts = RowQueries(workspace.store, folder, rows, rows, other), Counts(total, total)
    evidence = Evidence(dataset, table.name, contract, table.ledger, queries, table.ledger.held, counts, total, nulls)
    # The size of a delivery is judged by the last one, and rejected rows by the files that are held.
    last = next((c.counts for _, c in table.ledger.standing() if c.files and not c.reloaded), Counts())
    read, rejected = (sum(getattr(e, f"rows_{name}") for e in table.ledger.held) for name in ("read", "rejected"))
    special = {
        "row_count": replace(evidence, counts=last, rows_staged=last.rows_written),
        "rejected_rows": replace(evidence, counts=Counts(read, rows_rejected=rejected)),
    }
    checks = {gate.title: gate.check for gate in gates}
    return [
        gate(special.get(checks.get(title, title), evidence))
        for title, gate in gates_of(contract.model_copy(update={"gates": gates}), evidence.policies).items()
        if title not in _OF_A_DELIVERY
    ]
