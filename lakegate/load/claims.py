"""What a table wants kept of a file in bronze, and the extract that takes the place of a file with more than that."""

import io
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.commit.entries import Entry
from lakegate.commit.ledger import Ledger
from lakegate.commit.reading import ReadWith
from lakegate.conform.arrow_types import simplify
from lakegate.conform.batches import Batch, SourceChunk
from lakegate.conform.column import Column
from lakegate.conform.dropped_rows import DroppedRows
from lakegate.conform.matching import match_headers
from lakegate.conform.sifting import Sieve, Sifted, skipped_in, without
from lakegate.contracts.model import TableContract
from lakegate.cores import made_ahead
from lakegate.errors import UnreadableFile
from lakegate.load.open_dataset import OpenDataset
from lakegate.readers.chunks import CHUNK_BYTES, Chunk
from lakegate.readers.formats import FORMATS
from lakegate.readers.parquet.reader import ROW_HASHES
from lakegate.readers.passed_over import DROPPED_ROW
from lakegate.sources.extracts import DIGEST_NOTE, HASHES_NOTE, ExtractWriter, is_extract, notes_of
from lakegate.sources.opening import Opener, as_table


@dataclass(frozen=True, eq=False)
class Keeper:
    """A table, with what has been purged from it."""

    opened: OpenDataset
    name: str
    contract: TableContract
    rows: DroppedRows | None
    columns: Sequence[str]

    @classmethod
    def of(cls, opened: OpenDataset, name: str, ledger: Ledger) -> "Keeper":
        columns = ledger.commit.purged_columns if ledger.commit else ()
        return cls(opened, name, ledger.contract, opened.dropped_rows(name, ledger), columns).only_purged()

    def only_purged(self) -> "Keeper":
        """A dropped row that a purged column helps to tell counts as purged, since an extract could not tell it."""
        return replace(self, rows=self.rows and self.rows.only_purged(or_told_by=self.columns))


@dataclass(frozen=True)
class Claim:
    keeper: Keeper
    entry: Entry

    @cached_property
    def _contract(self) -> TableContract:
        return ReadWith.of(self.entry, self.keeper.contract).applied_to(self.keeper.contract)

    @cached_property
    def columns(self) -> list[Column]:
        return [Column.of(name, column, self._contract.reader) for name, column in self._contract.columns.items()]

    @cached_property
    def opener(self) -> Opener:
        return self.keeper.opened.opener(self._contract)

    @cached_property
    def sieve(self) -> Sieve | None:
        opened, rows = self.keeper.opened, self.keeper.rows
        return Sieve(rows, self.columns, self.opener.settings.nulls, opened.key_of(rows)) if rows else None

    def sources(self) -> Iterator[SourceChunk]:
        entry, path = self.entry, self.keeper.opened.bronze.path(self.entry.unit)
        chunks = self.opener.read(entry.unit, path)
        if entry.unit.size > CHUNK_BYTES and FORMATS[entry.unit.format].divisible:  # other readers keep to one thread
            chunks = made_ahead(chunks)
        return (SourceChunk(entry.number, entry.label, entry.unit, chunk) for chunk in chunks)

    def names(self, headers: Sequence[str]) -> list[str]:
        """The column of each header. A second spelling of a record's key is matched alone, as it would be loaded."""
        known = self._contract.columns
        return [
            column.name if column.name in known or not header else match_headers([header], self.columns)[0].name
            for header, column in zip(headers, match_headers(headers, self.columns), strict=True)
        ]

    def is_obscure(self, if_unreadable: bool = True) -> bool:
        """Whether it is a former version in which today's columns cannot show where the purged values are."""
        purged, found = set(self.keeper.columns), set[str]()
        if self.entry.is_current:
            return False
        try:
            for source in self.sources():
                found.update(self.names(Batch([source]).table.column_names))
                if self.sieve and self.sieve.may_hide_purged_rows(source):
                    return True
        except UnreadableFile:
            return if_unreadable
        return bool(purged) and not (found <= self._contract.columns.keys() and purged & found)


@dataclass
class Extracting:
    """Cuts one file down to what its claims want."""

    opened: OpenDataset
    sha256: str
    claims: Sequence[Claim]
    warnings: dict[str, None] = field(default_factory=dict)
    _has_cut: bool = False
    _is_disputed: bool = False

    def replace_file(self, always: bool) -> list[str]:
        """Unless `always`, a file that loses nothing stays as it is. It returns any warnings."""
        bronze, path = self.opened.bronze, self.opened.bronze.folder / uuid.uuid4().hex
        with ExtractWriter(path) as extract:
            for claims in self._by_unit():
                first, unit = claims[0], claims[0].entry.unit
                if not first.entry.is_current and bronze.lacks(unit):
                    continue
                if all(claim.is_obscure() for claim in claims):
                    self._has_cut = True
                    self.warnings[
                        f"A former version of {unit.shown} does not fit the columns, so all of it is erased."
                    ] = None
                    continue
                extract.add(unit, (self._cut(source, claims) for source in first.sources()))
                for name, content in _notes(first, bronze.path(unit)):
                    extract.note(unit, name, content)
        if self._has_cut or bronze.has_extract(self.sha256) or (always and not self._is_disputed):
            bronze.replace_by_extract(self.sha256, path)
        return list(self.warnings)

    def _by_unit(self) -> list[list[Claim]]:
        """For each unit one claim of each table, with those that count first."""
        found: dict[tuple[str, str], dict[str, Claim]] = defaultdict(dict)
        for claim in sorted(self.claims, key=lambda claim: (not claim.entry.counts, not claim.entry.is_current)):
            found[claim.entry.unit.place].setdefault(claim.keeper.name, claim)
        return [list(claims.values()) for claims in found.values()]

    def _cut(self, source: SourceChunk, claims: Sequence[Claim]) -> Chunk:
        """Only what all of the tables have purged can go. Columns become null, so that the others keep their places."""
        chunk, data = source.chunk, as_table(source.chunk.data, source.chunk.records_kind, source.unit)
        lines = [claim.sieve.sift(source) if claim.sieve else Sifted() for claim in claims]
        places = [_purged_places(claim, data.column_names) for claim in claims]
        sifted, blanked = lines[0].shared_with(*lines[1:]), set.intersection(*places)
        if any(one != sifted for one in lines) or any(one != blanked for one in places):
            self._dispute(min(zip(claims, lines, places, strict=True), key=_purged_count)[0])
        if all(claim.keeper.columns for claim in claims):  # nobody can tell which column a broken row's text is of
            loose = (row.line for row in (*chunk.rejects, *skipped_in(chunk)) if row.reason != DROPPED_ROW)
            sifted = sifted.joined(Sifted(mentioning=frozenset(loose)))
        self._has_cut |= any(sifted) or bool(blanked)
        # Simple arrays, since views can share their memory with other columns.
        arrays = [
            pa.nulls(len(data), pa.string()) if place in blanked else simplify(cells.combine_chunks())
            for place, cells in enumerate(data.columns)
        ]
        schema = pa.schema(column.with_type(array.type) for column, array in zip(data.schema, arrays, strict=True))
        return without(replace(chunk, data=pa.table(arrays, schema=schema)), sifted)

    def _dispute(self, claim: Claim) -> None:
        self._is_disputed = True
        self.warnings[given_too(claim)] = None


def given_too(claim: Claim) -> str:
    name, shown = claim.keeper.name, claim.keeper.opened.dataset.identifier(claim.keeper.name)
    return f"{claim.entry.unit.shown} stays in bronze, since {shown} was given it too. Purge it from {name}."


def _purged_places(claim: Claim, headers: Sequence[str]) -> set[int]:
    names = claim.names(headers) if claim.keeper.columns else ()
    return {place for place, name in enumerate(names) if name in claim.keeper.columns}


def _purged_count(wanted: tuple[Claim, Sifted, set[int]]) -> int:
    return sum(map(len, wanted[1])) + len(wanted[2])


def _notes(claim: Claim, path: Path) -> Iterator[tuple[str, bytes]]:
    """The hashes by which later loads tell what is new in a database, and that a part of a file has not changed."""
    unit, kind = claim.entry.unit, FORMATS[claim.entry.unit.format]
    if is_extract(unit, path):
        yield from notes_of(path, unit).items()
    elif unit.from_database and ROW_HASHES[0] in pq.read_schema(path).names:
        pq.write_table(pq.read_table(path, columns=list(ROW_HASHES)), hashes := io.BytesIO())
        yield HASHES_NOTE, hashes.getvalue()
    elif unit.member or kind.is_container or kind.enveloped:
        yield DIGEST_NOTE, claim.opener.digest(unit, path).encode()


def claims_by_file(keepers: Mapping[Keeper, Sequence[Entry]]) -> dict[str, list[Claim]]:
    """A list's table makes none: it has only what its parent has."""
    found: dict[str, list[Claim]] = defaultdict(list)
    for keeper, entries in keepers.items():
        for entry in (entry for entry in entries if entry.has_file and not keeper.contract.parent):
            found[entry.unit.sha256].append(Claim(keeper, entry))
    return found
