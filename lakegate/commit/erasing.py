"""Erases the plain values that a table kept from before one of its columns was masked.

The commit that brings the mask also sets a property, and the last step here removes it. So if this is killed, the
next load does it again.
"""

import io
import json
from collections.abc import Collection
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import Table, update

from lakegate.commit import expiry
from lakegate.commit.journal import PROGRESS_LOG
from lakegate.commit.ledger import Ledger
from lakegate.commit.snapshot import MASKED_AT_PROPERTY
from lakegate.errors import LakegateError
from lakegate.lake.catalog import Catalog
from lakegate.lake.iceberg_io import store_of
from lakegate.lake.layout import DatasetHome
from lakegate.readers.chunks import Reject
from lakegate.sources.opening import withheld


def erase_plain_values(catalog: Catalog, home: DatasetHome, identifier: str) -> None:
    table = catalog.table(identifier)
    if table is None or MASKED_AT_PROPERTY not in table.properties:
        return
    name, sequence = identifier.rpartition(".")[2], int(table.properties[MASKED_AT_PROPERTY])
    earlier = [snapshot.snapshot_id for snapshot in table.snapshots() if (snapshot.sequence_number or 0) < sequence]
    obstacles = [f"the tag or branch {label}" for label, ref in table.refs().items() if ref.snapshot_id in earlier]
    if not expiry.may_delete(table):
        obstacles.append("the property gc.enabled=false")
    if obstacles:
        raise LakegateError(
            f"{identifier} is masked now, but {obstacles[0]} keeps earlier snapshots, which have the plain values. "
            "Remove it and load again."
        )
    ledger = Ledger.of(home.store, table)
    _withhold_rejects(home, name, ledger.contract.masks)
    withhold_errors(home, "(withheld: it may quote masked values)", name)
    _remove_tombstones(ledger)
    _remove_files(table, earlier)
    expiry.expire(catalog, table, earlier)
    table = catalog.table(identifier) or table
    if table.properties.get(MASKED_AT_PROPERTY) == str(sequence):
        expiry.commit_updates(catalog, table, update.RemovePropertiesUpdate(removals=[MASKED_AT_PROPERTY]))


def _remove_files(table: Table, snapshot_ids: Collection[int]) -> None:
    """Data files go before the manifests that list them, so that a second run still finds what is left."""
    doomed: dict[str, int] = {}
    needed: set[str] = set()
    for snapshot in table.snapshots():
        files = {snapshot.manifest_list: 2}
        with suppress(FileNotFoundError):
            for manifest in snapshot.manifests(table.io):
                files[manifest.manifest_path] = 1
                with suppress(FileNotFoundError):
                    files |= {entry.data_file.file_path: 0 for entry in manifest.fetch_manifest_entry(table.io)}
        if snapshot.snapshot_id in snapshot_ids:
            doomed |= files
        else:
            needed |= files.keys()
    for url in sorted(doomed.keys() - needed, key=doomed.__getitem__):
        store_of(table).remove(url)


def _remove_tombstones(ledger: Ledger) -> None:
    """They have the keys of deleted rows. The commit that brought the mask made its own from bronze."""
    masks = ledger.contract.masks.items()
    for earlier, commit in ledger.history():
        for path, _ in commit.tombstones if not masks <= earlier.contract.masks.items() else ():
            if ledger.commit and path not in dict(ledger.commit.tombstones):
                ledger.store.remove(ledger.store.url(path))


def _withhold_rejects(home: DatasetHome, table: str, masked: Collection[str]) -> None:
    for url, _ in list(home.store.find(home.url("rejects", table, ""))):
        rows = pq.read_table(pa.py_buffer(home.store.read(url)))
        kept = [row | vars(withheld(Reject(row["line"], row["reason"], ""))) for row in rows.to_pylist()]
        for row in kept:
            row["key"] = json.dumps({n: v for n, v in json.loads(row.get("key", "{}")).items() if n not in masked})
        content = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(kept, rows.schema), content, compression="zstd")
        home.store.write(url, content.getvalue())


def withhold_errors(home: DatasetHome, stand_in: str, table: str | None = None) -> None:
    """A refusal in the progress log may quote a row. This replaces the messages about one table, or all."""

    def without_error(line: bytes) -> bytes:
        with suppress(ValueError, TypeError):  # a line cut short, or another program's
            if "error" in (event := dict(json.loads(line))) and table in (None, event.get("table")):
                return json.dumps(event | {"error": stand_in}, ensure_ascii=False).encode() + b"\n"
        return line

    store, log = home.store, home.url(PROGRESS_LOG)
    lines = store.read(log).splitlines(keepends=True) if store.exists(log) else []
    if (kept := list(map(without_error, lines))) != lines:
        store.write(log, b"".join(kept))
