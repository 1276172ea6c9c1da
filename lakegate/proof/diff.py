"""What changed in a table between two points in its history."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from lakegate.commit.ledger import Ledger
from lakegate.contracts.names import POSITION, VALID_FROM
from lakegate.gates.rows import Rows
from lakegate.lake.failures import explained
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.views import Displayed
from lakegate.proof.comparing import EXAMPLES, Difference, compare
from lakegate.proof.inventory import find_table, ledgered_tables
from lakegate.proof.past import Moment, When, find_moment, ledger_at, rows_at


@dataclass(frozen=True, kw_only=True, repr=False)
class Diff(Displayed, Difference):
    table: str
    from_load: str | None
    """None stands for the time before the table's first load."""
    to_load: str | None
    key: Sequence[str]


@explained()
def diff(
    workspace: Workspace, name: str, start: When | None = None, end: When | None = None, most: int = EXAMPLES
) -> Diff:
    """By default `end` is the table's last load, and `start` is just before `end`. `most` bounds the examples."""
    table = find_table(workspace.catalog, name)
    siblings = ledgered_tables(workspace.catalog, table.namespace) if start or end else []
    last = Moment(datetime.now(UTC), None if start else table.commit.load_id)
    to = find_moment(end, siblings, "--to") if end else last
    since = find_moment(start, siblings, "--from") if start else to
    old, new = ledger_at(table, since), ledger_at(table, to)
    if not start and new.commit and to.load_id in (None, new.commit.load_id):
        old = Ledger(new.store, new.commit.previous)
        since = to = Moment(datetime.fromisoformat(new.commit.at))
    key = (*(new.commit or table.commit).contract.get("key", ()), *([VALID_FROM] if table.commit.history_of else []))
    if table.commit.parent and not key and table.commit.inherited:
        key = (*table.commit.inherited, POSITION)
    main = table.commit.history_of and find_table(workspace.catalog, f"{table.namespace}.{table.commit.history_of}")
    with scratch_folder() as folder:
        before, after = rows_at(workspace, table, old, since, folder), rows_at(workspace, table, new, to, folder)
        if not (old.commit and new.commit):  # a table that did not exist yet has no columns of its own
            schema = (after if new.commit else before).schema
            before, after = Rows(schema, before.parts), Rows(schema, after.parts)
        difference = compare(workspace.store, before, after, key, folder, (main or table).contract, most)
    from_load, to_load = (ledger.commit.load_id if ledger.commit else None for ledger in (old, new))
    return Diff(table=table.identifier, from_load=from_load, to_load=to_load, key=key, **vars(difference))
