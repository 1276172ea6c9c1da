"""The gates on how many rows were read, rejected and written."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import islice
from statistics import fmean, median

from lakegate.commit.modes.register import mode_of
from lakegate.contracts.gate_specs import GateSpec, RejectedRows, RowCount, RowCountChange
from lakegate.faults import Fault
from lakegate.gates.results import GateResult, counted, listed
from lakegate.gates.rows import EXAMPLES, Evidence


def row_count(evidence: Evidence, gate: RowCount) -> GateResult:
    counts = evidence.counts
    figures = {name.removeprefix("rows_"): count for name, count in vars(counts).items()}
    good = counts.rows_read - counts.rows_rejected
    ledger = f"{counts.rows_read:,} read = {evidence.rows_staged:,} written + {counts.rows_rejected:,} rejected"
    ledger += f" + {counts.rows_duplicate:,} duplicate"
    if good != evidence.rows_staged + counts.rows_duplicate:
        summary = f"{evidence.identifier}: the rows do not add up ({ledger.replace('=', 'is not')})."
        return GateResult(gate.title, False, summary, figures, remedy="This is a fault in lakegate; please report it.")
    if evidence.entries and not good and mode_of(evidence.policies).rereads_seen:
        summary = f"{evidence.identifier} would be overwritten with no rows."
        return GateResult(
            gate.title,
            False,
            summary,
            figures,
            remedy="Check that the source has its rows. To remove the held ones, use `lakegate drop`.",
        )
    good = sum(evidence.delivered)
    too_few, too_many = good < (gate.min or 0), gate.max is not None and good > gate.max
    if evidence.delivered and (too_few or too_many):
        bound = f"at least {gate.min:,}" if too_few else f"at most {gate.max:,}"
        summary = f"{evidence.identifier} was given {counted(good, 'row')}, and its contract wants {bound}."
        return _outside(evidence, gate, summary, figures, f"{bound} rows, and this has {good:,}")
    return GateResult(gate.title, True, f"{ledger}.", figures)


def row_count_change(evidence: Evidence, gate: RowCountChange) -> GateResult:
    """Compares the rows per file, so that a load which catches up on several deliveries passes."""
    loads = (c for _, c in evidence.ledger.standing() if c.kind == "load" and c.files and not c.reloaded)
    earlier = [(c.counts.rows_read - c.counts.rows_rejected) / c.files for c in islice(loads, gate.loads)]
    if not earlier or not evidence.delivered:
        return GateResult(gate.title, True, "There is nothing to compare yet.")
    usual, now = median(earlier), fmean(evidence.delivered)
    change = (now - usual) / max(usual, 1)
    figures = {"rows_a_file": now, "usual": usual, "change": round(change, 4)}
    summary = f"{evidence.identifier} was given {now:,.0f} rows a file against the usual {usual:,.0f} ({change:+.0%})."
    if abs(change) <= gate.max_change:
        return GateResult(gate.title, True, summary, figures)
    return _outside(evidence, gate, summary, figures, f"about as many rows as usual, and this has {now:,.0f}")


def _outside(evidence: Evidence, gate: GateSpec, summary: str, figures: Mapping[str, float], wanted: str) -> GateResult:
    remedy = f"Check that the delivery is whole, or change the {gate.title} gate in {evidence.dataset.shown_path}."
    return GateResult(gate.title, False, summary, figures, remedy=remedy, severity=gate.severity, wanted=wanted)


def rejected_rows(evidence: Evidence, gate: RejectedRows) -> GateResult:
    rejected = evidence.counts.rows_rejected
    # Only a limit that the contract states covers the rows that it asks its gates to reject.
    asked_for = {} if gate in evidence.contract.gates else evidence.rejected_by_gates
    excused = Counter(asked_for) + Counter(evidence.unfit)
    failing = [e for e in evidence.entries if gate.exceeded(e.rows_rejected - excused[e.number], e.rows_read)]
    found = ((e.unit.shown, row) for e in failing or evidence.entries for row in evidence.bad_rows.get(e.number, ()))
    rows = list(islice(found, evidence.most_faults))
    faults = [Fault(file, row.reason, row.line, row.column, row.cell, wanted=row.wanted) for file, row in rows]
    examples = [{"file": file, "line": row.line, "reason": row.reason, "raw": row.raw} for file, row in rows[:EXAMPLES]]
    details = list(map(str, faults[:EXAMPLES]))
    figures = {"rejected": rejected, "read": evidence.counts.rows_read, "data_quality_alert": rejected}
    result = partial(GateResult, gate.title, figures=figures, examples=examples, faults=faults)
    if not failing:
        return result(True, f"{counted(rejected, 'row')} rejected.", details=details)
    shares = [f"{entry.unit.shown}: {entry.rows_rejected:,} of {counted(entry.rows_read, 'row')}" for entry in failing]
    remedy = (
        f"Mend the file, correct the reader settings or types in {evidence.dataset.shown_path}, or allow more there "
        "with a gate such as {check: rejected_rows, max_share: 0.1}."
    )
    summary, files = f"{evidence.identifier} has too many rejected rows:", [entry.unit.shown for entry in failing]
    details = [*listed(shares, 5), *details]
    return result(False, summary, details=details, remedy=remedy, severity=gate.severity, files=files)
