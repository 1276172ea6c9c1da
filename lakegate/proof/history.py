"""The loads and rollbacks that the tables' ledgers record."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from lakegate.commit.entries import Commit
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.proof.inventory import identifiers_under, ledgered


@dataclass(frozen=True)
class TableChange:
    name: str
    snapshot_id: int
    files: int
    rows_read: int
    rows_written: int
    rows_rejected: int
    rows_duplicate: int
    rows_replaced: int
    rows_total: int
    undone: bool


@dataclass(frozen=True)
class Event:
    load_id: str
    namespace: str
    kind: str
    """load, reload or rollback."""
    at: str
    undoes: Sequence[str]
    tables: Sequence[TableChange]


def history(workspace: Workspace, name: str | None = None) -> list[Event]:
    """Of a tenant, dataset or table, or of the whole lake; newest first. A refused load committed nothing to list."""
    commits: dict[tuple[str, str], list[tuple[Commit, TableChange]]] = defaultdict(list)
    with explained():
        for table in ledgered(workspace.catalog, identifiers_under(workspace.catalog, name)):
            standing = {ledger.path for ledger, _ in table.ledger.standing()}
            for ledger, commit in table.ledger.history():
                change = TableChange(
                    table.name,
                    commit.snapshot_id,
                    commit.files,
                    **vars(commit.counts),
                    rows_total=commit.rows_total,
                    undone=commit.kind == "load" and ledger.path not in standing,
                )
                commits[table.identifier.rpartition(".")[0], commit.load_id].append((commit, change))
    newest_first = sorted(commits.items(), key=lambda item: max(commit.at for commit, _ in item[1]), reverse=True)
    return [_event(namespace, *zip(*pairs, strict=True)) for (namespace, _), pairs in newest_first]


def _event(namespace: str, commits: Sequence[Commit], changes: Sequence[TableChange]) -> Event:
    last = max(commits, key=lambda commit: commit.at)
    kind = "reload" if any(commit.reloaded for commit in commits) else last.kind
    undoes = sorted({load_id for commit in commits for load_id in commit.undoes})
    return Event(last.load_id, namespace, kind, last.shown_time, undoes, list(changes))
