"""What a commit asks of one table, in the form that every kind of catalog takes.

It also has the table keep only its last few metadata files. Each lists every snapshot so far, so keeping them all would
take space that grows with the square of the commits. Rollback and time travel need only the current one. The properties
are Iceberg's own, which other engines follow too.
"""

from contextlib import suppress
from typing import NamedTuple

from pyiceberg.table import Table, update
from pyiceberg.table.update import TableRequirement, TableUpdate

from lakegate.errors import LakegateError
from lakegate.lake.iceberg_io import store_of
from lakegate.lake.store import is_local, plain
from lakegate.lake.version_hint import hinted_name

_DELETE, _KEPT = "write.metadata.delete-after-commit.enabled", "write.metadata.previous-versions-max"


class TableChange(NamedTuple):
    table: Table
    requirements: tuple[TableRequirement, ...]
    updates: tuple[TableUpdate, ...]


def _retention(table: Table) -> dict[str, str]:
    """What the table says, or else the defaults. `gc.enabled=false` says that its files may be another table's too."""
    may_delete = table.properties.get("gc.enabled", "true").lower() == "true"
    deletes = may_delete and table.properties.get(_DELETE, "true").lower() == "true"
    return {_DELETE: str(deletes).lower(), _KEPT: table.properties.get(_KEPT, "10")}


def with_retention(change: TableChange) -> TableChange:
    retention = _retention(change.table)
    if retention[_DELETE] == "false" or retention.keys() <= change.table.properties.keys():
        return change
    return change._replace(updates=(*change.updates, update.SetPropertiesUpdate(updates=retention)))


def remove_old_metadata(table: Table) -> None:
    """Removes the files that left the log in a commit to `table`. `maintain` gets any that this misses."""
    store, retention = store_of(table), _retention(table)
    if retention[_DELETE] == "false":
        return
    files = [*(entry.metadata_file for entry in table.metadata.metadata_log), table.metadata_location]
    old = map(plain, files[: -max(int(retention[_KEPT]), 1)])
    with suppress(OSError, LakegateError):  # the commit stands
        for url in (url for url in old if url.startswith(store.url(""))):
            store.remove(url)
            if is_local(url):
                store.remove(f"{url.rpartition('/')[0]}/{hinted_name(url)}")
