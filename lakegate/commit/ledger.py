"""Reads and writes a table's ledger: immutable files beside bronze, which an Iceberg commit names."""

import io
import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise, takewhile
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.commit.column_edits import ColumnEdits
from lakegate.commit.entries import LEDGER_FORMAT, Commit, Entry
from lakegate.contracts.model import TableContract
from lakegate.errors import LakegateError
from lakegate.lake.layout import DatasetHome
from lakegate.lake.store import Store
from lakegate.migration.ledgers import upgraded_entries, upgraded_record
from lakegate.sources.units import Unit

if TYPE_CHECKING:
    from pyiceberg.table import Table

LEDGER_PROPERTY = "lakegate.ledger"
_TEXTS = ("rejects", "feeds", "digests")
_TYPES = {
    **dict.fromkeys(("corrected", "overwritten", "whole", "by_flag", "from_database", "is_increment"), pa.bool_()),
    **dict.fromkeys(("number", "size", "page", "reading_rules", "lines_skipped"), pa.int64()),
    **dict.fromkeys(_TEXTS, pa.list_(pa.string())),
    "date": pa.date32(),
}
_OWN_FIELDS = [name for name in Entry._fields if name != "unit"]
_SEGMENT = pa.schema(
    (name, pa.int64() if name.startswith("rows_") else _TYPES.get(name, pa.string()))
    for name in (*Unit._fields, *_OWN_FIELDS)
)


@dataclass(frozen=True)
class Ledger:
    store: Store
    path: str | None = None
    """Its latest commit record, relative to the store; None for a table that was given nothing."""

    @classmethod
    def of(cls, store: Store, table: "Table | None") -> "Ledger":
        if table is None:
            return cls(store)
        # Snapshots come first: if another engine rolls the table back, the ledger goes back with it.
        snapshot = table.current_snapshot()
        while snapshot:
            if path := snapshot.summary and snapshot.summary[LEDGER_PROPERTY]:
                return cls(store, path)
            snapshot = table.snapshot_by_id(snapshot.parent_snapshot_id) if snapshot.parent_snapshot_id else None
        return cls(store, table.properties.get(LEDGER_PROPERTY))

    @property
    def home(self) -> DatasetHome:
        """Of its dataset. A record's path ends in `ledger/<table>/<name>`."""
        assert self.path
        return DatasetHome(self.store, self.path.rsplit("/", 3)[0])

    @cached_property
    def commit(self) -> Commit | None:
        if self.path is None:
            return None
        with self._reading(self.path) as content:
            record = json.loads(content)
            if record["format"] > LEDGER_FORMAT:
                raise LakegateError(f"{self.store.url(self.path)} was written by a later lakegate. Upgrade this one.")
            return Commit.model_validate(record if record["format"] == LEDGER_FORMAT else upgraded_record(record))

    @cached_property
    def contract(self) -> TableContract:
        """The table's contract at its last commit."""
        return TableContract.model_validate(self.commit.contract if self.commit else {})

    @cached_property
    def entries(self) -> list[Entry]:
        """In the order that the table was given them."""
        if self.path and self.commit and self.commit.format < LEDGER_FORMAT:
            return self._upgraded(self.path, self.commit)
        return self._merged(self.commit.segments if self.commit else (), ())

    def _upgraded(self, path: str, commit: Commit) -> list[Entry]:
        def record_at(path: str) -> Any:
            with self._reading(path) as content:
                return json.loads(content)

        stored: dict[int, Any] = {}
        for segment, _ in commit.segments:
            with self._reading(segment) as content:
                stored |= {entry["number"]: entry for entry in _read(content).to_pylist()}
        entries = upgraded_entries([stored[number] for number in sorted(stored)], path, record_at)
        defaults = Unit._field_defaults | Entry._field_defaults
        return list(_decode(pa.Table.from_pylist([defaults | entry for entry in entries], _SEGMENT)))

    @cached_property
    def held(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.state == "held"]

    @property
    def next_number(self) -> int:
        return self.entries[-1].number + 1 if self.entries else 0

    def history(self) -> Iterator[tuple["Ledger", Commit]]:
        """The ledger as of each commit, newest first."""
        ledger = self
        while commit := ledger.commit:
            yield ledger, commit
            ledger = Ledger(self.store, commit.previous)

    def standing(self) -> Iterator[tuple["Ledger", Commit]]:
        """The part of the history that made the table what it is: the loads and drops that no rollback took back."""
        ledger = self
        while commit := ledger.commit:
            if commit.kind != "rollback":
                yield ledger, commit
            ledger = Ledger(self.store, commit.restores if commit.kind == "rollback" else commit.previous)

    @property
    def last_load(self) -> str | None:
        """The path of the newest standing load's commit. Ledgers that share it stand for the same rows."""
        return self.commit.restores if self.commit and self.commit.kind == "rollback" else self.path

    @cached_property
    def standing_commit(self) -> Commit | None:
        """The commit record of the newest load that no rollback took back."""
        return self.commit if self.last_load == self.path else Ledger(self.store, self.last_load).commit

    def erasing_since(self, earlier: "Ledger") -> Commit | None:
        """The newest commit since an earlier ledger that erased the table's past: a purge, or a load that masks."""
        history = chain((ledger for ledger, _ in self.history()), [Ledger(self.store)])
        for ledger, before in takewhile(lambda pair: pair[0].path != earlier.path, pairwise(history)):
            assert ledger.commit
            edits = ColumnEdits(before.contract, ledger.contract)
            masks = edits.newly_masked or any(new.mask for _, new in edits.remasked.values())
            if ledger.commit.kind == "purge" or (ledger.commit.kind == "load" and masks):
                return ledger.commit
        return None

    def extended(self, folder: str, commit: Commit, entries: Sequence[Entry], base: "Ledger | None" = None) -> "Ledger":
        """Writes the next commit record into `folder`: the entries of `base` (or this ledger), then `entries`.

        Nothing refers to the result until an Iceberg commit does.
        """
        start = (base or self).commit
        segments = list(start.segments if start else ())
        if start and start.format < LEDGER_FORMAT:
            segments, entries = [], [*(base or self).entries, *entries]
        name = f"{folder}/{commit.load_id}-{uuid.uuid4().hex[:8]}"
        # Absorbing segments no longer than the new one keeps their number logarithmic.
        absorbed: list[tuple[str, int]] = []
        while entries and segments and segments[-1][1] <= len(entries) + sum(length for _, length in absorbed):
            absorbed.insert(0, segments.pop())
        if merged := self._merged(absorbed, entries):
            write_segment(self.store, f"{name}.parquet", merged)
            segments.append((f"{name}.parquet", len(merged)))
        record = commit.model_copy(update={"format": LEDGER_FORMAT, "previous": self.path, "segments": tuple(segments)})
        self.store.write(self.store.url(f"{name}.json"), record.model_dump_json(indent=1).encode())
        return Ledger(self.store, f"{name}.json")

    def _merged(self, segments: Sequence[tuple[str, int]], newest: Sequence[Entry]) -> list[Entry]:
        entries: dict[int, Entry] = {}
        for path, _ in segments:
            with self._reading(path) as content:
                entries |= {entry.number: entry for entry in _decode(_read(content))}
        entries |= {entry.number: entry for entry in newest}
        return [entries[number] for number in sorted(entries)]

    @contextmanager
    def _reading(self, path: str) -> Iterator[bytes]:
        """The content of one of its files. A failure to decode that is reported as damage."""
        url = self.store.url(path)
        try:
            content = self.store.read(url)
        except FileNotFoundError:
            raise LakegateError(
                f"The ledger file {url} is missing, so it is unknown which files the table holds. "
                "Restore it, or check that storage.url is the store that this catalog was loaded with."
            ) from None
        try:
            yield content
        except (ValueError, KeyError, TypeError, OSError):
            raise LakegateError(f"The ledger file {url} is damaged. Restore it from a backup.") from None


def write_segment(store: Store, path: str, entries: Sequence[Entry]) -> None:
    store.write(store.url(path), _encode(entries))


def read_segment(store: Store, path: str) -> list[Entry]:
    return Ledger(store)._merged([(path, 0)], ())


def _encode(entries: Sequence[Entry]) -> bytes:
    rows = ((*entry.unit[:-1], json.dumps(entry.unit.values), entry.number, *entry[2:]) for entry in entries)
    encoded = io.BytesIO()
    pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), schema=_SEGMENT), encoded, compression="zstd")
    return encoded.getvalue()


def _read(encoded: bytes) -> pa.Table:
    return pq.ParquetFile(pa.py_buffer(encoded)).read(use_threads=False)


def _decode(segment: pa.Table) -> Iterator[Entry]:
    columns = {"captured": [""] * len(segment)} | segment.to_pydict()
    values = {text: tuple(map(tuple, json.loads(text))) for text in set(columns["values"])}
    columns["values"] = [values[text] for text in columns["values"]]
    columns |= {name: list(map(tuple, columns[name])) for name in _TEXTS}
    columns["unit"] = list(map(Unit._make, zip(*(columns[name] for name in Unit._fields), strict=True)))
    return map(Entry._make, zip(*(columns[name] for name in Entry._fields), strict=True))
