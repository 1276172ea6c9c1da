"""The fourth stage: works out each table's changes, and puts them before its gates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from lakegate.commit.changes import Changes, totals
from lakegate.commit.live import LiveFiles
from lakegate.commit.other_writers import edited_elsewhere
from lakegate.errors import LakegateError
from lakegate.gates.register import run_gates
from lakegate.gates.results import GateResult
from lakegate.gates.rows import Evidence, RowQueries, Rows
from lakegate.load.drift import find_drift
from lakegate.load.judged import JudgedLoad, JudgedTable
from lakegate.load.planning import PlannedCommit
from lakegate.load.screening import without_rejected
from lakegate.load.staging import StagedTable, stage
from lakegate.load.workers import open_stager
from lakegate.sources.bronze import Bronze


def judge(planned: PlannedCommit, staged: Sequence[StagedTable]) -> JudgedLoad:
    """Changes are worked out for all tables first, since one table's gate may look at another's rows."""
    bronze, catalog = planned.opened.bronze, planned.opened.workspace.catalog
    planned.observer.stage("gates")
    for one in staged:
        _require_unedited(one)
    tables: dict[str, JudgedTable] = {}

    def change(table: StagedTable, earlier_gates: Sequence[GateResult] = ()) -> None:
        parent = tables[table.load.parent.identifier] if table.load.parent else None
        tables[table.identifier] = replace(_changed(table, bronze, parent), earlier_gates=earlier_gates)

    for one in staged:
        change(one)

    def rows_of(identifier: str) -> Rows | None:
        if (table := tables.get(identifier)) and not table.load.refuses_retyping:
            return table.result
        live = LiveFiles(catalog.table(identifier))
        return Rows(live.schema, lambda: live.parts) if live.table else None

    evidence_of = partial(_evidence, rows_of=rows_of, is_at_rest=planned.finds_nothing_new)
    settled = False
    while not settled:  # once more whenever rows were rejected, since they must not replace others or be referred to
        gated, thinned = [_gated(table, evidence_of(table)) for table in tables.values()], set[str]()
        for table in gated:
            if table.load.parent and table.load.parent.name in thinned:  # its gates may have judged rows that now go
                change(table.staged, table.earlier_gates)
            elif thinner := without_rejected(table):
                change(thinner, [*table.earlier_gates, *table.gates])
            else:
                continue
            thinned.add(table.load.name)
        settled = not thinned
    judged = [replace(table, gates=_with_rejections(table.gates, table.earlier_gates)) for table in gated]
    return JudgedLoad(planned, judged)


def judge_trial(planned: PlannedCommit) -> JudgedLoad:
    with open_stager(planned.opened.bronze, planned.observer, commits=False, staged_once=planned.staged_once) as stager:
        return judge(planned, stage(planned, stager))


def _changed(table: StagedTable, bronze: Bronze, parent: JudgedTable | None) -> JudgedTable:
    drift = find_drift(table, bronze)
    if table.load.refuses_retyping:
        return JudgedTable(table, drift, Changes(table.entries, totals(table.entries), table.parts), parent)
    table = replace(table, parent_rows=parent.for_its_lists()) if parent else table
    return JudgedTable(table, drift, table.load.mode.changes(table), parent)


def _gated(table: JudgedTable, evidence: Evidence) -> JudgedTable:
    return replace(table, gates=run_gates(evidence, comparable=not table.load.refuses_retyping), evidence=evidence)


def _evidence(table: JudgedTable, rows_of: Callable[[str], Rows | None], is_at_rest: bool) -> Evidence:
    staged, changes = table.staged, table.changes
    return Evidence(
        dataset=staged.dataset,
        name=table.load.name,
        contract=table.contract,
        ledger=staged.ledger,
        rows=RowQueries(staged.ledger.store, staged.spill, table.judged, table.result, rows_of),
        entries=[entry for entry in changes.entries if entry.number in staged.file_counts],
        counts=changes.counts,
        rows_staged=sum(part.rows for part in changes.incoming),
        nulls=table.nulls,
        policies=staged.policies,
        steps=staged.steps,
        delivered=[
            entry.rows_read - entry.rows_rejected + staged.held_off(entry.number)
            for entry in changes.entries
            if entry.number in staged.arrived
        ],
        rows_returned=changes.rows_returned,
        bad_rows={number: counts.examples for number, counts in staged.file_counts.items()},
        rejected_by_gates=staged.rejected_by_gates,
        unfit={number: counts.unfit_rows for number, counts in staged.file_counts.items() if counts.unfit},
        comparisons=changes.comparisons,
        drift=table.drift,
        duplicates=changes.duplicates,
        is_at_rest=is_at_rest,
    )


def _require_unedited(table: StagedTable) -> None:
    """An export is the whole table, so applying it is meant to take other programs' edits back."""
    load, rereading = table.load, table.rereading
    rereads = rereading.carries or bool(table.reloaded) or (table.chooses_again and not load.mode.delivers_whole)
    rereads = rereads or (load.history is not None and not load.history.followed)
    if load.discards_edits or load.refuses_retyping or not (rereads and load.live.table):
        return
    if edited_elsewhere(load.live.table):
        raise LakegateError(
            f"Another program has updated or deleted rows of {load.identifier}. This load must read "
            f"{'the table' if rereading.carries else 'files'} from bronze again, which would take that back, so "
            "nothing was loaded. To give up those changes, pass --reload --discard-edits."
        )


def _with_rejections(now: Sequence[GateResult], earlier: Sequence[GateResult]) -> list[GateResult]:
    """A gate passes once its rows are out. It is reported with what it rejected on the way there."""
    results = []
    for gate in now:
        if rounds := [one for one in earlier if one.name == gate.name and one.rejects]:
            rows = sum(int(one.figures["offending_rows"]) for one in rounds)
            remedy = "The rows of this load that are at fault are rejected. `lakegate rejects` shows them."
            gate = replace(rounds[0], figures={"offending_rows": rows}, remedy=remedy)
        results.append(replace(gate, rejects=None))
    return results
