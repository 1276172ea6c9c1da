"""A dataset with its files at hand, and the drafts by which its tables read them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING

from pyiceberg.table import Table

from lakegate.commit.entries import Entry
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.scopes import sender_of
from lakegate.conform.column import Column
from lakegate.conform.conventions import shown_in
from lakegate.conform.draft import Draft
from lakegate.conform.dropped_rows import DroppedRows
from lakegate.conform.masks import MaskKey, WrongMaskKey
from lakegate.conform.recipe import Recipe
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import fold
from lakegate.lake.catalog import undropped
from lakegate.lake.failures import explained
from lakegate.lake.layout import DatasetHome
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.drafting import is_undrafted, reshaped_sample, spread, start_draft
from lakegate.load.feed import mappers_of
from lakegate.load.first_files import Sampler, header_rows, keyed_lists, whole_documents
from lakegate.load.senders import Senders
from lakegate.load.table_draft import TableDraft
from lakegate.readers.chunks import DeclaredTable
from lakegate.sources.archives import unpacking
from lakegate.sources.bronze import Bronze
from lakegate.sources.opening import Opener, Sample
from lakegate.sources.units import Unit

if TYPE_CHECKING:
    from lakegate.sources.profiles.feeding import Mappers

_KEY_VARIABLE = "LAKEGATE_MASK_KEY"


@dataclass(frozen=True)
class OpenDataset:
    workspace: Workspace
    dataset: Dataset
    bronze: Bronze
    mappers: "Mappers | None"
    _found: dict[str, tuple[Table | None, Ledger]] = field(default_factory=dict)

    def current(self, name: str) -> tuple[Table | None, Ledger]:
        """A table and its ledger, as they were when this was first asked."""
        if name not in self._found:
            table = self.workspace.catalog.table(self.dataset.identifier(name))
            self._found[name] = table, Ledger.of(self.workspace.store, table)
        return self._found[name]

    def ledgers(self) -> dict[str, Ledger]:
        """Those of all the dataset's tables as they are now, the dropped ones too."""
        catalog, prefix = self.workspace.catalog, self.dataset.identifier("")
        own = (identifier for identifier in catalog.identifiers(dropped=True) if identifier.startswith(prefix))
        return {undropped(one).removeprefix(prefix): Ledger.of(catalog.store, catalog.table(one)) for one in own}

    def dropped_rows(self, name: str, ledger: Ledger) -> DroppedRows | None:
        path = dropped_rows_path(self.bronze.home, name, ledger)
        return DroppedRows.read(ledger.store, path) if path else None

    def opener(self, contract: TableContract, headers: Sequence[str] | None = None) -> Opener:
        """`headers` stand in for those of the contract's columns."""
        expected = tuple(expected_headers(contract) if headers is None else headers)
        comments = tuple(filter(None, (column.description for column in contract.columns.values())))
        # The lines that give a mapper no rows are kept with one table, and may have the values of any.
        sharing = self.dataset.contract.tables.values() if self.dataset.contract.profile else ()
        own = (
            any(one.masks for one in (contract, *sharing)),
            comments,
            len(contract.unpivot.name) if contract.unpivot else 0,
        )
        return Opener(self.bronze.folder, contract.reader, expected, self.mappers, *own)

    def draft(
        self,
        name: str,
        contract: TableContract,
        found: tuple[Table | None, Ledger],
        units: Sequence[Unit],
        *,
        opener: Opener | None = None,
        declared: DeclaredTable | None = None,
        key: Sequence[str] = (),
        reloads_all: bool = False,
        parent: TableDraft | None = None,
        settled: Sequence[Entry] | None = None,
    ) -> TableDraft:
        """From the contract, the ledger, and samples of the `units`, which are to be read under today's settings.

        Without a `parent`, a list's table is read by the parent that its last commit had. A load gives the
        entries that have `settled` their senders' conventions, and the units' samples then add to those.
        """
        (table, ledger), sampled = found, cache(self.bronze.sample)
        if parent := parent or self._committed_parent(ledger):
            contract = parent.handing_down(contract, ledger)
            opener = replace(parent.opener, masked=parent.opener.masked or bool(contract.masks))
            sampler = opener
        else:
            sampler, opener = _openers(sampled, opener or self.opener(contract), contract, found, units)
        contract = contract.model_copy(update={"reader": opener.settings})
        shaped = cache(partial(_shaped_sample, sampled, sampler, contract, parent))
        samples, declared = list(map(shaped, spread(units))), None if contract.reshapes else declared
        asked = "conventions", name, contract.model_dump_json(include={"reader", "senders", "unpivot", "parent"})

        def shown(unit: Unit) -> list[tuple[str, str]]:
            sample = partial(_shaped_sample, self.bronze.sample, sampler, contract, parent, unit)
            return self.bronze.cache.answer(unit.sha256, unit.size, (asked, unit.shown), lambda: shown_in(sample()))

        senders = Senders.of(contract, *((ledger.held, units, None) if settled is None else (settled, units, shown)))
        if declared is None and samples and (own := samples[0].notes.declared):
            declared = own if len(units) == 1 else replace(own, key=())  # one file's key says nothing of several
        sample_of = partial(sampled, sampler)
        draft = start_draft(
            contract, declared, key, table, ledger, ledger.held, samples, sample_of, reloads_all, senders
        )
        return self._drafted(name, contract, found, opener, draft, parent, senders, declared, samples)

    def _committed_parent(self, of: Ledger) -> TableDraft | None:
        """Only its commit record is read, since erasing the parent's past removes the entries of that time."""
        if not (of.commit and of.commit.parent):
            return None
        ledger = Ledger(of.store, of.commit.parent_ledger)
        contract, above = ledger.contract, self._committed_parent(ledger)
        opener = above.opener if above else self.opener(contract)
        senders, sample_of = Senders.of(contract, (), (), None), partial(self.bronze.sample, opener)
        draft = start_draft(contract, None, (), None, ledger, (), (), sample_of, False, senders)
        return self._drafted(of.commit.parent, contract, (None, ledger), opener, draft, above, senders)

    def _drafted(
        self,
        name: str,
        contract: TableContract,
        found: tuple[Table | None, Ledger],
        opener: Opener,
        draft: Draft,
        parent: TableDraft | None,
        senders: Senders,
        declared: DeclaredTable | None = None,
        samples: Sequence[Sample] = (),
    ) -> TableDraft:
        (table, ledger), dropped = found, self.dropped_rows(name, found[1])
        key = self.mask_key(contract, [ledger]) or self.key_of(dropped, [ledger])
        own = opener, draft, key, declared, samples, dropped, parent, senders
        return TableDraft(self.dataset, name, contract, LiveFiles(table), ledger, *own)

    def key_of(self, dropped: DroppedRows | None, ledgers: Iterable[Ledger] = ()) -> MaskKey | None:
        """Rows that were dropped by a hashed column are told by its hashes, even once the mask is gone."""
        return (
            self._key(ledgers, "Rows were dropped by a hashed column") if dropped and dropped.needs_mask_key else None
        )

    def mask_key(self, contract: TableContract, ledgers: Iterable[Ledger]) -> MaskKey | None:
        is_needed = any(column.mask == "hash" for column in contract.columns.values())
        return self._key(ledgers, f"{self.dataset.shown_path} has `mask: hash`") if is_needed else None

    def _key(self, ledgers: Iterable[Ledger], cause: str) -> MaskKey:
        """It must be the one that the `ledgers` were hashed with, or the hashes would not join."""
        if not (secret := self.workspace.environment.get(_KEY_VARIABLE)):
            raise WrongMaskKey(
                f"{cause}, and {_KEY_VARIABLE} is not set. Set it in the environment or in .env to a long random "
                "text, and keep it: every later load needs the same one."
            )
        key = MaskKey(secret.encode(errors="surrogateescape"))
        if {ledger.commit.mask_key for ledger in ledgers if ledger.commit} - {None, key.fingerprint}:
            raise WrongMaskKey(
                f"{_KEY_VARIABLE} is not the key that {self.dataset.namespace} was hashed with, so new hashes would "
                "not match the old. Set it to that key."
            )
        return key


def _shaped_sample(
    sampled: Sampler, opener: Opener, contract: TableContract, parent: TableDraft | None, unit: Unit
) -> Sample:
    """The first rows that a file gives the table."""
    root = parent.root.contract if parent else contract
    sample = sampled(opener.with_settings(root.stated_for(sender_of(unit, root.scope))), unit)
    if not contract.reshapes:
        return sample
    columns = tuple(Column.of(title, column, contract.reader) for title, column in contract.columns.items())
    above = (parent.recipe(parent.root.senders.reading(unit)), parent.handed_down) if parent else ()
    recipe = Recipe("", columns, contract.unpivot, None, contract.parent, *above)
    return reshaped_sample(sample, recipe, contract.reader.nulls)


def _openers(
    sampled: Sampler, opener: Opener, contract: TableContract, found: tuple[Table | None, Ledger], units: Sequence[Unit]
) -> tuple[Opener, Opener]:
    """One for samples and one for whole files, with what the first files settle."""
    table, ledger = found
    units = [unit for unit in units if not (contract.senders and contract.stated_for(sender_of(unit, contract.scope)))]
    settled = header_rows(sampled, opener, ledger, units)
    if not is_undrafted(contract, table):  # a new table takes its names from the header as it was guessed
        opener = opener.with_settings(settled)
    else:
        samples = [sampled(opener, unit) for unit in spread(units)]
        opener = replace(opener, known_columns=keyed_lists(samples) or opener.known_columns)
        opener = opener.with_settings(whole_documents(samples))
    return opener, opener.with_settings(settled)


@contextmanager
def open_dataset(workspace: Workspace, dataset: Dataset, *, maps: bool, writes: bool) -> Iterator[OpenDataset]:
    """For a job that needs no source. `maps` runs the contract's profile, and `writes` stages beside the store."""
    with explained(), workspace.store.scratch() if writes else scratch_folder() as folder, unpacking(folder):
        mappers = mappers_of(workspace, dataset) if maps else None
        yield OpenDataset(workspace, dataset, Bronze(workspace.home(dataset), folder), mappers)


def dropped_rows_path(home: DatasetHome, name: str, ledger: Ledger) -> str | None:
    """A table that is started again, or emptied, goes on holding off the rows that were purged."""
    if ledger.commit:
        return ledger.commit.dropped_rows
    return path if home.store.size(home.store.url(path := home.purged_rows(name))) else None


def expected_headers(contract: TableContract) -> list[str]:
    """Readers take them for all of a file's, so an unpivoted table has none."""
    read = {name: one for name, one in contract.columns.items() if contract.is_read(name) and not contract.unpivot}
    read = {name: column for name, column in read.items() if name not in contract.captures}
    usual = {name: column for name, column in read.items() if not column.sparse}
    return [fold(column.header or name) for name, column in (usual or read).items()]
