"""The rejected rows and skipped lines that a ledger's entries point to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakegate.commit.entries import Entry
from lakegate.commit.row_ids import row_ids
from lakegate.lake.store import Store


def is_staged(path: str) -> bool:
    """Until a load is published, its entries' `rejects` are whole URLs."""
    return path.startswith("/") or "://" in path


def rejected_rows(store: Store, entries: Iterable[Entry]) -> Iterator[tuple[Entry, pa.Table]]:
    return _of_kind(store, (entry for entry in entries if entry.rows_rejected), skipped=False)


def skipped_rows(store: Store, entries: Iterable[Entry]) -> Iterator[tuple[Entry, pa.Table]]:
    return _of_kind(store, (entry for entry in entries if entry.lines_skipped), skipped=True)


def _of_kind(store: Store, entries: Iterable[Entry], skipped: bool) -> Iterator[tuple[Entry, pa.Table]]:
    for entry, rows in left_out_rows(store, entries):
        yield entry, rows.filter(pc.equal(rows["skipped"], skipped)) if "skipped" in rows.column_names else rows


def left_out_rows(store: Store, entries: Iterable[Entry]) -> Iterator[tuple[Entry, pa.Table]]:
    """Both kinds."""
    files: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        for path in entry.rejects:
            files[path].append(entry)
    for path, owners in files.items():
        rows = pq.ParquetFile(pa.py_buffer(store.read(path if is_staged(path) else store.url(path)))).read()
        for entry in owners:
            yield (
                entry,
                rows.filter(pc.and_(pc.equal(rows["file"], entry.label), pc.equal(rows["sha256"], entry.unit.sha256))),
            )


def ids_of(left_out: pa.Table) -> pa.Array | pa.ChunkedArray:
    return row_ids(left_out["line"], left_out["item"] if "item" in left_out.column_names else None)


def rejected_lines(store: Store, entries: Iterable[Entry], with_skipped: bool = False) -> pa.Table:
    schema = pa.schema({"_entry": pa.int64(), "_line": pa.int64()})
    found = [
        pa.table([pa.repeat(entry.number, len(rows)), ids_of(rows)], schema=schema)
        for entry, rows in (left_out_rows if with_skipped else rejected_rows)(store, entries)
    ]
    return pa.concat_tables([schema.empty_table(), *found])
