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
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table, update

from lakegate.commit import expiry
from lakegate.commit.journal import PROGRESS_LOG, logged_events
from lakegate.commit.ledger import Ledger
from lakegate.commit.snapshot import MASKED_AT_PROPERTY, unchanged
from lakegate.errors import LakegateError, StaleCommit
from lakegate.lake.catalog import Catalog
from lakegate.lake.iceberg_io import store_of
from lakegate.lake.layout import DatasetHome
from lakegate.lake.table_change import TableChange
from lakegate.readers.chunks import Reject
from lakegate.sources.opening import withheld


def erase_plain_values(catalog: Catalog, home: DatasetHome, identifier: str) -> None:
    table = catalog.table(identifier)
    if table is None or MASKED_AT_PROPERTY not in table.properties:
        return
    name, sequence = identifier.rpartition(".")[2], int(table.properties[MASKED_AT_PROPERTY])
    earlier = [snapshot.snapshot_id for snapshot in table.snapshots() if (snapshot.sequence_number or 0) < sequence]
    pinned = [f"the tag or branch {label}" for label, ref in table.refs().items() if ref.snapshot_id in earlier]
    if obstacle := pinned[0] if pinned else "" if expiry.may_delete(table) else "the property gc.enabled=false":
        raise LakegateError(
            f"{identifier} is masked now, but {obstacle} keeps earlier snapshots, which have the plain values. "
            "Remove it and load again."
        )
    ledger = Ledger.of(home.store, table)
    _withhold_rejects(home, name, ledger.contract.masks)
    _withhold_errors(home, name)
    _remove_tombstones(ledger)
    _remove_files(table, earlier)
    try:
        expiry.expire(catalog, table, earlier)
        table = catalog.table(identifier) or table
        done = update.RemovePropertiesUpdate(removals=[MASKED_AT_PROPERTY])
        if table.properties.get(MASKED_AT_PROPERTY) == str(sequence):
            catalog.commit([TableChange(table, unchanged(table), (done,))])
    except (CommitFailedException, ValueError):
        raise StaleCommit(identifier) from None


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


def _withhold_errors(home: DatasetHome, table: str) -> None:
    """A refusal in the progress log may quote a row."""
    errors = {event["error"] for event in logged_events(home) if "error" in event and event["table"] == table}
    if errors:
        log = home.store.read(home.url(PROGRESS_LOG))
        for error in errors:
            log = log.replace(
                json.dumps(error, ensure_ascii=False).encode(), b'"(withheld: it may quote masked values)"'
            )
        home.store.write(home.url(PROGRESS_LOG), log)
