"""Joins the small data files of each partition. Rows and ledger stay as they are."""

from collections import defaultdict
from collections.abc import Sequence

from pyiceberg.table.snapshots import Operation

from lakegate.commit.definition import Definition
from lakegate.commit.live import LiveFiles, as_part
from lakegate.commit.snapshot import PendingCommit
from lakegate.errors import LakegateError
from lakegate.lake.catalog import Catalog
from lakegate.lake.parts import DataPart, read_part
from lakegate.lake.writer import write_parts
from lakegate.proof.inventory import LedgeredTable

_SMALL_BYTES = 32 * 2**20
_SMALL_SORTED_BYTES = 4 * 2**20  # a sorted file holds only as many rows as can be sorted in memory
_TRANSFORMS = {"identity", "year", "month", "day", "hour"}


def obstacle(table: LedgeredTable) -> str | None:
    """Why the table's files must be left to the program that shaped them, if they must."""
    definition = Definition.of(table.table)
    if LiveFiles(table.table).has_deletes:
        return "it has delete files from another engine"
    if definition.updates(table.table.metadata) or {f.transform for f in definition.partition} - _TRANSFORMS:
        return "another engine set its partitioning or sort order"
    return None


def small_files(table: LedgeredTable) -> list[list[DataPart]]:
    """In groups that can be joined, each with its oldest file first."""
    live, spec_id = LiveFiles(table.table), table.table.spec().spec_id
    limit = _SMALL_SORTED_BYTES if table.table.sort_order().fields else _SMALL_BYTES
    entries = [entry for m in live.manifests if m.partition_spec_id == spec_id for entry in live.entries(m)]
    groups: dict[tuple[object, ...], list[DataPart]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.sequence_number or 0):
        if (part := as_part(entry.data_file)).size < limit and part.url.endswith(".parquet"):
            groups[part.partition].append(part)
    return [group for group in groups.values() if len(group) > 1]


def compact(catalog: Catalog, table: LedgeredTable, groups: Sequence[Sequence[DataPart]]) -> tuple[int, int]:
    """How many files went, and how many came. Raises StaleCommit if a load came first."""
    store, definition = catalog.store, Definition.of(table.table)
    pending = PendingCommit(catalog, table.identifier, LiveFiles(table.table), definition)
    added: list[DataPart] = []
    removed: set[str] = set()
    assert table.ledger.path and table.ledger.commit
    try:
        for group in groups:
            with store.scratch() as folder:
                batches = (rows for part in group for rows in read_part(store, part, definition.layout.schema))
                joined = write_parts(store, str(folder), definition.layout, batches)
                if sum(part.rows for part in joined) != sum(part.rows for part in group):
                    raise LakegateError(
                        f"The files of {table.identifier} do not have the rows that its manifests state, so it is "
                        "not compacted. `lakegate verify` names the difference."
                    )
                if len(joined) < len(group):
                    added += pending.adopt(joined)
                    removed |= {part.url for part in group}
        if removed:
            pending.prepare(added, removed, table.ledger.path, table.ledger.commit.load_id, Operation.REPLACE)
            pending.publish()
    finally:
        pending.discard()
    return len(removed), len(added)
