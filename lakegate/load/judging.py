"""The fourth stage: works out each table's changes, and puts them before its gates."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa

from lakegate.commit.changes import Changes, totals
from lakegate.commit.live import LiveFiles
from lakegate.commit.other_writers import edited_elsewhere
from lakegate.conform.arrow_types import as_text
from lakegate.conform.drift import Drift
from lakegate.conform.rejects import RejectWriter, keys_of
from lakegate.contracts.names import LINEAGE, fold, identity
from lakegate.errors import LakegateError
from lakegate.gates.register import run_gates
from lakegate.gates.results import GateResult, counted
from lakegate.gates.rows import Evidence, RowQueries, Rows
from lakegate.load.by_date import judge_dates
from lakegate.load.delivery import Delivery
from lakegate.load.judged import JudgedLoad, JudgedTable
from lakegate.load.planning import PlannedLoad
from lakegate.load.staging import StagedTable
from lakegate.load.table_load import TableLoad
from lakegate.readers.chunks import Reject
from lakegate.sources.bronze import Bronze


def judge(planned: PlannedLoad, staged: Sequence[StagedTable]) -> JudgedLoad:
    """Changes are worked out for all tables first, since one table's gate may look at another's rows."""
    delivery, request = planned.delivery, planned.delivery.request
    delivery.observer.stage("gates")
    for one in staged if not request.discard_edits else ():
        _require_unedited(one.load)
    tables = {one.identifier: _changed(one, delivery) for one in staged}

    def rows_of(identifier: str) -> Rows | None:
        if (table := tables.get(identifier)) and not table.load.refuses_retyping:
            return table.result
        live = LiveFiles(delivery.workspace.catalog.table(identifier))
        return Rows(live.schema, lambda: live.parts) if live.table else None

    settled = False
    while not settled:  # once more whenever rows were rejected, since they must not replace others or be referred to
        gated, settled = [_gated(table, rows_of) for table in tables.values()], True
        for table in gated:
            if thinner := _screened(table.staged, table.gates):
                again = replace(_changed(thinner, delivery), earlier_gates=[*table.earlier_gates, *table.gates])
                tables[thinner.identifier], settled = again, False
    judged = [replace(table, gates=_with_rejections(table.gates, table.earlier_gates)) for table in gated]
    if request.by_date:
        judged = [judge_dates(table, _evidence(table, rows_of), as_one=request.session) for table in judged]
    return JudgedLoad(planned, judged)


def _changed(table: StagedTable, delivery: Delivery) -> JudgedTable:
    drift = _find_drift(table, delivery.bronze)
    if table.load.refuses_retyping:
        return JudgedTable(table, drift, Changes(table.entries, totals(table.entries), table.parts))
    return JudgedTable(table, drift, table.load.mode.changes(table))


def _gated(table: JudgedTable, rows_of: Callable[[str], Rows | None]) -> JudgedTable:
    return replace(table, gates=run_gates(_evidence(table, rows_of), comparable=not table.load.refuses_retyping))


def _evidence(table: JudgedTable, rows_of: Callable[[str], Rows | None]) -> Evidence:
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
        bad_rows={number: counts.examples for number, counts in staged.file_counts.items()},
        rejected_by_gates=staged.rejected_by_gates,
        comparisons=changes.comparisons,
        drift=table.drift,
        duplicates=changes.duplicates,
    )


def _require_unedited(load: TableLoad) -> None:
    replays = load.contract.latest_by or load.contract.deleted_when
    rereads = load.rebuilt or (replays and (load.rules_changed or any(step.retires for step in load.steps)))
    rereads = rereads or any(step.action == "reload" for step in load.steps)
    rereads = rereads or bool(load.history and not load.history.followed)
    if rereads and not load.refuses_retyping and load.live.table and edited_elsewhere(load.live.table):
        raise LakegateError(
            f"Another program has updated or deleted rows of {load.identifier}. This load must read "
            f"{'the table' if load.rebuilt else 'files'} from bronze again, which would take that back, so nothing was "
            "loaded. To give up those changes, pass --reload --discard-edits."
        )


def _screened(table: StagedTable, gates: Sequence[GateResult]) -> StagedTable | None:
    """The staged table without the rows that gates reject, or None if they reject no row of this load."""
    rejections = [gate.rejects for gate in gates if gate.rejects]
    if not rejections:
        return None
    rows, rejects, counts = table.staged_rows(), RejectWriter(table.ledger.store, table.folder), Counter[int]()
    names = rows.layout.schema.names
    own = [name for name in names if name not in LINEAGE]
    for reason, lineage in rejections:
        for batch in rows.scan(names):
            places = pa.table({name: batch[name].cast(lineage[name].type) for name in lineage.column_names})
            places = places.append_column("_place", pa.arange(0, len(batch)))
            named = batch.take(places.join(lineage, lineage.column_names, join_type="left semi")["_place"].sort())
            rows.strike(named)
            cells = zip(*(as_text(named[name].combine_chunks()).to_pylist() for name in own), strict=True)
            origins = zip(named["_entry"].to_pylist(), named["_line"].to_pylist(), strict=True)
            for (number, line), row, key in zip(origins, cells, keys_of(named, table.contract.key_labels), strict=True):
                raw = json.dumps(dict(zip(own, row, strict=True)), ensure_ascii=False)
                rejects.add(*table.read[number].lineage, Reject(line, reason, raw), key)
                counts[number] += 1
    if not (url := rejects.finish()):
        return None
    entries = [
        entry._replace(
            rows_rejected=entry.rows_rejected + count,
            rows_written=entry.rows_written - count,
            rows_held=entry.rows_held - count,
            rejects=(*entry.rejects, url),
        )
        if (count := counts[entry.number])
        else entry
        for entry in table.entries
    ]
    return replace(table, entries=entries, rejected_by_gates=counts + Counter(table.rejected_by_gates))


def _with_rejections(now: Sequence[GateResult], earlier: Sequence[GateResult]) -> list[GateResult]:
    """A gate passes once its rows are out. It is reported with what it rejected on the way there."""
    results = []
    for gate in now:
        if rounds := [one for one in earlier if one.name == gate.name and one.rejects]:
            rows = sum(int(one.figures["offending_rows"]) for one in rounds)
            remedy = f"The new ones among these {counted(rows, 'row')} are rejected; `lakegate rejects` shows them."
            gate = replace(rounds[0], figures={"offending_rows": rows}, remedy=remedy)
        results.append(replace(gate, rejects=None))
    return results


def _find_drift(table: StagedTable, bronze: Bronze) -> Drift:
    load, file_counts = table.load, table.file_counts
    if load.drafting:
        return Drift(exposed=_exposed(table))
    before, after = load.contract.columns, load.draft.contracts()
    causes = {s.name: f"{s.place} has {s.example!r}" for s in reversed(table.mismatches) if s.example}
    retyped = {name: (*types, causes.get(name, "the new values need it")) for name, types in load.retyped().items()}
    added = {name: column.type for name, column in after.items() if name not in before}
    expected = {name for name, column in before.items() if not column.sparse and column.mask != "drop"}
    known = {entry.unit.sha256 for entry in load.ledger.entries if entry.rows_read and entry.state != "undone"}
    corrections = load.steps if load.policies.on_changed_file != "append" else ()
    versions = {s.unit: s.changes.unit for s in corrections if s.changes and s.changes.state != "absent"}
    missing: dict[str, str] = {}
    files = []
    for entry in table.entries:
        given = file_counts[entry.number].columns if entry.number in file_counts else frozenset()
        lacking = expected - given if given and entry.unit.sha256 not in known else set()
        if lacking and (earlier := versions.get(entry.unit)):
            # A correction need not have the columns that the table gained after its first version.
            lacking &= set(load.draft.match(bronze.sample(load.opener, earlier).table.column_names))
        missing |= {name: column.type for name, column in before.items() if name in lacking} if lacking else {}
        unfit = any(one.place.startswith(entry.unit.shown) and one.name in retyped for one in table.mismatches)
        if lacking or not given.isdisjoint(added) or unfit:
            files.append(entry.unit.shown)
    if retyped and not files:
        files = [entry.unit.shown for entry in table.entries if entry.number in file_counts]
    headers = {name: header for name in added if identity(header := after[name].header or name) != identity(name)}
    return Drift(added, missing, retyped, tuple(files), headers, _exposed(table))


def _exposed(table: StagedTable) -> dict[str, list[str]]:
    """For each masked column, the new ones that may be the same under another header."""
    before, drafted = table.load.contract.columns, table.load.draft.columns()
    new = {column.name: fold(column.header or column.name) for column in drafted if column.name not in before}
    layouts = {counts.columns for counts in table.file_counts.values() if counts.columns}
    if table.load.drafting:  # every other column is new, and the files need not be alike
        layouts = {frozenset().union(*layouts)}
    exposed = {}
    for name in table.load.contract.masks:
        instead = {other for layout in layouts if name not in layout and not before[name].sparse for other in layout}
        if others := [other for other, words in new.items() if other in instead or words == name]:
            exposed[name] = others
    return exposed
