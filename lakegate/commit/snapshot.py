"""Commits files, schema and ledger to several tables at once, or to none.

pyiceberg's own transactions retry an append without looking at what came between, which could load a file twice.
This commit holds only if every table is exactly as the command found it.
"""

import secrets
import time
import uuid
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from pyiceberg.exceptions import BadRequestError, CommitFailedException, ForbiddenError, TableAlreadyExistsError
from pyiceberg.table import StagedTable, Table, update
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Operation

from lakegate.commit.constraints import require_values
from lakegate.commit.definition import Definition
from lakegate.commit.deletes import write_deletes
from lakegate.commit.ledger import LEDGER_PROPERTY
from lakegate.commit.live import LiveFiles
from lakegate.commit.manifests import SnapshotWriter
from lakegate.commit.other_writers import EDITED_PROPERTY, UNEDITED_PROPERTY, edited_elsewhere
from lakegate.cores import core_count
from lakegate.errors import LakegateError, StaleCommit
from lakegate.lake.catalog import Catalog
from lakegate.lake.iceberg_io import store_of
from lakegate.lake.partition_names import clashing
from lakegate.lake.parts import DataPart, read_part
from lakegate.lake.table_change import TableChange
from lakegate.lake.writer import write_parts

MASKED_AT_PROPERTY = "lakegate.masked-at"
"""The sequence number of a table's first snapshot without some plain values, until the earlier ones are erased."""


class PendingCommit:
    """One table's share of a commit: `adopt` or `restore` its files, `prepare` it, then call `commit_all`."""

    def __init__(self, catalog: Catalog, identifier: str, live: LiveFiles, definition: Definition) -> None:
        self.catalog, self.identifier, self._live = catalog, identifier, live
        self.snapshot_id = secrets.randbits(63)
        self.may_have_landed = False
        self.metadata_location: str | None = None
        """Set once the commit is known to have landed."""
        self._adopted: list[str] = []
        self._delete_files: list[DataPart] = []
        self._staged = self._definition = definition
        if live.table is None:
            layout = definition.spec_in(None), definition.order_in(None)
            self.table = catalog.create(identifier, definition.schema, *layout)
            if self.table.metadata.snapshots:
                raise StaleCommit(identifier)
            self._definition = definition.numbered_for(self.table.metadata)
        elif live.table.metadata.format_version == 2:
            self.table = live.table
        else:
            raise LakegateError(f"{identifier} is not an Iceberg v2 table. Load into a table of another name.")
        if not catalog.is_sql and (fields := clashing(self.table.specs().values(), self._definition.schema)):
            raise LakegateError(
                f"{identifier} has a partition field named {fields[0].name}, which this catalog cannot rename. Spark "
                "could not open the table with a new column of that name or type. Load into a table of another name."
            )
        self.table.io = catalog.with_fresh_keys(identifier, self.table).io
        self._store = store_of(self.table)
        try:
            self._schema = self._definition.schema_in(self.table.metadata)
        except LakegateError as error:
            raise LakegateError(f"{identifier}: {error}") from None
        self.schema_id = self._schema.schema_id

    def adopt(self, staged: Sequence[DataPart]) -> list[DataPart]:
        """Moves staged files to the table's folder under new names. They are invisible until the commit."""
        if self._definition.schema.fields != self._staged.schema.fields:
            return self._write_again(staged)
        ready = [part for part in staged if not part.is_temporary]
        return self._place(ready, move=True) + self._write_again([part for part in staged if part.is_temporary])

    def restore(self, parts: Sequence[DataPart]) -> list[DataPart]:
        """Copies files of an earlier snapshot: whoever expires the snapshot that removed one may delete it."""
        spec_id = self._definition.spec_id_in(self.table)
        fitting = {part.url: part for part in parts if part.spec_id == spec_id and not part.deleted}
        others = [part for part in parts if part.url not in fitting]
        return self._place(list(fitting.values()), move=False) + self._write_again(others)

    def delete_rows(self, parts: Sequence[DataPart]) -> None:
        """Gives each of these files of the table a new delete file."""
        if parts:
            store = self.catalog.store
            with store.scratch() as folder:
                self._delete_files += self._place([write_deletes(store, str(folder), one) for one in parts], move=True)

    def _write_again(self, parts: Sequence[DataPart]) -> list[DataPart]:
        store, layout = self.catalog.store, self._definition.layout

        def write(part: DataPart) -> list[DataPart]:
            with store.scratch() as folder:
                rows = read_part(store, part, self._staged.layout.schema)
                return self._place(write_parts(store, str(folder), layout, rows), move=True)

        with ThreadPoolExecutor(core_count()) as pool:
            return [part for written in pool.map(write, parts) for part in written]

    def _place(self, parts: Sequence[DataPart], move: bool) -> list[DataPart]:
        folder = f"{self.table.location().rstrip('/')}/data"
        placed = [replace(part, url=f"{folder}/{uuid.uuid4().hex}.parquet", store=self._store) for part in parts]
        self._adopted += [part.url for part in placed]
        pairs = [(old.url, new.url) for old, new in zip(parts, placed, strict=True)]
        if move:
            self._store.place(pairs, origin=self.catalog.store)
        else:
            self._store.copy(pairs)
        return placed

    def prepare(
        self,
        added: Sequence[DataPart],
        removed: Collection[str],
        ledger: str,
        load_id: str,
        operation: Operation | None = None,
        edited: bool | None = None,
        masking: bool = False,
    ) -> None:
        """Writes the snapshot's files, so that only the catalog's step is left.

        `edited` says whether its rows have edits by other programs. By default they do if the table's rows do now.
        A `masking` commit replaces every row, and marks what came before it for erasing.
        """
        table, definition = self.table, self._definition
        require_values(self._store, added, definition.layout.schema, self._schema, self.identifier)
        edited = edited_elsewhere(table) if edited is None else edited
        summary = {LEDGER_PROPERTY: ledger, "lakegate.load": load_id, EDITED_PROPERTY: str(edited).lower()}
        # A manifest keeps the least and greatest values even of the files that it lists as removed.
        replaces_all = masking and all(part.url in removed for part in self._live.parts)
        live = LiveFiles(None) if replaces_all else self._live
        writer = SnapshotWriter(
            table.io, table.metadata, definition, self.snapshot_id, live, removed, self._delete_files, self._adopted
        )
        self._snapshot = writer.write(added, summary, operation)
        self._properties = {LEDGER_PROPERTY: ledger} | ({} if edited else {UNEDITED_PROPERTY: str(self.snapshot_id)})
        self._properties |= {MASKED_AT_PROPERTY: str(self._snapshot.sequence_number)} if masking else {}

    def describe(self, comment: str | None) -> None:
        """Other engines show this property as the table's description. Without one, any that they set stays."""
        self._properties |= {"comment": comment} if comment else {}

    def change(self) -> TableChange:
        # Stamped now: catalogs refuse a snapshot that is much older than their table's last change.
        snapshot = self._snapshot.model_copy(update={"timestamp_ms": time.time_ns() // 1_000_000})
        main = self.table.refs().get(MAIN_BRANCH)
        ref = (main.model_dump() if main else {}) | {"ref-name": MAIN_BRANCH, "type": "branch"}
        updates = (
            *self._definition.updates(self.table.metadata),
            update.AddSnapshotUpdate(snapshot=snapshot),
            update.SetSnapshotRefUpdate.model_validate(ref | {"snapshot-id": self.snapshot_id}),
            update.SetPropertiesUpdate(updates=self._properties),
        )
        return TableChange(self.table, unchanged(self.table), updates)

    def is_overtaken(self, now: Table | None) -> bool:
        """Whether a commit to any branch has taken the sequence number of this one."""
        return now is not None and now.metadata.next_sequence_number() > self.table.metadata.next_sequence_number()

    def discard(self) -> None:
        """Removes the files that it wrote, unless the table may refer to them."""
        if not self.may_have_landed:
            with suppress(Exception):  # the store may be what failed; `maintain` gets the rest
                for url in self._adopted:
                    self._store.remove(url)


def unchanged(table: Table) -> tuple[update.TableRequirement, ...]:
    metadata = table.metadata
    if isinstance(table, StagedTable):
        return (update.AssertCreate(),)
    refs = {MAIN_BRANCH: None} | {name: ref.snapshot_id for name, ref in metadata.refs.items()}
    return (
        update.AssertTableUUID(uuid=metadata.table_uuid),
        *(update.AssertRefSnapshotId(ref=name, snapshot_id=snapshot_id) for name, snapshot_id in refs.items()),
        update.AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id),
        update.AssertLastAssignedFieldId(last_assigned_field_id=metadata.last_column_id),
        update.AssertDefaultSpecId(default_spec_id=metadata.default_spec_id),
    )


def commit_all(commits: Sequence[PendingCommit]) -> bool:
    """Whether the tables were committed together; a catalog that cannot do that takes them one by one.

    Raises StaleCommit if a rival came first. After any failure, `metadata_location` shows which tables did commit.
    """
    catalog = commits[0].catalog
    for pending in commits:
        pending.may_have_landed = True
    try:
        locations = catalog.commit([pending.change() for pending in commits])
    except Exception as error:
        tables = {pending: catalog.table(pending.identifier) for pending in commits}
        # No requirement can speak of a branch that is new, so a catalog takes a commit that one overtook for invalid.
        invalid = isinstance(error, BadRequestError | ValueError)
        stale = isinstance(error, CommitFailedException | TableAlreadyExistsError)
        stale |= invalid and any(pending.is_overtaken(now) for pending, now in tables.items())
        for pending, now in tables.items():  # the answer can be lost after the catalog took the commit
            if now and now.snapshot_by_id(pending.snapshot_id):
                pending.metadata_location = now.metadata_location
            elif stale or isinstance(error, ForbiddenError | BadRequestError):
                pending.may_have_landed = False
        if not all(pending.metadata_location for pending in commits):
            if stale:
                raise StaleCommit(commits[0].identifier) from None
            raise
    else:
        for pending, location in zip(commits, locations, strict=True):
            pending.metadata_location = location
    return len(commits) == 1 or catalog.transactional
