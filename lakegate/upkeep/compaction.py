"""Joins the small data files of each partition, and writes again those with deleted rows or that Spark cannot read."""

from collections import defaultdict

import pyarrow.parquet as pq
from pyiceberg.manifest import ManifestContent
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation
from pyiceberg.types import BooleanType

from lakegate.commit.definition import Definition
from lakegate.commit.live import LiveFiles
from lakegate.commit.snapshot import PendingCommit, commit_all
from lakegate.errors import LakegateError
from lakegate.lake.catalog import Catalog
from lakegate.lake.footers import has_run_length_booleans
from lakegate.lake.parts import DataPart, open_part, read_part
from lakegate.lake.store import Store, side_by_side
from lakegate.lake.writer import write_parts
from lakegate.proof.inventory import LedgeredTable

_SMALL_BYTES = 32 * 2**20
_SMALL_SORTED_BYTES = 4 * 2**20  # a sorted file holds only as many rows as can be sorted in memory


def obstacle(table: Table) -> str | None:
    """Why the table's files must be left to the engine that shaped them, if they must."""
    definition = Definition.of(table)
    if not definition.writable or definition.updates(table.metadata):
        return "another engine set a partitioning or sort order that lakegate does not write"
    return None


def unreadable_by_spark(store: Store, live: LiveFiles) -> list[DataPart]:
    """Only lakegate 0.1 wrote such files. It recorded no column sizes, so no other file needs to be opened."""

    def affected(part: DataPart) -> bool:
        with open_part(store, part) as file:
            return has_run_length_booleans(pq.read_metadata(file))

    schema = live.table.schema() if live.table else None
    if not (schema and any(schema.find_type(identity) == BooleanType() for identity in schema.field_ids)):
        return []
    suspects = [part for part in live.parts if not part.column_sizes]
    return [part for part, found in zip(suspects, side_by_side(affected, suspects), strict=True) if found]


class Compaction:
    def __init__(self, catalog: Catalog, table: LedgeredTable) -> None:
        self._catalog, self._table, self._live = catalog, table, LiveFiles(table.table)
        unreadable = unreadable_by_spark(catalog.store, self._live)
        self._flawed = {part.url for part in unreadable} | {part.url for part in self._live.parts if part.deleted}
        self.groups = [group for group in self._candidates() if len(group) > 1 or group[0].url in self._flawed]
        """The files that can be written again together, each group with its oldest file first."""

    def _candidates(self) -> list[list[DataPart]]:
        table = self._table.table
        limit = _SMALL_SORTED_BYTES if table.sort_order().fields else _SMALL_BYTES
        age = {part.url: entry.sequence_number or 0 for entry, part in self._live.files(ManifestContent.DATA)}
        groups: dict[object, list[DataPart]] = defaultdict(list)
        for part in sorted(self._live.parts, key=lambda part: age[part.url]):
            joins = part.size < limit and part.spec_id == table.spec().spec_id
            groups[part.partition if joins else part.url].append(part)
        return list(groups.values())

    def run(self) -> tuple[int, int]:
        """How many files went, and how many came. Raises StaleCommit if a load came first."""
        store, table, definition = self._catalog.store, self._table, Definition.of(self._table.table)
        pending = PendingCommit(self._catalog, table.identifier, self._live, definition)
        added: list[DataPart] = []
        removed: set[str] = set()
        assert table.ledger.path
        try:
            for group in self.groups:
                with store.scratch() as folder:
                    batches = (rows for part in group for rows in read_part(store, part, definition.layout.schema))
                    joined = write_parts(store, str(folder), definition.layout, batches)
                    if sum(part.rows for part in joined) != sum(part.rows for part in group):
                        raise LakegateError(
                            f"The files of {table.identifier} do not have the rows that its manifests state, so it is "
                            "not compacted. `lakegate verify` names the difference."
                        )
                    if len(joined) < len(group) or any(part.url in self._flawed for part in group):
                        added += pending.adopt(joined)
                        removed |= {part.url for part in group}
            if removed:
                pending.prepare(added, removed, table.ledger.path, table.commit.load_id, Operation.REPLACE)
                commit_all([pending])
        finally:
            pending.discard()
        return len(removed), len(added)
