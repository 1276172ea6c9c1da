"""A tag names one state of a dataset. It is an Iceberg tag in each table, and a record beside the ledgers.

The Iceberg tags keep the snapshots, and other engines see them. The record outlives a rebuild in another catalog.
"""

import re
from collections.abc import Iterable

from pydantic import BaseModel, ValidationError
from pyiceberg.table import Table, update
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType

from lakegate.commit.snapshot import unchanged
from lakegate.contracts.model import Contract
from lakegate.errors import LakegateError
from lakegate.lake.layout import DatasetHome
from lakegate.lake.table_change import TableChange

_NAME = re.compile(r"(?!\d{4}-\d\d-)[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


class Tag(BaseModel, frozen=True, defer_build=True):
    name: str
    load_id: str
    at: str
    """Of the last commit that it includes."""
    user: str
    ledgers: dict[str, str]
    """Each table's commit record."""
    contract: Contract
    """What the contract said about the data, so that a later edit does not change an export."""

    def write(self, home: DatasetHome) -> None:
        home.store.write(_url(home, self.name), self.model_dump_json(exclude_defaults=True).encode())


def is_tag_name(name: str) -> bool:
    """A date would be taken for a time."""
    return bool(_NAME.fullmatch(name)) and name != MAIN_BRANCH


def _url(home: DatasetHome, name: str) -> str:
    return home.url("tags", f"{name}.json")


def find_tag(home: DatasetHome, name: str) -> Tag | None:
    if not is_tag_name(name) or home.store.size(url := _url(home, name)) is None:
        return None
    try:
        return Tag.model_validate_json(home.store.read(url))
    except ValidationError:
        raise LakegateError(f"{url} is damaged, or from a later lakegate. Restore it, or delete the tag.") from None


def tags_of(home: DatasetHome) -> list[Tag]:
    """Oldest first."""
    names = (url.rpartition("/")[2].removesuffix(".json") for url, _ in home.store.find(home.url("tags", "")))
    return sorted(filter(None, (find_tag(home, name) for name in names)), key=lambda tag: (tag.at, tag.name))


def remove_record(home: DatasetHome, name: str) -> bool:
    """Whether there was one."""
    if was_there := is_tag_name(name) and home.store.size(_url(home, name)) is not None:
        home.store.remove(_url(home, name))
    return was_there


def tagged_snapshot(table: Table, name: str) -> int | None:
    ref = table.refs().get(name)
    return ref.snapshot_id if ref and ref.snapshot_ref_type == SnapshotRefType.TAG else None


def tagging(name: str, tables: Iterable[tuple[Table, int]]) -> list[TableChange]:
    """Each table comes with the id of its snapshot."""
    changes = []
    for table, snapshot_id in tables:
        ref = {"ref-name": name, "type": SnapshotRefType.TAG, "snapshot-id": snapshot_id}
        is_free = update.AssertRefSnapshotId(ref=name, snapshot_id=None)
        setting = update.SetSnapshotRefUpdate.model_validate(ref)
        changes.append(TableChange(table, (*unchanged(table), is_free), (setting,)))
    return changes


def untagging(name: str, tables: Iterable[Table]) -> list[TableChange]:
    removal = update.RemoveSnapshotRefUpdate.model_validate({"ref-name": name})
    return [TableChange(table, unchanged(table), (removal,)) for table in tables if tagged_snapshot(table, name)]
