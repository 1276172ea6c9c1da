"""Compares a table's rows with its ledger, and with a fresh reading of its files in bronze."""

import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import pyarrow as pa

from lakegate.commit.earlier_rules import ReadOtherwise, read_by_earlier_rules
from lakegate.commit.entries import READING_RULES, Entry
from lakegate.commit.other_writers import edited_elsewhere
from lakegate.commit.row_ids import places_by
from lakegate.commit.row_sets import NO_ENTRY
from lakegate.conform.masks import WrongMaskKey
from lakegate.contracts.files import Dataset
from lakegate.contracts.names import SOURCE_FILE, SOURCE_SHA256
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.gates.results import counted, listed
from lakegate.lake.duck import connect
from lakegate.lake.failures import explained
from lakegate.lake.parts import DataPart
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.store import Store, plain, side_by_side
from lakegate.lake.workspace import Workspace
from lakegate.load.drafting import with_table_columns
from lakegate.load.rows import StagedFiles
from lakegate.proof.findings import Finding
from lakegate.proof.from_bronze import FromBronze
from lakegate.proof.inventory import LedgeredTable, find_table
from lakegate.readers.chunks import LINE_MASK
from lakegate.readers.formats import MAPPED

_HASHED = pa.schema({"_entry": pa.int64(), "_line": pa.int64(), "_hash": pa.uint64()})
_NOT_COMPARED = "values not compared: {}. --quick checks only files and counts"


class TableCheck:
    """One table's findings. Unless `quick`, values are compared too, except where a copy in `bronze` has a finding."""

    def __init__(
        self,
        workspace: Workspace,
        dataset: Dataset,
        bronze: Mapping[str, Finding | None],
        quick: bool,
        table: LedgeredTable,
    ) -> None:
        damaged = {url for url, finding in bronze.items() if finding}
        self._source = FromBronze(
            workspace, dataset, table.name, table.ledger, table.table, intact=bronze.keys() - damaged
        )
        self._table = table
        self._reload = f"lakegate load {dataset.name} --reload"
        home, held = workspace.home(dataset), table.ledger.held
        if problems := list(filter(None, side_by_side(partial(_damage, workspace.store), table.live.parts))):
            raise LakegateError("; ".join(listed(problems)))
        sound = [e for e in held if e.rows_held and home.bronze(e.unit.sha256, e.unit.name) not in damaged]
        with scratch_folder() as folder:
            hashes = _RowHashes(table, table.live.parts, folder)
            self.findings: list[Finding] = []
            self.rows, self.rows_compared = hashes.counts.total(), 0
            # A file that newer rules read differently is no fault of the table.
            severity: Literal["fail", "warn"] = "warn" if read_by_earlier_rules(sound) else "fail"
            try:
                if table.commit.history_of:
                    self._check_history(hashes, folder, compares=not (quick or damaged))
                else:
                    self._check_counts(hashes.counts)
                if sound and not quick and (obstacle := self._compare_values(sound, hashes, folder)):
                    self._note(_NOT_COMPARED.format(obstacle), severity)
            except (UnreadableFile, WrongMaskKey, ReadOtherwise) as reason:
                if isinstance(reason, UnreadableFile) and all(entry.reading_rules == READING_RULES for entry in sound):
                    raise
                self._note(
                    _NOT_COMPARED.format(str(reason).rstrip(".")),
                    "fail" if isinstance(reason, WrongMaskKey) else severity,
                )

    def _note(self, problem: str, severity: Literal["fail", "warn"] = "fail") -> None:
        self.findings.append(Finding("table", self._table.identifier, problem, severity))

    def _check_history(self, hashes: "_RowHashes", folder: Path, compares: bool) -> None:
        commit = self._table.commit
        if self.rows != commit.rows_total:
            self._note(f"has {counted(self.rows, 'row')}; the ledger has {commit.rows_total:,}")
        elif compares and self.rows:
            _, parts = self._source.remake(folder)
            if _RowHashes(self._table, parts, folder).sums != hashes.sums:
                main = find_table(self._source.workspace.catalog, f"{self._table.namespace}.{commit.history_of}")
                severity: Literal["fail", "warn"] = "warn" if read_by_earlier_rules(main.given) else "fail"
                self._note(f"differs from the history that the files of {main.name} in bronze give", severity)
        self.rows_compared = self.rows if compares else 0

    def _check_counts(self, counts: Counter[int]) -> None:
        store, held = self._table.ledger.store, self._table.ledger.held
        for entry in held:
            if (rows := counts[entry.number]) != entry.rows_held:
                self._note(f"has {counted(rows, 'row')} of {entry.unit.shown}; the ledger has {entry.rows_held:,}")
        if counts[NO_ENTRY]:
            self._note(f"has {counted(counts[NO_ENTRY], 'row')} from no file that it holds")
        for url in sorted({store.url(path) for entry in held for path in entry.rejects}):
            if not store.exists(url):
                self._note(f"its file of rejected or skipped lines, {url}, is missing")

    def _compare_values(self, entries: Sequence[Entry], hashes: "_RowHashes", folder: Path) -> str | None:
        """Reads the files under the contract that the table was committed with, or says why that would not help."""
        table = self._table
        with self._source.staged(with_table_columns(table.contract, table.table, table.ledger), entries) as staged:
            now, then = staged.table.definition.layout.schema, table.definition.layout.schema
            if (now.names, now.types) != (then.names, then.types):  # another engine may have made a field required
                if all(entry.reading_rules == READING_RULES for entry in entries):
                    return "its files no longer give the table's columns"
                return (
                    "it was loaded by an earlier lakegate, and this one reads its files differently, with other "
                    f"columns or types. `{self._reload} --on-drift evolve` reads them again"
                )
            lacking = hashes.not_among(_RowHashes(table, staged.parts, folder))
        by_number, edited = {entry.number: entry for entry in entries}, edited_elsewhere(table.table)
        remedy = f"`{self._reload}{' --discard-edits' * edited}` reads it again"
        for number, rows, line in lacking or _gained(entries, staged):
            if entry := by_number.get(number):
                where = f"{counted(rows, 'row')} of {entry.unit.shown}" + (f", first at line {line}" if line else "")
                if entry.unit.format == MAPPED:
                    self._note(f"differs in {where}, from what the profile gives now. {remedy}")
                elif entry.reading_rules == READING_RULES or (edited and line):
                    self._note(f"differs from bronze in {where}. {remedy}")
                else:
                    cause = "was loaded by an earlier lakegate"
                    self._note(f"{cause}, and this one reads {where}, differently. {remedy}", "warn")
        for entry in (entry for entry in entries if entry.reading_rules == READING_RULES):
            if (skipped := staged.file_counts[entry.number].skipped) != entry.lines_skipped:
                found = f"{entry.unit.shown} has {counted(skipped, 'skipped line')}"
                self._note(f"{found}; the ledger has {entry.lines_skipped:,}. {remedy}")
        self.rows_compared = sum(entry.rows_held for entry in entries)
        return None


class _RowHashes:
    """The ledger entry, line and hash of each row, in a file. They are far quicker than digests, but last one run."""

    def __init__(self, table: LedgeredTable, parts: Sequence[DataPart], folder: Path) -> None:
        columns = [name for name in table.live.schema.names if name not in (SOURCE_FILE, SOURCE_SHA256)]
        self._path = folder / f"{uuid.uuid4().hex}.arrows"
        self.counts, sums = Counter[int](), Counter[int]()
        try:
            with explained(), pa.ipc.new_stream(self._path, _HASHED) as file:
                for rows in table.row_set(parts).stream(hashed=columns):
                    file.write_batch(rows.select(_HASHED.names))
                    for entry, places in places_by(rows["_entry"].to_numpy()):
                        self.counts[entry] += len(places)
                        sums[entry] += int(rows["_hash"].to_numpy()[places].sum())
        except pa.ArrowException as error:
            raise LakegateError(str(error).partition("\n")[0]) from None
        self.sums = {(entry, count, sums[entry] % 2**64) for entry, count in self.counts.items()}

    def not_among(self, others: "_RowHashes") -> Sequence[tuple[int, int, int | None]]:
        """For each entry with rows that `others` lacks: its number, how many there are, and the line of the first."""
        if not (unlike := [entry for entry, _, _ in self.sums - others.sums]):
            return []
        with connect(self._path.parent) as sql, self._path.open("rb") as ours, others._path.open("rb") as theirs:
            sql.register("ours", pa.ipc.open_stream(ours))
            sql.register("theirs", pa.ipc.open_stream(theirs))
            rows = f"SELECT _entry, _line, _hash FROM {{}} WHERE _entry IN ({', '.join(map(str, unlike))})".format
            return sql.execute(f"""
                SELECT _entry, count(*), min(_line & {LINE_MASK}) FROM ({rows("ours")} EXCEPT ALL {rows("theirs")})
                GROUP BY ALL ORDER BY ALL
            """).fetchall()


def _damage(store: Store, part: DataPart) -> str | None:
    size = (part.store or store).size(part.url)
    return None if size == part.size else f"its data file {plain(part.url)} {'was altered' if size else 'is missing'}"


def _gained(entries: Sequence[Entry], staged: StagedFiles) -> Iterator[tuple[int, int, None]]:
    """The files in which earlier reading rules found fewer good rows, with the difference."""
    for entry in entries:
        now = staged.file_counts.get(entry.number) if entry.reading_rules < READING_RULES else None
        if now and (more := now.read - now.rejected - (entry.rows_read - entry.rows_rejected)) > 0:
            yield entry.number, more, None
