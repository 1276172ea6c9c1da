"""The loads and rollbacks that the tables' ledgers record."""

from collections import defaultdict
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass

from lakegate.commit.entries import Commit, Counts
from lakegate.commit.ledger import Ledger
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.load.views import Displayed
from lakegate.proof.inventory import LedgeredTable, identifiers_under, ledgered


@dataclass(frozen=True, kw_only=True)
class TableEvent(Counts):
    name: str
    snapshot_id: int
    files: int
    rows_total: int
    undone: bool
    dropped: str | None
    """For a drop or purge: `table`, `files`, `rows`, or `column` and its name."""


@dataclass(frozen=True)
class Event:
    load_id: str
    namespace: str
    kind: str
    """load, accept, decline, reload, rollback, drop or purge."""
    at: str
    undoes: Sequence[str]
    tables: Sequence[TableEvent]
    user: str | None
    """None where it was not recorded."""
    note: str | None
    files: Sequence[str]
    """Those that it loaded, declined, dropped or took back."""


class History(Displayed, list[Event]):
    pass


@explained()
def history(workspace: Workspace, name: str | None = None, limit: int | None = None) -> History:
    """The events of a tenant, dataset or table, or of the whole lake, newest first. Refused loads are not listed."""
    commits: dict[tuple[str, str], list[tuple[Commit, TableEvent]]] = defaultdict(list)
    tables = ledgered(workspace.catalog, identifiers_under(workspace.catalog, name, dropped=True))
    for table in tables:
        standing = {ledger.path for ledger, _ in table.ledger.standing()}
        for ledger, commit in table.ledger.history():
            facts = commit.model_dump(include={"snapshot_id", "files", "rows_total"}) | vars(commit.counts)
            undone = commit.kind != "rollback" and ledger.path not in standing
            change = TableEvent(name=table.name, undone=undone, dropped=commit.part or commit.dropped, **facts)
            commits[table.namespace, commit.load_id].append((commit, change))
    newest_first = sorted(commits.items(), key=lambda item: max(commit.at for commit, _ in item[1]), reverse=True)
    files = _files_by_load(tables, {key for key, _ in newest_first[:limit]})
    return History(_event(key[0], files[key], *zip(*pairs, strict=True)) for key, pairs in newest_first[:limit])


def _files_by_load(tables: Sequence[LedgeredTable], wanted: Set[tuple[str, str]]) -> dict[tuple[str, str], list[str]]:
    """By namespace and load id. They are named as today's ledger has them, so a purged file is not."""
    files: dict[tuple[str, str], list[str]] = defaultdict(list)
    for table in (table for table in tables if not table.commit.follows):
        by_load, by_number = defaultdict(list), {entry.number: entry for entry in table.ledger.entries}
        for entry in (entry for entry in table.ledger.entries if entry.state != "absent"):
            by_load[entry.load_id].append(entry)
        for ledger, commit in table.ledger.history():
            if (key := (table.namespace, commit.load_id)) in wanted:
                entries = [entry for load_id in (commit.load_id, *commit.undoes) for entry in by_load[load_id]]
                entries = [entry for entry in entries if entry.state != "declined" or commit.decision == "decline"]
                entries += [by_number[number] for number in _dropped_by(ledger) if number in by_number]
                files[key] += [entry.unit.shown for entry in entries if not entry.purged]
    return files


def _dropped_by(ledger: Ledger) -> set[int]:
    """The numbers of the entries that its last commit dropped. A later erasure leaves no trace of which."""
    if not (ledger.commit and ledger.commit.kind == "drop" and ledger.commit.dropped == "files"):
        return set()
    with suppress(LakegateError):
        accepted = {entry.number for entry in Ledger(ledger.store, ledger.commit.previous).entries if entry.accepted}
        return accepted & {entry.number for entry in ledger.entries if entry.state == "dropped"}
    return set()


def _event(namespace: str, files: Sequence[str], commits: Sequence[Commit], changes: Sequence[TableEvent]) -> Event:
    last = max(commits, key=lambda commit: commit.at)
    kind = last.decision or ("reload" if any(commit.reloaded for commit in commits) else last.kind)
    undoes = sorted({load_id for commit in commits for load_id in commit.undoes})
    who = last.user, last.note, list(dict.fromkeys(files))
    return Event(last.load_id, namespace, kind, last.shown_time, undoes, list(changes), *who)
