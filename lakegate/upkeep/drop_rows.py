"""Takes the rows that `drop --where` means out of a table, its history and its rejected rows, in one commit.

Their lines become skipped lines. From then on `conform/sifting.py` skips them in every reading of a file.
"""

import re
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from lakegate.commit.entries import Counts, Entry
from lakegate.commit.held_lines import strike_among, with_held_lines
from lakegate.commit.journal import logged_events
from lakegate.commit.keyed.merging import tombstones_of
from lakegate.commit.ledger import Ledger
from lakegate.commit.rejects import left_out_rows
from lakegate.commit.row_ids import RowIds
from lakegate.commit.row_sets import RowSet
from lakegate.conform.cells import columns_in
from lakegate.conform.dropped_rows import DroppedRows
from lakegate.conform.rejects import RejectWriter
from lakegate.conform.sifting import NOT_SHOWN, Sieve, Sifted
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import SOURCE_ITEM
from lakegate.cores import core_count
from lakegate.errors import UsageError
from lakegate.lake.duck import connect, words_of
from lakegate.lake.store import Store
from lakegate.load.claims import Claim, Keeper
from lakegate.load.drafting import with_table_columns
from lakegate.load.open_dataset import OpenDataset
from lakegate.load.request import Observer
from lakegate.load.rows import read_rows
from lakegate.load.table_draft import TableDraft
from lakegate.load.traces import is_named_after_purged_rows
from lakegate.load.workers import open_stager
from lakegate.proof.from_bronze import FromBronze
from lakegate.proof.inventory import LedgeredTable
from lakegate.readers.chunks import LINE_BITS, Reject
from lakegate.readers.passed_over import DROPPED_ROW
from lakegate.sources.units import PURGED, Unit
from lakegate.upkeep.condition import alternatives_of
from lakegate.upkeep.matching_rows import Matches, Matching, Told, texts_of
from lakegate.upkeep.revisions import Revisions
from lakegate.upkeep.selection import DropSelection


class FileRows(NamedTuple):
    """What is found in one file."""

    lines: Sifted = Sifted()
    has_others: bool = True
    is_obscure: bool = False


class FoundItems(NamedTuple):
    """A table of the rows' lists."""

    table: LedgeredTable
    held: RowSet
    """With their items struck out."""


@dataclass(frozen=True)
class FoundRows:
    table: LedgeredTable
    keeper: Keeper
    """Its `rows` have the new ones too."""
    matches: Matches
    files: Mapping[Entry, FileRows]
    held: RowSet
    """The table's rows, with these struck out."""
    lists: Sequence[FoundItems]

    def in_file(self, entry: Entry) -> FileRows:
        """For an entry of the table, or of one of its lists."""
        return self._by_lineage.get(entry.lineage, FileRows())

    @cached_property
    def _by_lineage(self) -> dict[tuple[str, str], FileRows]:
        return {entry.lineage: self.files[entry] for entry in sorted(self.files, key=lambda entry: entry.counts)}

    @property
    def erased_files(self) -> list[Entry]:
        """Those that bronze cannot keep as they are."""
        return [entry for entry, found in self.files.items() if found.lines.erases or found.is_obscure]

    @property
    def namesakes(self) -> set[Unit]:
        """The files that are named after purged rows, and have no others."""
        emptied = (entry for entry, found in self.files.items() if found.lines.purged and not found.has_others)
        return {entry.unit for entry in emptied if is_named_after_purged_rows(Claim(self.keeper, entry))}


def find_rows(opened: OpenDataset, selection: DropSelection) -> FoundRows:
    table, text, purging = selection.main, selection.where or "", selection.purging
    contract = with_table_columns(table.contract, table.table, table.ledger)
    before, key = opened.dropped_rows(table.name, table.ledger), opened.mask_key(contract, [table.ledger])
    keeper = Keeper(opened, table.name, contract, before, ())
    entries = [entry for entry in table.ledger.entries if _has_rows(entry)]
    if purging:
        given = (entry for entry in (*table.ledger.entries, *selection.former[table.name]) if entry.has_file)
        entries = [entry for entry in given if entry.is_current or not opened.bronze.lacks(entry.unit)]
    with connect(opened.bronze.folder) as sql:
        hashed = {name: key for name in contract.masks if key}
        _require_whole_lines(text, contract)
        matching = Matching(table, keeper, alternatives_of(sql, text, table.live.schema, hashed), key, purging)
        matches = matching.matches([Claim(keeper, entry) for entry in entries if purging])
    rows = before or DroppedRows.none()
    for told in (matches.keys, *matches.rows):
        rows = rows.with_rows(*told)
    keeper = replace(keeper, rows=rows.with_condition(text, purging, matches.mentions))
    with ThreadPoolExecutor(core_count()) as pool:
        files = dict(zip(entries, pool.map(lambda entry: _sifted(Claim(keeper, entry)), entries), strict=True))
    if not (matches or (purging and _is_mentioned(keeper, files)) or rows.has_condition(text, purging)):
        has_rules = any(column.rules for column in contract.columns.values())
        how = " Values are compared as the contract's rules leave them." * has_rules
        raise UsageError(
            f"--where matches no row of {table.shown}{', nor of its files' * purging}.{how} Nothing was dropped."
        )
    found = FoundRows(
        table, keeper, matches, files, _struck(table.row_set(table.live), matches.keys, *matches.rows), ()
    )
    return replace(found, lists=[_items_of(found, one) for one in selection.tables if one.commit.parent])


def _has_rows(entry: Entry) -> bool:
    """Those that `where` leaves out are skipped lines."""
    return entry.counts and bool(entry.rows_read or entry.lines_skipped)


def _require_whole_lines(condition: str, contract: TableContract) -> None:
    varying = {*contract.columns, SOURCE_ITEM} - contract.by_line.columns.keys() if contract.unpivot else set()
    for name in sorted(varying & words_of(re.sub("'[^']*'", "", condition))):
        raise UsageError(
            f"--where cannot go by {name}, since the rows that `unpivot` makes of one line go together. Name them by "
            "the kept columns, or leave them out with `where` in the contract."
        )


def _items_of(found: FoundRows, table: LedgeredTable) -> FoundItems:
    rows, lines = table.row_set(table.live), {e: found.in_file(e).lines.dropped for e in table.ledger.held}
    gone = {entry.number: RowIds(np.zeros(1, np.uint8)) for entry, dropped in lines.items() if dropped}
    for entry in (entry for entry in lines if entry.number in gone):
        gone[entry.number].add(np.fromiter(lines[entry], np.int64))
    strike_among(rows, gone, list(lines))
    return FoundItems(table, rows)


def _is_mentioned(keeper: Keeper, files: Mapping[Entry, FileRows]) -> bool:
    """In a broken row, in a former version with other columns, or in the message of a refused load."""
    obscure = (Claim(keeper, entry) for entry, one in files.items() if one.is_obscure)
    errors = (event["error"] for event in logged_events(keeper.opened.bronze.home) if "error" in event)
    sieve = Sieve(keeper.rows, (), (), None) if keeper.rows else None
    return (
        any(one.lines.mentioning for one in files.values())
        or any(claim.is_obscure(if_unreadable=False) for claim in obscure)
        or any(sieve and sieve.is_mentioned(error) for error in errors)
    )


def _sifted(claim: Claim) -> FileRows:
    assert claim.sieve
    if claim.is_obscure():
        return FileRows(is_obscure=True)
    found = [(claim.sieve.sift(one), len(one.chunk.lines) + len(one.chunk.rejects)) for one in claim.sources()]
    lines = Sifted().joined(*(sifted for sifted, _ in found))
    return FileRows(lines, sum(count for _, count in found) > len(lines.dropped | lines.mentioning))


def _struck(rows: RowSet, *told: Told) -> RowSet:
    for identity, texts in told:
        for found in rows.scan(columns_in(identity.names)) if len(texts) else ():
            rows.strike(found.filter(pc.is_in(texts_of(found, identity), texts)))
    return rows


def drop_rows(found: FoundRows, selection: DropSelection) -> list[str]:
    """Returns any warning. Raises StaleCommit if a load came first."""
    table, opened = found.table, found.keeper.opened
    home, dropped_rows = opened.bronze.home, found.keeper.rows
    assert dropped_rows
    with Revisions(opened.workspace, selection.dataset) as revisions:
        dropped_rows.write(home.store, path := home.path("dropped", table.name, f"{uuid.uuid4().hex}.json"))
        own = {"dropped_rows": path, "tombstones": _tombstones(found, revisions.folder)}
        ledger = _revise(revisions, found, table, found.held, selection.facts(table, "drop") | own)
        for one in found.lists:
            _revise(revisions, found, one.table, one.held, selection.facts(one.table, "drop"))
        for history in (one for one in selection.tables if one.commit.history_of):
            _drop_versions(revisions, found, history, ledger, selection.facts(history, "drop"))
        with revisions.locked():
            return revisions.commit(selection.dataset.contract)


def _revise(
    revisions: Revisions, found: FoundRows, table: LedgeredTable, held: RowSet, facts: dict[str, Any]
) -> Ledger:
    removed, rewritten = held.rewrite(str(revisions.folder))
    parts = [part for part in table.live.parts if part.url not in removed]
    entries = _entries_after(found, table, held.struck, revisions.folder)
    folder = found.keeper.opened.bronze.home.path("ledger", table.name)
    entries = with_held_lines(entries, table.row_set([*parts, *rewritten]), folder)
    counts = Counts(rows_replaced=held.struck.total())
    return revisions.add(table, table.definition, parts, rewritten, entries=entries, counts=counts, **facts)


def _drop_versions(
    revisions: Revisions, found: FoundRows, history: LedgeredTable, ledger: Ledger, facts: dict[str, Any]
) -> None:
    """Where a key loses only some of its versions, the times of the others change."""
    opened, folder = found.keeper.opened, revisions.folder
    if found.matches.has_lone_rows and history.live.rows:
        definition, staged = FromBronze(
            opened.workspace, opened.dataset, found.table.name, ledger, history.table
        ).history(folder)
        parts = []
    else:
        removed, staged = _struck(history.row_set(history.live), found.matches.keys).rewrite(str(folder))
        definition, parts = history.definition, [part for part in history.live.parts if part.url not in removed]
    lost = history.live.rows - sum(part.rows for part in (*parts, *staged))
    revisions.add(history, definition, parts, staged, counts=Counts(rows_replaced=max(lost, 0)), **facts)


def _entries_after(found: FoundRows, table: LedgeredTable, struck: Counter[int], folder: Path) -> list[Entry]:
    """The entries that change, with new files of their rejected rows and skipped lines."""
    home, entries = found.keeper.opened.bronze.home, table.ledger.entries
    writer = RejectWriter(home.store, str(folder))
    path = home.path("rejects", table.name, f"{uuid.uuid4().hex}.parquet")
    losing = [e for e in entries if _has_rows(e) and (any(found.in_file(e).lines) or struck[e.number])]
    rows_left, changed = _rows_left(found, table, losing) if table.contract.reshapes else {}, {}
    for entry in losing:
        lines = found.in_file(entry).lines
        rejected, skipped = _write_left_out(writer, home.store, entry, lines)
        told = () if table.commit.parent else sorted(lines.dropped)
        for line in told:
            writer.add(*entry.lineage, Reject.of_row(line, DROPPED_ROW, NOT_SHOWN), skipped=True)
        gone = entry.rows_read - rows_left[entry.number] if rows_left else len(lines.dropped) - skipped
        recounted = _recounted(entry, gone, rejected, struck[entry.number])
        changed[entry.number] = recounted._replace(
            lines_skipped=entry.lines_skipped - skipped + len(told), rejects=(path,)
        )
    for entry in (entry for entry in entries if entry.rejects and entry.number not in changed):
        if found.in_file(entry).lines.erases or found.in_file(entry).is_obscure:
            changed[entry.number] = entry._replace(rejects=())
    if url := writer.finish():
        home.store.place([(url, home.store.url(path))])
    return [
        entry if entry.rows_rejected or entry.lines_skipped else entry._replace(rejects=())
        for entry in changed.values()
    ]


def _rows_left(found: FoundRows, table: LedgeredTable, entries: Sequence[Entry]) -> dict[int, int]:
    """Where a line makes several rows, only reading the files again tells how many they still have."""
    opened, dropped = found.keeper.opened, found.keeper.rows

    def without_them(draft: TableDraft) -> TableDraft:
        if draft.parent:
            return replace(draft, parent=without_them(draft.parent))
        return replace(draft, dropped_rows=dropped, mask_key=draft.mask_key or opened.key_of(dropped))

    draft = opened.draft(table.name, table.contract, (table.table, table.ledger), ())
    with open_stager(opened.bronze, Observer()) as stager:
        return {entry.number: entry.rows_read for entry in read_rows(stager, without_them(draft), entries).entries}


def _write_left_out(writer: RejectWriter, store: Store, entry: Entry, lines: Sifted) -> tuple[int, int]:
    """Writes those of other lines. It returns how many of the rest were rejected, and how many were skipped."""
    were = Counter[bool]()
    for row in (row for _, rows in left_out_rows(store, [entry]) for row in rows.to_pylist()):
        line, is_skipped = row["line"], row.get("skipped", False)
        if line in lines.dropped or line | row.get("item", 0) << LINE_BITS in lines.dropped:
            were[is_skipped] += 1
        else:
            reason, raw = (PURGED, PURGED) if line in lines.mentioning else (row["reason"], row["raw"])
            writer.add(
                *entry.lineage, Reject(line, reason, raw, item=row.get("item", 0)), row.get("key", "{}"), is_skipped
            )
    return were[False], were[True]


def _recounted(entry: Entry, gone: int, rejected: int, held: int) -> Entry:
    """Of the rows that are `gone`, some were `rejected` and some `held`."""
    duplicates = max(0, min(entry.rows_duplicate, gone - rejected - held))
    return entry._replace(
        rows_read=entry.rows_read - gone,
        rows_written=entry.rows_written - (gone - rejected - duplicates),
        rows_rejected=entry.rows_rejected - rejected,
        rows_duplicate=entry.rows_duplicate - duplicates,
        rows_held=entry.rows_held - held,
    )


def _tombstones(found: FoundRows, folder: Path) -> tuple[tuple[str, int], ...]:
    """The rows that deleted these keys have them too."""
    table, home = found.table, found.keeper.opened.bronze.home
    rows = tombstones_of(home.store, table.definition.layout.schema, table.contract, table.ledger, table.given)
    removed, rewritten = _struck(rows, found.matches.keys).rewrite(str(folder))
    paths = {part.url: home.path("tombstones", table.name, part.url.rpartition("/")[2]) for part in rewritten}
    home.store.place([(url, home.store.url(path)) for url, path in paths.items()])
    kept = (pair for pair in table.commit.tombstones if home.store.url(pair[0]) not in removed)
    return (*kept, *((paths[part.url], part.rows) for part in rewritten))
