"""`lakegate tag`: names a dataset's state, lists the names, and deletes one."""

from collections.abc import Sequence
from dataclasses import dataclass

from lakegate.commit.expiry import commit_changes
from lakegate.commit.ledger import Ledger
from lakegate.commit.tags import Tag, find_tag, is_tag_name, remove_record, tagged_snapshot, tagging, tags_of, untagging
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.load.views import Displayed
from lakegate.proof.inventory import LedgeredTable, identifiers_in, ledgered_tables, ledgered_together, require_unerased
from lakegate.proof.past import When, find_moment, ledger_at, snapshot_at
from lakegate.upkeep.revisions import despite_rivals


@dataclass(frozen=True)
class TagListing:
    name: str
    namespace: str
    load_id: str
    """The last that it includes."""
    at: str
    user: str
    tables: Sequence[str]


class Tags(Displayed, list[TagListing]):
    pass


@explained()
def tag(
    workspace: Workspace, dataset: str, name: str | None = None, as_of: When | None = None, delete: bool = False
) -> Tags:
    """Returns the dataset's tags as they then are."""
    found = workspace.datasets.named(dataset)
    if (as_of and delete) or (name is None and (as_of or delete)):
        raise UsageError(f"Give a name, with either --as-of or --delete, as in `lakegate tag {found.name} v1`.")
    if name is not None and delete:
        if not despite_rivals(lambda: end_tag(workspace, found, name)):
            raise UsageError(f"{found.namespace} has no tag {name}. `lakegate tag {found.name}` lists its tags.")
    elif name is not None:
        despite_rivals(lambda: _add(workspace, found, name, as_of))
    tags = tags_of(workspace.home(found))
    return Tags(TagListing(one.name, found.namespace, one.load_id, one.at, one.user, [*one.ledgers]) for one in tags)


def end_tag(workspace: Workspace, dataset: Dataset, name: str) -> bool:
    """Whether there was such a tag."""
    had_record = remove_record(workspace.home(dataset), name)
    tables = ledgered_tables(workspace.catalog, dataset.namespace, dropped=True)
    commit_changes(workspace.catalog, changes := untagging(name, (table.table for table in tables)))
    return had_record or bool(changes)


def _add(workspace: Workspace, dataset: Dataset, name: str, as_of: When | None) -> None:
    if not is_tag_name(name):
        raise UsageError(f"{name!r} cannot name a tag. Use letters, digits and . _ -, as in v1, but no date or main.")
    catalog, home = workspace.catalog, workspace.home(dataset)
    states = _states(ledgered_together(catalog, identifiers_in(catalog, dataset.namespace, bool(as_of))), as_of)
    if not states:
        raise LakegateError(f"{dataset.namespace} has no table to tag. `lakegate load {dataset.name}` loads it.")
    ledgers, known = {table.name: ledger.path or "" for table, ledger, _ in states}, find_tag(home, name)
    is_known = known and known.ledgers == ledgers
    in_use = (one for one, _, meant in states if name in one.table.refs() and tagged_snapshot(one.table, name) != meant)
    if not is_known and (known or any(in_use)):
        raise LakegateError(
            f"{dataset.namespace} has a tag or branch {name} already, and a tag never moves, since it may be cited. "
            f"Choose another name, or first run `lakegate tag {dataset.name} {name} --delete`."
        )
    untagged = ((table.table, snapshot) for table, _, snapshot in states if name not in table.table.refs())
    commit_changes(catalog, tagging(name, untagged))
    last = max((ledger.commit for _, ledger, _ in states if ledger.commit), key=lambda commit: commit.at)
    facts = {"load_id": last.load_id, "at": last.at, "user": workspace.user, "ledgers": ledgers}
    if not known:
        Tag.model_validate({"name": name, **facts, "contract": dataset.contract.about(ledgers)}).write(home)


def _states(tables: Sequence[LedgeredTable], as_of: When | None) -> list[tuple[LedgeredTable, Ledger, int]]:
    """Each table that existed then, with its ledger and the id of its snapshot."""
    if as_of is None:
        return [(table, table.ledger, table.table.metadata.current_snapshot_id or 0) for table in tables]
    moment, states = find_moment(as_of, tables, "--as-of"), []
    for table in tables:
        require_unerased(table.shown, table.ledger, ledger := ledger_at(table, moment))
        if not ledger.commit or ledger.commit.dropped == "table":
            continue
        if not (snapshot := snapshot_at(table, ledger, moment)):
            raise LakegateError(f"{table.shown} no longer has its snapshot of {as_of}. Tag a later state.")
        states.append((table, ledger, snapshot.snapshot_id))
    return states
