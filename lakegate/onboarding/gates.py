"""The gates that a newly onboarded table starts with."""

from math import ceil

from lakegate.contracts.gate_specs import GateSpec, NullRate, RowCount, RowCountChange
from lakegate.contracts.model import TableContract
from lakegate.onboarding.inspection.profile import TableProfile

_MOST_NULL_GATES = 12
_HEADROOM = 0.1
_MOSTLY_FILLED = 0.5


def with_first_gates(table: TableContract, profile: TableProfile) -> TableContract:
    """An empty delivery fails, one of unusual size warns, and the fullest columns must stay about as full.

    A load may be of one file, so the limits start from the file with the most nulls.
    """
    optional = {name for name, column in table.columns.items() if not column.required and not column.sparse}
    filled = [c for c in profile.columns if c.name in optional and profile.rows and c.worst_null_rate < _MOSTLY_FILLED]
    fullest = sorted(filled, key=lambda column: column.worst_null_rate)[:_MOST_NULL_GATES]
    gates: list[GateSpec] = [RowCountChange(check="row_count_change", severity="warn")]
    gates += [RowCount(check="row_count", min=1)] * bool(profile.rows)
    gates += [
        NullRate(
            check="null_rate", column=column.name, max=ceil(round((column.worst_null_rate + _HEADROOM) * 20, 6)) / 20
        )
        for column in filled
        if column in fullest
    ]
    taken = {gate.title for gate in table.gates}
    added = {gate.title: gate for gate in gates if gate.title not in taken}
    return table.model_copy(update={"gates": (*table.gates, *added.values())})
