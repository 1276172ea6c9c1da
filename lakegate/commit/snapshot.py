"""Commits files, schema and ledger to a table at once, or not at all.

pyiceberg's own transactions retry an append without looking at what came between, which could load a file twice.
This commit holds only if the table is exactly as the load found it.
"""

import secrets
import time
import uuid
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from pyiceberg.exceptions import CommitFailedException, TableAlreadyExistsError
from pyiceberg.table import Table, update
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Operation

from lakegate.commit.definition import Definition, creation_updates
from lakegate.commit.ledger import LEDGER_PROPERTY
from lakegate.commit.live import LiveFiles
from lakegate.commit.manifests import SnapshotWriter
from lakegate.errors import LakegateError, StaleCommit
from lakegate.lake.catalog import Catalog
from lakegate.lake.parts import DataPart


class PendingCommit:
    def __init__(self, catalog: Catalog, identifier: str, live: LiveFiles, definition: Definition) -> None:
        self._catalog, self._identifier, self._live = catalog, identifier, live
        self._adopted: list[str] = []
        self.may_have_landed = False
        self.snapshot_id = secrets.randbits(63)
        self._requirements: tuple[update.TableRequirement, ...]
        if live.table is None:
            try:
                self._table = catalog.stage(
                    identifier, definition.schema, definition.spec_in(None), definition.order_in(None)
                )
            except TableAlreadyExistsError:
                raise StaleCommit(identifier) from None
            self._updates = creation_updates(self._table.metadata)
            self._requirements = (update.AssertCreate(),)
            if self._table.schema().fields != definition.schema.fields:
                raise LakegateError(f"The catalog numbered the columns of {identifier} in an order of its own.")
        else:
            self._table, metadata = live.table, live.table.metadata
            if metadata.format_version != 2:
                raise LakegateError(f"{identifier} is not an Iceberg v2 table. Load into a table of another name.")
            self._updates = definition.updates(metadata)
            self._requirements = (
                update.AssertTableUUID(uuid=metadata.table_uuid),
                update.AssertRefSnapshotId(ref=MAIN_BRANCH, snapshot_id=metadata.current_snapshot_id),
                update.AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id),
                update.AssertLastAssignedFieldId(last_assigned_field_id=metadata.last_column_id),
                update.AssertDefaultSpecId(default_spec_id=metadata.default_spec_id),
            )
        self._schema = definition.schema_in(self._table.metadata)
        self._spec = definition.spec_in(self._table.metadata)

    @property
    def schema_id(self) -> int:
        return self._schema.schema_id

    def adopt(self, staged: Sequence[DataPart]) -> list[DataPart]:
        """Moves staged files to the table's folder under new names. They are invisible until the commit."""
        placed = [replace(part, url=f"{self._table.location()}/data/{uuid.uuid4().hex}.parquet") for part in staged]
        self._adopted += [part.url for part in placed]
        self._catalog.store.place([(old.url, new.url) for old, new in zip(staged, placed, strict=True)])
        return placed

    def prepare(
        self,
        added: Sequence[DataPart],
        removed: Collection[str],
        ledger: str,
        load_id: str,
        operation: Operation | None = None,
    ) -> None:
        """Writes the snapshot's files, so that only the catalog's step is left."""
        writer = SnapshotWriter(self._table.io, self._table.metadata, self._schema, self._spec, self.snapshot_id)
        summary = {LEDGER_PROPERTY: ledger, "lakegate.load": load_id}
        self._snapshot = writer.write(self._live, added, removed, summary, operation)
        self._ledger = ledger

    def publish(self) -> Table:
        """The table after the commit. Raises StaleCommit if a rival came first."""
        table = self._table
        # Stamped now: catalogs refuse a snapshot that is much older than their table's last change.
        snapshot = self._snapshot.model_copy(update={"timestamp_ms": time.time_ns() // 1_000_000})
        updates = (
            *self._updates,
            update.AddSnapshotUpdate(snapshot=snapshot),
            update.SetSnapshotRefUpdate.model_validate(
                {"ref-name": MAIN_BRANCH, "type": "branch", "snapshot-id": self.snapshot_id}
            ),
            update.SetPropertiesUpdate(updates={LEDGER_PROPERTY: self._ledger}),
        )
        self.may_have_landed = True
        try:
            done = table.catalog.commit_table(table, self._requirements, updates)
        except Exception as error:
            # The answer can be lost after the catalog took the commit.
            now = self._catalog.table(self._identifier)
            if now and now.snapshot_by_id(self.snapshot_id):
                return now
            if isinstance(error, CommitFailedException | TableAlreadyExistsError):
                self.may_have_landed = False
                raise StaleCommit(self._identifier) from None
            raise
        return Table(table.name(), done.metadata, done.metadata_location, table.io, table.catalog)

    def discard(self) -> None:
        """Frees the space of the adopted files, unless the table may refer to them."""
        if not self.may_have_landed:
            with suppress(Exception):  # the store may be what failed; `maintain` gets the rest
                for url in self._adopted:
                    self._catalog.store.remove(url)
