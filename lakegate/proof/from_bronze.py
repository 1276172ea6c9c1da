"""Makes a table's rows again from bronze, as any commit in its ledger left them."""

import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyiceberg.table import Table

from lakegate.commit.definition import Definition, history_definition
from lakegate.commit.earlier_rules import read_by_earlier_rules, require_same_values
from lakegate.commit.entries import Entry
from lakegate.commit.held_lines import Bitmaps, bitmaps_of, is_thinned, keep_only, read_held_lines, strike_rejected
from lakegate.commit.keyed.events import events_of
from lakegate.commit.keyed.history import replay, version_files
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.reading import by_reading, has_todays_reader
from lakegate.commit.row_sets import RowSet
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.errors import LakegateError
from lakegate.gates.results import counted
from lakegate.lake.parts import DataPart
from lakegate.lake.workspace import Workspace
from lakegate.load.open_dataset import OpenDataset, open_dataset
from lakegate.load.request import Observer
from lakegate.load.rows import StagedFiles, read_rows, row_source
from lakegate.load.table_draft import TableDraft
from lakegate.load.table_planning import completed
from lakegate.load.workers import Stager, open_stager
from lakegate.proof.inventory import ledgered_tables, require_unerased
from lakegate.readers.formats import MAPPED


@dataclass(frozen=True)
class FromBronze:
    workspace: Workspace
    dataset: Dataset
    name: str
    ledger: Ledger
    table: Table | None
    """The table that the rows are meant for, whose field ids they take."""
    as_proposed: bool = field(default=False, kw_only=True)
    """A list's parent is read by the dataset's contract, and not as it was committed."""
    intact: Collection[str] = field(default=(), kw_only=True)
    """The files in bronze that have just been hashed."""

    def remake(self, folder: Path, ledgers: Mapping[str, Ledger] | None = None) -> tuple[Definition, list[DataPart]]:
        """The rows of a table or a history table. A history follows a ledger in `ledgers`, or else in the catalog."""
        commit, catalog = self.ledger.standing_commit or self.ledger.commit, self.workspace.catalog
        assert commit
        if not (main := commit.history_of):
            return self._held_rows(folder)
        if ledgers is None:
            ledgers = {one.name: one.ledger for one in ledgered_tables(catalog, self.dataset.namespace, dropped=True)}
        for followed, its in ledgers[main].history() if main in ledgers else ():
            if its.load_id == commit.load_id:
                require_unerased(self.dataset.identifier(main), ledgers[main], followed)
                return replace(self, name=main, ledger=followed).history(folder)
        raise LakegateError(f"the ledger of {main} no longer has load {commit.load_id}, which its history followed")

    @contextmanager
    def staged(self, contract: TableContract, entries: Sequence[Entry], keeps: bool = False) -> Iterator[StagedFiles]:
        """Every good row of the entries' files under a contract. The staged files last until the block ends."""
        with self._opened(contract, entries, self.table, keeps) as (stager, table):
            yield read_rows(stager, table, entries)

    def history(self, folder: Path) -> tuple[Definition, list[DataPart]]:
        """The rows of the table's history. Here `table` is the history."""
        contract, commit = self.ledger.contract, self.ledger.commit
        given = [entry for entry in self.ledger.entries if entry.accepted]
        timed_by = None if commit and commit.mode == "snapshot" else contract.latest_by
        with self._opened(contract, [entry for entry in given if entry.counts], None) as (stager, table):
            definition, _ = history_definition(table.definition, timed_by, self.table)
            with events_of(row_source(stager, table, timed_by)) as events:
                replay(events, given)
                return definition, self.moved(version_files(events, definition.layout), folder)

    @contextmanager
    def _opened(
        self, contract: TableContract, entries: Sequence[Entry], table: Table | None, keeps: bool = False
    ) -> Iterator[tuple[Stager, TableDraft]]:
        maps = any(entry.unit.format == MAPPED for entry in entries)
        alike = (group for read_with, group in by_reading(entries, contract) if read_with.reader == contract.reader)
        units = [entry.unit for group in alike for entry in group if has_todays_reader(entry, contract)]
        with (
            open_dataset(self.workspace, self.dataset, maps=maps, writes=False) as opened,
            open_stager(opened.bronze, Observer(), keeps) as stager,
        ):
            opened.bronze.intact = self.intact
            parent = _as_stated(opened, contract) if self.as_proposed else None
            yield stager, opened.draft(self.name, contract, (table, self.ledger), units, parent=parent)

    def moved(self, parts: Sequence[DataPart], folder: Path) -> list[DataPart]:
        """Moves staged files to `folder`, where they outlast the block that staged them."""
        urls = (shutil.move(part.url, f"{folder}/{uuid.uuid4().hex}.parquet") for part in parts)
        return [replace(part, url=url, store=self.workspace.store) for part, url in zip(parts, urls, strict=True)]

    def _held_rows(self, folder: Path) -> tuple[Definition, list[DataPart]]:
        """Exactly the rows that the ledger says are held, in new files in `folder`."""
        entries = [entry for entry in self.ledger.held if entry.rows_held]
        bitmaps = self._held_lines(list(filter(is_thinned, entries)))
        with self.staged(self.ledger.contract, entries, keeps=True) as staged:
            keep_only(rows := staged.rows, bitmaps, entries)
            strike_rejected(rows, [entry for entry in entries if entry.number not in bitmaps])
            for entry, now in zip(entries, staged.entries, strict=True):
                if (given := now.rows_written - rows.struck[entry.number]) != entry.rows_held:
                    raise LakegateError(
                        f"{entry.unit.shown} now gives {counted(given, 'row')} where the ledger has "
                        f"{entry.rows_held:,}, so an earlier lakegate or another version of the profile read it "
                        "differently"
                    )
            if read_by_earlier_rules(entries) and (live := self._intact_table()):
                require_same_values(self.dataset, rows, live, entries, folder)
            return staged.table.definition, self.moved(rows.parts_left(str(folder)), folder)

    def _held_lines(self, thinned: Sequence[Entry]) -> Bitmaps:
        """Where the ledger does not say which lines were held, the table shows them while it lasts."""
        store = self.workspace.store
        bitmaps = read_held_lines(store, thinned)
        if not (unrecorded := [entry for entry in thinned if not entry.lines]):
            return bitmaps
        if not (self.table and (live := self._intact_table())):
            raise LakegateError(
                f"the table had only some rows of {unrecorded[0].unit.shown}, and its ledger does not say which. "
                "Restore the table's files from a backup, or load the files into a new table"
            )
        return bitmaps | bitmaps_of(RowSet(store, Definition.of(self.table).layout, live, unrecorded), unrecorded)

    def _intact_table(self) -> LiveFiles | None:
        """The table's files, if they are whole and have this ledger's rows."""
        store, live = self.workspace.store, LiveFiles(self.table)
        is_current = self.table and Ledger.of(store, self.table).last_load == self.ledger.last_load
        return live if is_current and all(store.size(part.url) == part.size for part in live.parts) else None


def _as_stated(opened: OpenDataset, below: TableContract) -> TableDraft | None:
    """The parent of a list's table."""
    if not below.parent:
        return None
    name, dataset = below.parent.table, opened.dataset
    contract = completed(dataset, name, dataset.contract.tables[name], found := opened.current(name))
    return opened.draft(name, contract, found, (), parent=_as_stated(opened, contract))


def rows_from_bronze(ledger: Ledger) -> int:
    """How many rows bronze gives for the ledger. Another program may have added some to the table, or removed some."""
    commit = ledger.commit
    return commit.rows_total if commit and commit.history_of else sum(entry.rows_held for entry in ledger.held)
