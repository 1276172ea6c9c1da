"""Works out what a staged table's commit would change: files in, files out, and the ledger's new entries."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from lakegate.commit.duplicates import Duplicates, resolve_duplicates
from lakegate.commit.entries import READING_RULES, Counts, Entry
from lakegate.commit.rejects import rejected_rows
from lakegate.commit.row_sets import RowSet
from lakegate.commit.survivors import keep_survivors
from lakegate.conform.task import FileCounts
from lakegate.errors import LakegateError
from lakegate.lake.parts import DataPart
from lakegate.lake.store import Store
from lakegate.load.staging import StagedTable


@dataclass(frozen=True)
class Changes:
    entries: list[Entry]
    """For the files of this load."""
    counts: Counts
    incoming: list[DataPart] = field(default_factory=list)
    rewritten: list[DataPart] = field(default_factory=list)
    """New files of rows that the table had already."""
    removed: frozenset[str] = frozenset()
    reduced: list[Entry] = field(default_factory=list)
    """Earlier entries that lose rows."""
    duplicates: Duplicates = field(default_factory=Duplicates)


def counted_only(table: StagedTable, file_counts: dict[int, FileCounts], left_out: Counter[int]) -> Changes:
    """The files' counts, with no regard to the table."""
    entries = [_counted(entry, file_counts.get(entry.number), left_out[entry.number]) for entry in table.entries]
    totals = (
        sum(getattr(entry, f"rows_{name}") for entry in entries)
        for name in ("read", "written", "rejected", "duplicate")
    )
    return Changes(entries, Counts(*totals), table.parts())


def work_out_changes(
    table: StagedTable, file_counts: dict[int, FileCounts], store: Store, staging: str, spill: Path
) -> Changes:
    load, layout = table.load, table.definition.layout
    retiring = {entry.number: entry for step in load.steps for entry in step.retires}
    overwriting = load.policies.mode == "overwrite" and any(step.action == "load" for step in load.steps)
    numbers = {entry.lineage: entry.number for entry in load.ledger.held}
    incoming = RowSet(store, layout, table.parts(), {e.lineage: e.number for e in table.entries if e.state == "held"})
    wholly_new = load.replaces_everything or table.rebuilt
    touches_table = wholly_new or retiring or overwriting or (load.contract.key and incoming.parts)
    live = RowSet(store, layout, load.live.parts if touches_table else [], numbers)

    thinned = [step.retires[0] for step in load.steps if step.action == "reload" and not step.retires[0].intact]
    keep_survivors(incoming, live, thinned, _rejected_lines(store, thinned), spill)
    if wholly_new:
        held = RowSet(store, layout, table.parts(carried=True), numbers)
        retiring |= {entry.number: entry for entry in load.ledger.held if load.replaces_everything}
        _restore(table, held, live, retiring, spill)
    else:
        held = live
        for rows in held.scan(among=held.holding(entry.unit.sha256 for entry in retiring.values())):
            held.strike(rows.filter(np.isin(rows["_entry"].to_numpy(), list(retiring))))
    if overwriting:
        supplied = _supplied_partitions(table, incoming)
        for rows in held.scan(among=[index for index, part in enumerate(held.parts) if part.partition in supplied]):
            held.strike(rows)
    duplicates = Duplicates()
    if load.contract.key and incoming.parts and load.policies.on_duplicate:
        schema, policy = table.definition.schema, load.policies.on_duplicate
        duplicates = resolve_duplicates(incoming, held, schema, load.contract.key, policy, spill)

    whole, _, thinner = incoming.rewrite(staging)
    untouched, touched, rewritten = held.rewrite(staging)
    own = counted_only(table, file_counts, incoming.struck)
    renewed = {entry.number for entry in own.entries}
    reduced = [
        _reduced(
            entry, entry.rows_held if entry.number in retiring else held.struck[entry.number], entry.number in retiring
        )
        for entry in load.ledger.held
        if (entry.number in retiring or held.struck[entry.number]) and entry.number not in renewed
    ]
    counts = Counts(**vars(own.counts) | {"rows_replaced": held.struck.total()})
    removed = frozenset(part.url for part in (live.parts if wholly_new else touched))
    return Changes(
        own.entries, counts, whole + thinner, rewritten + untouched * wholly_new, removed, reduced, duplicates
    )


def _restore(table: StagedTable, carried: RowSet, live: RowSet, retiring: dict[int, Entry], spill: Path) -> None:
    """Makes the rows read again from bronze exactly those that the table keeps, and counts the others as struck."""
    load = table.load
    unsure = [entry for entry in table.carried if entry.rows_held != entry.rows_read]
    keep_survivors(carried, live, unsure, _rejected_lines(load.ledger.store, []), spill)
    restored = sum(part.rows for part in carried.parts) - carried.struck.total()
    leaving = load.live.rows if load.replaces_everything else sum(entry.rows_held for entry in retiring.values())
    if restored + leaving != load.live.rows:
        raise LakegateError(
            f"{load.identifier} must be rebuilt from bronze to follow {load.dataset.shown_path}, and that gives "
            f"{restored:,} of its {load.live.rows - leaving:,} rows. Undo the edit, or pass --reload to read the files "
            "under the new contract, with the rows that no longer fit counted as rejected."
        )
    carried.struck = Counter({-1: leaving})


def _supplied_partitions(table: StagedTable, incoming: RowSet) -> set[tuple[object, ...]]:
    """Those that the supplied files have rows in. Reloaded files replace only their own rows."""
    reloaded = [step.retires[0].number for step in table.load.steps if step.action == "reload"]
    return {
        part.partition
        for index, part in enumerate(incoming.parts)
        if not reloaded
        or any(not np.isin(rows["_entry"].to_numpy(), reloaded).all() for rows in incoming.scan(among=[index]))
    }


def _rejected_lines(store: Store, entries: list[Entry]) -> pa.Table:
    schema = pa.schema({"_entry": pa.int64(), "_line": pa.int64()})
    found = [
        pa.table([np.full(len(rows), e.number), rows["line"]], schema=schema)
        for e, rows in rejected_rows(store, entries)
    ]
    return pa.concat_tables([schema.empty_table(), *found])


def _counted(entry: Entry, counts: FileCounts | None, left_out: int) -> Entry:
    if counts is None:
        return entry
    written = counts.read - counts.rejected - left_out
    return entry._replace(
        rows_read=counts.read,
        rows_written=written,
        rows_rejected=counts.rejected,
        rows_duplicate=left_out,
        rows_held=written,
        rejects=counts.rejects,
        reading_rules=READING_RULES,
    )


def _reduced(entry: Entry, lost: int, retired: bool) -> Entry:
    left = entry.rows_held - lost
    return entry._replace(rows_held=left, state="replaced" if retired or not left else "held")
