"""The gates on what has not come: a feed that has gone silent, and senders that are missing."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from lakegate.commit.ledger import Ledger
from lakegate.contracts.files import Dataset
from lakegate.contracts.gate_specs import Complete, Freshness
from lakegate.contracts.names import quoted
from lakegate.gates.results import GateResult, counted, listed
from lakegate.gates.rows import Evidence
from lakegate.gates.values import as_parameters

FRESHNESS = "freshness"
_MOST_SHOWN = 50


class Lateness(NamedTuple):
    last: datetime | None
    """When the table last had new files."""
    due: datetime
    expected: str
    """How often it should have some, in words."""

    @property
    def is_late(self) -> bool:
        return self.last is None or self.last < self.due

    @property
    def figures(self) -> dict[str, float]:
        return {"hours_since_load": round((datetime.now(UTC) - self.last) / timedelta(hours=1), 1)} if self.last else {}

    def __str__(self) -> str:
        latest = (
            f"Its last new files came at {self.last:%Y-%m-%d %H:%M} UTC" if self.last else "It has never been loaded"
        )
        return f"{latest}, and files are expected {self.expected}."


def last_delivery(ledger: Ledger) -> datetime | None:
    """A load that finds nothing new, reads old files again or is rolled back does not make a table fresh."""
    loads = (commit for _, commit in ledger.standing() if commit.kind == "load" and commit.files)
    return next((datetime.fromisoformat(commit.at) for commit in loads if commit.brings_files), None)


def deadline(cron: str, now: datetime) -> datetime:
    """The last scheduled time but one, so that the load which is due just now has time to run."""
    from cronsim import CronSim

    times = CronSim(cron, now, reverse=True)
    next(times, None)
    return next(times, datetime.min.replace(tzinfo=UTC))


def implies_freshness(dataset: Dataset, name: str) -> bool:
    """A dataset's `frequency` does, for a table that has no such gate of its own."""
    table = dataset.contract.tables.get(name)
    has_gate = table and any(FRESHNESS in (gate.check, gate.title) for gate in table.gates)
    return bool(dataset.contract.cron and table and not table.parent and not has_gate)


def implied_freshness(dataset: Dataset, name: str, ledger: Ledger) -> GateResult:
    assert dataset.contract.cron
    due = deadline(dataset.contract.cron, datetime.now(UTC))
    lateness = Lateness(last_delivery(ledger), due, f"at each scheduled load ({dataset.contract.frequency})")
    summary = f"{dataset.identifier(name)} has gone silent. {lateness}" if lateness.is_late else str(lateness)
    return GateResult(FRESHNESS, not lateness.is_late, summary, lateness.figures, severity="warn")


def overdue(dataset: Dataset, name: str, ledger: Ledger) -> list[str]:
    """That as a warning, for a table that has been loaded."""
    if not (ledger.commit and implies_freshness(dataset, name)):
        return []
    return [] if (result := implied_freshness(dataset, name, ledger)).passed else [result.summary]


def freshness(evidence: Evidence, gate: Freshness) -> GateResult:
    now = datetime.now(UTC)
    last = now if evidence.delivered else last_delivery(evidence.ledger)
    lateness = Lateness(last, now - gate.longest, f"every {gate.max_age}")
    if not lateness.is_late:
        return GateResult(gate.title, True, f"It has had new files within {gate.max_age}.", lateness.figures)
    summary = f"{evidence.identifier} has gone silent. {lateness}"
    remedy = f"Ask why its source has nothing new, or change the {gate.title} gate in {evidence.dataset.shown_path}."
    severity = gate.severity if evidence.is_at_rest else "warn"
    return GateResult(gate.title, False, summary, lateness.figures, remedy=remedy, severity=severity)


def complete(evidence: Evidence, gate: Complete) -> GateResult:
    column, period = quoted(gate.column), quoted(gate.per) if gate.per else "NULL"
    marks, values = as_parameters(evidence, gate.column, gate.values)
    # Letter case does not make another sender.
    same = "lower({}::VARCHAR)" if gate.column in evidence.contract.scope else "{}"
    grouping = f"WHERE {period} IS NOT NULL GROUP BY {period}" if gate.per else ""
    query = f"""
        SELECT _period::VARCHAR AS period,
            list_filter([{marks}], lambda _one: list_contains(_present, {same.format("_one")}) IS NOT TRUE)
                ::VARCHAR[] AS missing
        FROM (
            SELECT {period} AS _period, list(DISTINCT {same.format(column)}) AS _present,
                any_value({column}) AS {column}
            FROM result {grouping}
        )
    """
    query = f"FROM ({query}) WHERE len(missing) > 0 ORDER BY period DESC"
    found = evidence.rows.offenders(query, {"result": (evidence.rows.result, gate.subjects)}, values, _MOST_SHOWN)
    if not found.rows:
        return GateResult(gate.title, True, f"Every {gate.column} is there.", {"incomplete": 0})
    details = [
        f"{gate.per} {row['period']}: " * bool(gate.per) + ", ".join(listed(row["missing"], _MOST_SHOWN))
        for row in found.examples
    ]
    details += [f"and {found.rows - len(details):,} more"] * (found.rows > len(details))
    extent = f", for {counted(found.rows, 'value')} of {gate.per}" if gate.per else ""
    summary = f"{evidence.identifier} has no rows of some {gate.column}{extent}:"
    remedy = f"Ask for them, or change the {gate.title} gate in {evidence.dataset.shown_path}."
    severity = gate.severity if evidence.is_at_rest else "warn"
    return GateResult(gate.title, False, summary, {"incomplete": found.rows}, details, found.examples, remedy, severity)
