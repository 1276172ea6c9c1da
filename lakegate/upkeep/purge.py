"""Erases what was dropped: it commits tables and ledgers without it, and then sweeps them, bronze and the records."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
from pyiceberg.table.refs import MAIN_BRANCH

from lakegate.commit.definition import Definition
from lakegate.commit.descriptions import undescribed
from lakegate.commit.dropped import anonymous
from lakegate.commit.entries import Entry
from lakegate.commit.held_lines import with_held_lines
from lakegate.commit.journal import mark, unmark
from lakegate.commit.ledger import Ledger
from lakegate.commit.rivals import blaming_rivals
from lakegate.commit.sweep import Sweep, Swept, files_of, withhold_errors
from lakegate.commit.tags import tags_of
from lakegate.contracts.model import Contract, TableContract
from lakegate.contracts.names import SOURCE_FILE
from lakegate.errors import LakegateError
from lakegate.lake.iceberg_io import store_of
from lakegate.lake.layout import DatasetHome
from lakegate.lake.parts import DataPart, read_part
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.store import Store, side_by_side
from lakegate.lake.workspace import Workspace
from lakegate.lake.writer import write_parts
from lakegate.load.claims import Keeper
from lakegate.load.open_dataset import OpenDataset
from lakegate.load.traces import without_traces
from lakegate.load.waiting import Refusals
from lakegate.proof.inventory import LedgeredTable
from lakegate.proof.receipt import receipt_path, write_receipt
from lakegate.sources.units import PURGED, Unit
from lakegate.upkeep.drop_rows import FoundRows
from lakegate.upkeep.purge_bronze import erase_from_bronze
from lakegate.upkeep.revisions import Revisions
from lakegate.upkeep.selection import DropSelection, with_companions
from lakegate.upkeep.tagging import end_tag

_DOCUMENTS = ("docs/data-dictionary/{}.md", "notebooks/profiling/{}_profile.ipynb", "tests/fixtures/{}")


def unreached(workspace: Workspace, selection: DropSelection) -> list[str]:
    documents = [path.format(selection.dataset.name) for path in _DOCUMENTS]
    return [
        "the source files and the staging folder, which lakegate never changes",
        *(f"{path}, which has sample values" for path in documents if (workspace.folder / path).exists()),
        "the names of columns and fields, and the values in rules, which the contract has",
        "the notes that `lakegate history` shows",
        "the previews and logs of earlier Dagster runs, and the errors of failed staging sessions",
        "other datasets, exports and indexes, git history, backups, and old object versions in a versioned bucket",
    ]


def tags_ended(workspace: Workspace, selection: DropSelection) -> list[str]:
    """With other programs' tags and branches, which the sweep removes."""
    names = {table.name for table in selection.tables}
    recorded = {tag.name for tag in tags_of(workspace.home(selection.dataset)) if names & tag.ledgers.keys()}
    return sorted(recorded.union(*(table.table.refs() for table in selection.tables)) - {MAIN_BRANCH})


def purge(workspace: Workspace, selection: DropSelection, found: FoundRows | None = None) -> list[str]:
    """`found` are the rows of a `--where`. Returns any warnings. Raises StaleCommit if a load came first."""
    dataset, catalog, home = selection.dataset, workspace.catalog, workspace.home(selection.dataset)
    with (
        selection.opened(workspace) as opened,
        Revisions(workspace, dataset) as revisions,
        blaming_rivals(workspace, dataset, selection.seen),
    ):
        recorded = {tag.name for tag in tags_of(home)}
        ended = [name for name in tags_ended(workspace, selection) if name in recorded]
        namesakes = found.namesakes if found else set()
        with_rows = {entry.unit.sha256 for entry in found.erased_files} if found else set()
        swept = {table.name: _add(revisions, opened, selection, table, namesakes) for table in selection.tables}
        with revisions.locked():
            mark(home, revisions.load_id, [])  # a load that begins now waits, and relies on nothing that is about to go
            sweep = Sweep(catalog, dataset, home, {table.name: table.table for table in selection.tables})
            warnings = revisions.commit(_undescribed(dataset.contract, swept))
            warnings += erase_from_bronze(opened, selection, with_rows)
            for name in ended:
                end_tag(workspace, dataset, name)
            sweep.finish(swept)
            _erase_records(workspace, home, selection)
            for table in selection.tables if selection.fact == "table" else ():
                left = files_of(table.table)  # the metadata of an empty table
                catalog.drop(table.identifier)
                side_by_side(store_of(table.table).remove, left)
            unmark(home)
    return warnings


def _undescribed(contract: Contract, swept: Mapping[str, Swept]) -> Contract:
    def block(tables: Mapping[str, TableContract]) -> dict[str, TableContract]:
        return {name: undescribed(one, swept[name].described if name in swept else ()) for name, one in tables.items()}

    return contract.model_copy(update={"tables": block(contract.tables), "dropped": block(contract.dropped)})


def _add(
    revisions: Revisions,
    opened: OpenDataset,
    selection: DropSelection,
    table: LedgeredTable,
    namesakes: Collection[Unit],
) -> Swept:
    """The commit's ledger stands alone, since the earlier ones name the purged files and will be deleted."""
    home, store, definition, live = opened.bronze.home, opened.workspace.store, table.definition, table.live
    columns, facts = selection.columns_of(table), selection.facts(table, "purge")
    # A companion's description is what marks it, and has no values.
    described = list(table.contract.columns) if selection.fact == "table" else columns[:1]
    facts["purged_columns"] = _purged_columns(table, columns)
    facts["contract"] = undescribed(table.contract, described).model_dump(mode="json", exclude_defaults=True)
    keeper = replace(Keeper.of(opened, table.name, table.ledger), columns=facts["purged_columns"])
    if selection.where and not table.commit.follows:
        if not (keeper.rows and keeper.rows.has_condition(selection.where, purged=True)):
            raise LakegateError(f"A rollback has just given {table.shown} these rows back. Run this again.")
        keeper.rows.only_purged().write(store, home.purged_rows(table.name))
    entries = [without_traces(keeper, entry) for entry in _entries(selection, table, namesakes)]
    entries = with_held_lines(entries, table.row_set(live), home.path("ledger", table.name))
    stale = live.parts if columns else [part for part in live.parts if _names_others(store, part, definition)]
    batches = (_compacted(rows) for part in stale for rows in read_part(store, part, definition.layout.schema))
    staged = write_parts(store, str(revisions.folder), definition.layout, batches)
    rewritten = {part.url for part in stale}
    parts = [part for part in live.parts if part.url not in rewritten]
    ledger = revisions.add(table, definition, parts, staged, base=Ledger(store), entries=entries, **facts)
    assert ledger.commit
    return Swept(table.identifier, ledger.commit.snapshot_id, columns, True, described)


def _purged_columns(table: LedgeredTable, columns: Sequence[str]) -> tuple[str, ...]:
    """With those of earlier purges that are still dropped."""
    earlier = (commit.column for _, commit in table.ledger.history() if commit.kind == "purge" and commit.column)
    purged = {*columns, *(name for column in earlier for name in with_companions(column, table.contract))}
    return tuple(name for name, one in table.contract.columns.items() if name in purged and one.mask == "drop")


def _entries(selection: DropSelection, table: LedgeredTable, namesakes: Collection[Unit]) -> list[Entry]:
    """The ledger's entries, with those of the purged files made anonymous. A purged former file joins them."""

    named = {(unit.address, unit.sha256) for unit in namesakes}

    def is_purged(entry: Entry) -> bool:
        is_namesake = (entry.unit.address, entry.unit.sha256) in named
        return is_namesake if selection.where or selection.column else selection.concerns(entry)

    if any(entry.rows_held and is_purged(entry) for entry in table.ledger.entries):
        raise LakegateError(f"A load has just given {table.shown} more of these rows. Run this again.")
    former = enumerate(filter(is_purged, selection.former[table.name]), table.ledger.next_number)
    entries = [*table.ledger.entries, *(entry._replace(number=number) for number, entry in former)]
    return [anonymous(entry) if is_purged(entry) else entry for entry in entries]


def _names_others(store: Store, part: DataPart, definition: Definition) -> bool:
    """A data file's dictionary keeps the names of source files whose rows have left it."""
    names = (rows[0].combine_chunks() for rows in read_part(store, part, [definition.layout.schema.field(SOURCE_FILE)]))
    return any(len(column.indices.drop_null().unique()) < len(column.dictionary) for column in names)


def _compacted(rows: pa.Table) -> pa.Table:
    place = rows.schema.get_field_index(SOURCE_FILE)
    return rows.set_column(place, rows.field(place), rows[place].cast(pa.string()).dictionary_encode())


def _erase_records(workspace: Workspace, home: DatasetHome, selection: DropSelection) -> None:
    store, dataset = home.store, selection.dataset
    withhold_errors(home, PURGED)
    Refusals(workspace, dataset).erase()
    watching = (store.url("_watch", dataset.name, f"{place}.json") for place in ("source", "staging"))
    for url in (home.url("checkpoints"), home.bookmark(), *watching):
        store.remove(url)
    with scratch_folder():  # making one removes those that killed commands left
        pass
    if (receipt := receipt_path(workspace, dataset.name)).exists():
        try:
            write_receipt(workspace, dataset.name)
        except LakegateError:  # no table may be left
            receipt.unlink()
