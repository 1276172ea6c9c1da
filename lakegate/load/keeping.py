"""Puts a load's files in bronze. One that brings back something purged gets there only as an extract without it."""

from collections.abc import Collection, Sequence

from lakegate.commit.dropped import anonymous, container_key, keys_still_purged
from lakegate.commit.entries import Entry
from lakegate.load.claims import Claim, Extracting, Keeper, claims_by_file
from lakegate.load.judged import JudgedTable
from lakegate.load.open_dataset import OpenDataset
from lakegate.load.traces import is_named_after_purged_rows
from lakegate.sources.bronze import Bronze
from lakegate.sources.units import Unit


def keep_files(opened: OpenDataset, tables: Sequence[JudgedTable], schema_files: Sequence[Unit]) -> None:
    tables = [table for table in tables if not table.parent]
    given = {table.load.name: [e for e in stored_entries(opened, table) if e.accepted] for table in tables}
    after = {table.load.name: [*table.load.ledger.entries, *given[table.load.name]] for table in tables}
    bronze, purged = opened.bronze, set[str]().union(*map(keys_still_purged, after.values()))
    units = [entry.unit for entries in given.values() for entry in entries]
    with_purged_part = {unit.sha256 for unit in units if purged and container_key(unit) in purged}
    doubtful = with_purged_part | {unit.sha256 for unit in units if bronze.lacks(unit)}
    doubtful |= {e.unit.sha256 for table in tables for e in given[table.load.name] if _may_bring_back(bronze, table, e)}
    if doubtful:
        keepers = {keeper_of(opened, table): after[table.load.name] for table in tables}
        others = {name: ledger for name, ledger in opened.ledgers().items() if name not in given}
        keepers |= {Keeper.of(opened, name, ledger): ledger.entries for name, ledger in others.items()}
        claims = claims_by_file(keepers)
        for sha256 in sorted(doubtful):
            Extracting(opened, sha256, claims[sha256]).replace_file(always=sha256 in with_purged_part)
    bronze.keep([*schema_files, *units])


def stored_entries(opened: OpenDataset, table: JudgedTable) -> list[Entry]:
    """The load's own entries. A file that has only purged rows, and is named after them, counts as purged itself."""
    if parent := table.parent:
        pairs = zip(parent.changes.entries, stored_entries(opened, parent), strict=True)
        purged = {entry.lineage for entry, stored in pairs if stored.purged}
        return [anonymous(entry) if entry.lineage in purged else entry for entry in table.changes.entries]
    keeper, counts = keeper_of(opened, table), table.staged.file_counts

    def is_namesake(entry: Entry) -> bool:
        is_emptied = entry.number in counts and counts[entry.number].has_purged and not entry.rows_read
        return is_emptied and is_named_after_purged_rows(Claim(keeper, entry))

    return [anonymous(entry) if is_namesake(entry) else entry for entry in table.changes.entries]


def keeper_of(opened: OpenDataset, table: JudgedTable) -> Keeper:
    load = table.load
    return Keeper(opened, load.name, table.contract, load.dropped_rows, load.purged_columns).only_purged()


def _may_bring_back(bronze: Bronze, table: JudgedTable, entry: Entry) -> bool:
    load, counts = table.load, table.staged.file_counts.get(entry.number)
    if load.purged_columns:
        return not bronze.has_extract(entry.unit.sha256) or bool(counts and counts.has_purged)
    return counts.has_purged if counts else bool(load.dropped_rows and load.dropped_rows.only_purged().rows)


def remove_unclaimed(opened: OpenDataset, hashes: Collection[str]) -> None:
    """Takes back the files of a load that did not commit, where no table has them."""
    claimed = {e.unit.sha256 for ledger in opened.ledgers().values() for e in ledger.entries if e.has_file}
    for sha256 in set(hashes) - claimed:
        opened.bronze.remove(sha256)
