"""Holds a table's rows against its ledger, and against a fresh reading of its files in bronze."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from lakegate.commit.decisions import Step
from lakegate.commit.definition import Definition
from lakegate.commit.entries import Entry
from lakegate.commit.live import LiveFiles
from lakegate.commit.row_sets import NO_ENTRY
from lakegate.conform.draft import Draft
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import fold
from lakegate.errors import LakegateError
from lakegate.gates.results import counted
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.store import plain
from lakegate.lake.workspace import Workspace
from lakegate.load.planning import needs_reload
from lakegate.load.request import DEFAULT_POLICIES, Observer
from lakegate.load.staging import Stager
from lakegate.load.table_load import TableLoad
from lakegate.load.workers import open_workers
from lakegate.proof.digests import Digest, HashedRows, hashed_rows
from lakegate.proof.findings import Finding
from lakegate.proof.inventory import LedgeredTable
from lakegate.proof.receipt import TableReceipt, table_receipt
from lakegate.readers.formats import MAPPED
from lakegate.sources.bronze import Bronze
from lakegate.sources.opening import Opener


@dataclass
class TableCheck:
    workspace: Workspace
    dataset: Dataset
    table: LedgeredTable
    findings: list[Finding] = field(default_factory=list)
    receipt: TableReceipt | None = None
    """None if the table cannot be read."""
    rows_compared: int = 0

    def run(self, rereadable: Sequence[Entry]) -> "TableCheck":
        """The values of the `rereadable` entries are compared too."""
        try:
            self.findings += self._missing_files()
            if not self.findings:
                with scratch_folder() as folder, hashed_rows(self.table, folder) as rows:
                    digests = rows.by_entry()
                    self.receipt = table_receipt(self.table, digests)
                    self.findings += self._miscounts(digests)
                    if rereadable:
                        self._compare_values(rows, rereadable, Bronze(self.workspace.home(self.dataset), folder))
        except FileNotFoundError as error:
            self._note(f"its file {error.filename or error} is missing")
        except LakegateError as error:
            self._note(str(error).removeprefix(f"{self.table.identifier} ").rstrip("."))
        return self

    def _note(self, problem: str) -> None:
        self.findings.append(Finding("table", self.table.identifier, problem))

    def _missing_files(self) -> list[Finding]:
        store, name = self.workspace.store, self.table.identifier
        sizes = {url: details["size"] for url, details in store.find(f"{self.table.table.location()}/data/")}
        problems = [
            f"its data file {plain(part.url)} {'was altered' if plain(part.url) in sizes else 'is missing'}"
            for part in LiveFiles(self.table.table).parts
            if (sizes[plain(part.url)] != part.size if plain(part.url) in sizes else not store.exists(part.url))
        ]
        return [Finding("table", name, problem) for problem in problems]

    def _miscounts(self, digests: Mapping[int, Digest]) -> Iterator[Finding]:
        store, name = self.workspace.store, self.table.identifier
        for entry in self.table.ledger.held:
            rows = digests[entry.number].rows if entry.number in digests else 0
            if rows != entry.rows_held:
                problem = f"has {counted(rows, 'row')} of {entry.unit.shown}; the ledger has {entry.rows_held:,}"
                yield Finding("table", name, problem)
        if NO_ENTRY in digests:
            yield Finding("table", name, f"has {counted(digests[NO_ENTRY].rows, 'row')} from no file that it holds")
        for path in sorted({path for entry in self.table.ledger.held for path in entry.rejects}):
            if not store.exists(store.url(path)):
                yield Finding("table", name, f"its file of rejected rows, {store.url(path)}, is missing")

    def _compare_values(self, rows: HashedRows, entries: Sequence[Entry], bronze: Bronze) -> None:
        load = self._reload_of(entries, bronze)
        if any(entry.unit.format == MAPPED for entry in entries):
            return self._not_compared("a profile's code made them, and may have changed since")
        if needs_reload(load):
            return self._not_compared("its files were read under different settings; --reload makes them one")
        with open_workers(self.workspace, bronze, dry_run=True) as workers:
            (staged,) = Stager(bronze, workers, Observer()).stage([load], "")
        if staged.definition.layout.schema != Definition.of(self.table.table).layout.schema:
            return self._not_compared("its files no longer give the table's columns")
        files = {entry.number: entry.unit.shown for entry in entries}
        for altered in rows.not_among(staged.parts()):
            if altered.entry in files:
                self._note(
                    f"differs from bronze in {counted(altered.rows, 'row')} of {files[altered.entry]}, first at line "
                    f"{altered.first_line}. `lakegate load {self.dataset.name} --reload` reads it again"
                )
        self.rows_compared = sum(entry.rows_held for entry in entries)
        return None

    def _not_compared(self, reason: str) -> None:
        self.findings.append(Finding("table", self.table.identifier, f"values not compared: {reason}", "warn"))

    def _reload_of(self, entries: Sequence[Entry], bronze: Bronze) -> TableLoad:
        """Under the contract that the table was committed with, whatever has been edited since."""
        ledger = self.table.ledger
        assert ledger.commit
        contract = TableContract.model_validate(ledger.commit.contract)
        expected = tuple(fold(column.header or name) for name, column in contract.columns.items() if not column.sparse)
        return TableLoad(
            self.dataset,
            self.table.name,
            contract,
            DEFAULT_POLICIES,
            LiveFiles(self.table.table),
            ledger,
            [Step(entry.unit, "reload", entry.slot, retires=(entry,)) for entry in entries],
            Opener(bronze.folder, contract.reader, expected),
            Draft(contract.columns, contract.reader),
        )
