"""Compares a table's rows with its ledger, and with a fresh reading of its files in bronze."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lakegate.commit.definition import Definition
from lakegate.commit.entries import READING_RULES, Entry
from lakegate.commit.live import LiveFiles
from lakegate.commit.other_writers import edited_elsewhere
from lakegate.commit.reading import is_read_otherwise
from lakegate.commit.row_sets import NO_ENTRY
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.gates.results import counted, listed
from lakegate.lake.parts import DataPart
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.store import Store, plain, side_by_side
from lakegate.lake.workspace import Workspace
from lakegate.load.drafting import with_table_columns
from lakegate.load.masking import WrongMaskKey
from lakegate.load.staging import StagedTable
from lakegate.proof.digests import Digest, RowHashes
from lakegate.proof.findings import Finding
from lakegate.proof.from_bronze import FromBronze, remake
from lakegate.proof.inventory import LedgeredTable
from lakegate.proof.receipt import TableReceipt, table_receipt
from lakegate.readers.formats import MAPPED


@dataclass(frozen=True)
class TableCheck:
    findings: Sequence[Finding]
    rows: int
    rows_compared: int
    receipt: TableReceipt | None = None


def check_table(
    workspace: Workspace,
    dataset: Dataset,
    damaged: Collection[str],
    quick: bool,
    with_receipt: bool,
    table: LedgeredTable,
) -> TableCheck:
    """Unless `quick`, values are compared too, except those of files whose bronze copies are `damaged`."""
    home, parts = workspace.home(dataset), LiveFiles(table.table).parts
    if problems := list(filter(None, side_by_side(partial(_damage, workspace.store), parts))):
        raise LakegateError("; ".join(listed(problems)))
    sound = [e for e in table.ledger.held if e.rows_held and home.bronze(e.unit.sha256, e.unit.name) not in damaged]
    with scratch_folder() as folder:
        hashes, compared = RowHashes(table, parts, folder), 0
        rows = sum(digest.rows for digest in hashes.by_entry.values())
        findings: list[Finding] = []
        try:
            if table.commit.history_of:
                compares = not (quick or damaged)
                faults = _history_faults(workspace, dataset, table, hashes, folder if compares else None)
                findings, compared = [Finding("table", table.identifier, one) for one in faults], rows * compares
            else:
                findings += [Finding("table", table.identifier, one) for one in _miscounts(table, hashes.by_entry)]
            if sound and not quick:
                with _read_again(workspace, dataset, table, sound) as staged:
                    lacking = hashes.not_among(RowHashes(table, staged.parts, folder))
                findings += _altered(dataset, table, sound, lacking or _gained(sound, staged))
                compared = sum(entry.rows_held for entry in sound)
        except (_Incomparable, UnreadableFile, WrongMaskKey) as reason:
            if isinstance(reason, UnreadableFile) and all(entry.reading_rules == READING_RULES for entry in sound):
                raise
            findings.append(Finding("table", table.identifier, f"values not compared: {reason}".rstrip("."), "warn"))
    return TableCheck(findings, rows, compared, table_receipt(table) if with_receipt else None)


def _history_faults(
    workspace: Workspace, dataset: Dataset, table: LedgeredTable, hashes: RowHashes, folder: Path | None
) -> Iterator[str]:
    """Given a `folder`, it also makes the history again there, from the files of the table that it follows."""
    rows = sum(digest.rows for digest in hashes.by_entry.values())
    if rows != table.commit.rows_total:
        yield f"has {counted(rows, 'row')}; the ledger has {table.commit.rows_total:,}"
    elif folder and rows:
        _, parts = remake(workspace, dataset, table.name, table.ledger, table.table, folder)
        if RowHashes(table, parts, folder).by_entry != hashes.by_entry:
            yield f"differs from the history that the files of {table.commit.history_of} in bronze give"


class _Incomparable(Exception):
    """Bronze cannot be expected to give the table's values."""


def _damage(store: Store, part: DataPart) -> str | None:
    size = (part.store or store).size(part.url)
    return None if size == part.size else f"its data file {plain(part.url)} {'was altered' if size else 'is missing'}"


def _miscounts(table: LedgeredTable, digests: Mapping[int, Digest]) -> Iterator[str]:
    store = table.ledger.store
    for entry in table.ledger.held:
        rows = digests[entry.number].rows if entry.number in digests else 0
        if rows != entry.rows_held:
            yield f"has {counted(rows, 'row')} of {entry.unit.shown}; the ledger has {entry.rows_held:,}"
    if NO_ENTRY in digests:
        yield f"has {counted(digests[NO_ENTRY].rows, 'row')} from no file that it holds"
    for url in sorted({store.url(path) for entry in table.ledger.held for path in entry.rejects}):
        if not store.exists(url):
            yield f"its file of rejected rows, {url}, is missing"


def _gained(entries: Sequence[Entry], staged: StagedTable) -> list[tuple[int, int, None]]:
    """The files in which earlier reading rules found fewer good rows, with the difference."""
    return [
        (entry.number, more, None)
        for entry in entries
        if entry.reading_rules < READING_RULES and (now := staged.file_counts.get(entry.number))
        if (more := now.read - now.rejected - (entry.rows_read - entry.rows_rejected)) > 0
    ]


def _altered(
    dataset: Dataset, table: LedgeredTable, entries: Sequence[Entry], lacking: Sequence[tuple[int, int, int | None]]
) -> Iterator[Finding]:
    by_number = {entry.number: entry for entry in entries}
    edited = edited_elsewhere(table.table)
    for number, rows, line in lacking:
        if entry := by_number.get(number):
            where = f"{counted(rows, 'row')} of {entry.unit.shown}" + (f", first at line {line}" if line else "")
            remedy = f"`lakegate load {dataset.name} --reload{' --discard-edits' * edited}` reads it again"
            if entry.reading_rules == READING_RULES or (edited and line):
                yield Finding("table", table.identifier, f"differs from bronze in {where}. {remedy}")
            else:
                problem = f"was loaded by an earlier lakegate, and this one reads {where}, differently. {remedy}"
                yield Finding("table", table.identifier, problem, "warn")


@contextmanager
def _read_again(
    workspace: Workspace, dataset: Dataset, table: LedgeredTable, entries: Sequence[Entry]
) -> Iterator[StagedTable]:
    """Stages the files under the contract that the table was committed with, whatever has been edited since."""
    if any(entry.unit.format == MAPPED for entry in entries):
        raise _Incomparable("a profile's code made them, and may have changed since")
    if is_read_otherwise(table.ledger, table.contract):
        raise _Incomparable("its files were read under different settings; --reload reads them all alike")
    source = FromBronze(workspace, dataset, table.name, table.ledger, table.table)
    with source.staged(with_table_columns(table.contract, table.table, table.ledger), entries) as (staged, _):
        if staged.load.definition.layout.schema != Definition.of(table.table).layout.schema:
            if all(entry.reading_rules == READING_RULES for entry in entries):
                raise _Incomparable("its files no longer give the table's columns")
            raise _Incomparable(
                "it was loaded by an earlier lakegate, and this one reads its files differently, with other columns "
                f"or types. `lakegate load {dataset.name} --reload --on-drift evolve` reads them again"
            )
        yield staged
