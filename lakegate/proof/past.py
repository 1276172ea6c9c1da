"""The tables as they stood after a load or at a time: from a snapshot, or from bronze once that has expired."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import NamedTuple

from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot, ancestors_of

from lakegate.commit.definition import Definition
from lakegate.commit.ledger import LEDGER_PROPERTY, Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.tags import Tag, find_tag, tagged_snapshot
from lakegate.errors import LakegateError, UsageError
from lakegate.gates.rows import Rows
from lakegate.lake.iceberg_io import store_of
from lakegate.lake.parts import DataPart
from lakegate.lake.schemas import parquet_schema
from lakegate.lake.store import side_by_side
from lakegate.lake.workspace import Workspace
from lakegate.proof.inventory import LedgeredTable, ledgered, require_unerased

When = str | date | datetime


class Moment(NamedTuple):
    at: datetime
    load_id: str | None = None
    tags: Mapping[str, Tag] = {}
    """By namespace. Such a dataset is as its tag says, and any other as it was at that time."""


def _is_time(when: When) -> bool:
    return not isinstance(when, str) or re.match(r"\d{4}-\d\d-", when) is not None


def find_moment(when: When, tables: Sequence[LedgeredTable], flag: str) -> Moment:
    """`when` is a time, a tag, or the id of a load of the tables, or enough of the id's start or end."""
    if _is_time(when):
        return Moment(_time(when, flag))
    homes = {table.namespace: table.ledger.home for table in tables}
    if tags := {namespace: tag for namespace, home in homes.items() if (tag := find_tag(home, str(when)))}:
        return Moment(max(datetime.fromisoformat(tag.at) for tag in tags.values()), None, tags)
    wanted, commits = str(when), [commit for table in tables for _, commit in table.ledger.history()]
    ids = {c.load_id for c in commits if wanted and (c.load_id.startswith(wanted) or c.load_id.endswith(wanted))}
    if len(ids) != 1:
        problem = (
            f"could be any of {len(ids)} loads"
            if ids
            else "is not a load here, nor a tag, nor a time such as 2024-03-31T18:00"
        )
        raise UsageError(f"{flag} {wanted} {problem}. `lakegate history` lists the loads.")
    return Moment(max(datetime.fromisoformat(commit.at) for commit in commits if commit.load_id in ids), ids.pop())


def _time(when: When, flag: str) -> datetime:
    """A date means the end of that day. A time means the end of its second, since `history` shows no fractions."""
    try:
        if isinstance(when, datetime):
            moment = when
        elif len(text := str(when)) == len("2024-03-31"):
            moment = datetime.combine(date.fromisoformat(text), time.max)
        else:
            moment = datetime.fromisoformat(text.removesuffix(" UTC"))
            moment = moment if "." in text else moment.replace(microsecond=time.max.microsecond)
    except ValueError:
        raise UsageError(f"{flag} {when}: write a time as 2024-03-31, or as 2024-03-31T18:00:00+01:00.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def ledger_at(table: LedgeredTable, moment: Moment) -> Ledger:
    """The table's ledger at that moment, which is empty if the table had not been loaded yet."""
    history = list(table.ledger.history())
    if tag := moment.tags.get(table.namespace):
        return next((one for one, _ in history if one.path == tag.ledgers.get(table.name)), Ledger(table.ledger.store))
    own = [ledger for ledger, commit in history if commit.load_id == moment.load_id]
    earlier = [ledger for ledger, commit in history if datetime.fromisoformat(commit.at) <= moment.at]
    return (own or earlier or [Ledger(table.ledger.store)])[0]


def snapshot_at(table: LedgeredTable, ledger: Ledger, moment: Moment) -> Snapshot | None:
    """The snapshot with that ledger's rows, and with what other programs did until then. None if it is lost."""
    tag = moment.tags.get(table.namespace)
    if tag and (tagged := table.table.snapshot_by_id(tagged_snapshot(table.table, tag.name) or 0)):
        return tagged if is_whole(table, tagged) else None
    found, path = None, None
    for snapshot in reversed(list(ancestors_of(table.table.current_snapshot(), table.table.metadata))):
        path = (snapshot.summary and snapshot.summary[LEDGER_PROPERTY]) or path
        if path == ledger.path and (found is None or snapshot.timestamp_ms <= moment.at.timestamp() * 1000):
            found = snapshot
    return found if found and ledger.path and is_whole(table, found) else None


def is_whole(table: LedgeredTable, snapshot: Snapshot) -> bool:
    """A table that was rebuilt because it had lost data files still has the snapshots that list them."""
    store, parts = store_of(table.table), LiveFiles(table.table, snapshot).parts
    return all(side_by_side(lambda part: store.size(part.url) == part.size, parts))


class Past:
    """The whole lake at one moment."""

    def __init__(self, workspace: Workspace, when: When) -> None:
        self._workspace, tables = workspace, []
        for identifier in () if _is_time(when) else workspace.catalog.identifiers(dropped=True):
            with suppress(LakegateError):  # a damaged table stops only the queries that use it
                tables += ledgered(workspace.catalog, [identifier])
        self._moment = find_moment(when, tables, "--as-of")

    def ledger(self, table: LedgeredTable) -> Ledger:
        require_unerased(table.shown, table.ledger, ledger := ledger_at(table, self._moment))
        return ledger

    def rows(self, identifier: str, table: Table, folder: Path) -> Rows:
        at = self._moment.at
        for own in ledgered(self._workspace.catalog, [identifier], {identifier: table}):
            if (ledger := self.ledger(own)).commit and ledger.commit.dropped != "table":
                return rows_at(self._workspace, own, ledger, self._moment, folder)
            raise LakegateError(f"{own.shown} did not exist at {at:%Y-%m-%d %H:%M:%S %Z}.")
        if not (snapshot := table.snapshot_as_of_timestamp(int(at.timestamp() * 1000))):  # another program's table
            raise LakegateError(f"{identifier} has no snapshot from {at:%Y-%m-%d %H:%M:%S %Z}.")
        return _snapshot_rows(table, snapshot)


def rows_at(workspace: Workspace, table: LedgeredTable, ledger: Ledger, moment: Moment, folder: Path) -> Rows:
    """`ledger` is the table's at that moment. Files that have to be made again are put in `folder`."""
    if ledger.commit is None:
        return Rows(table.live.schema, list)
    if snapshot := snapshot_at(table, ledger, moment):
        return _snapshot_rows(table.table, snapshot)
    definition, parts = expired_rows(workspace, table, ledger, folder)
    return Rows(definition.layout.schema, parts.copy)


def _snapshot_rows(table: Table, snapshot: Snapshot) -> Rows:
    schema = table.schema() if snapshot.schema_id is None else table.schemas()[snapshot.schema_id]
    return Rows(parquet_schema(schema), LiveFiles(table, snapshot).parts.copy)


def expired_rows(
    workspace: Workspace, table: LedgeredTable, ledger: Ledger, folder: Path
) -> tuple[Definition, list[DataPart]]:
    from lakegate.proof.from_bronze import FromBronze, rows_from_bronze  # it imports the whole load

    assert ledger.commit
    require_unerased(table.shown, table.ledger, ledger)
    try:
        if ledger.commit.rows_total != rows_from_bronze(ledger):
            raise LakegateError("another program had added or removed rows")
        dataset = workspace.datasets.get(table.namespace)
        return FromBronze(workspace, dataset, table.name, ledger, table.table).remake(folder)
    except LakegateError as error:
        raise LakegateError(
            f"{table.shown} cannot be had as load {ledger.commit.load_id} left it: its snapshot has expired, and "
            f"{str(error).rstrip('.')}."
        ) from None
