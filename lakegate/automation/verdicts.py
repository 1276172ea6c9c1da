"""What is known of a table's gates from its ledger."""

from lakegate.automation.table_state import Day, TableState
from lakegate.commit.entries import Commit
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.gates.register import gates_of
from lakegate.gates.results import GateResult, listed
from lakegate.load.request import policies_for


def gate_names(dataset: Dataset, table: TableContract) -> list[str]:
    return list(gates_of(table, policies_for(table, dataset.contract)))


def warnings_of(commit: Commit, day: Day = None) -> list[str]:
    """The gates that a load did not pass, on this date or on any. It passed all that can refuse a load."""
    return [name for name, days in (commit.warned or {}).items() if not (day and days) or str(day) in days]


def on_record(dataset: Dataset, name: str, state: TableState) -> dict[str, GateResult]:
    """What the table's last load met. A gate that has been added or edited since has no result."""
    if not (commit := next((commit for _, commit in state.ledger.standing() if commit.files), None)):
        return {}
    then, now = TableContract.model_validate(commit.contract), dataset.contract.tables[name]
    unknown = {gate.title for gate in now.gates if gate not in then.gates}
    unknown |= {gate.title for gate in then.gates if gate.severity != "fail" and commit.warned is None}
    results, warned = {}, warnings_of(commit)
    for gate in set(gate_names(dataset, then)) - unknown:
        figures = commit.figures.get(gate, {})
        if gate in warned:
            dates = f" on {', '.join(listed(days))}" if (days := (commit.warned or {})[gate]) else ""
            summary = f"The load {commit.load_id} went through, but did not pass it{dates}."
            results[gate] = GateResult(gate, False, summary, figures, severity="warn")
        else:
            results[gate] = GateResult(gate, True, f"The load {commit.load_id} passed it.", figures)
    return results
