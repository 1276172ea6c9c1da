"""The one answer to what must be read again: it holds a table's ledger against its contract."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from lakegate.commit.column_edits import ColumnEdits
from lakegate.commit.entries import Entry
from lakegate.commit.ledger import Ledger
from lakegate.commit.reading import ReadWith, by_reading, has_todays_reader
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import SOURCE_DATE
from lakegate.contracts.reader_settings import DateOrder
from lakegate.lake.duck import words_of


@dataclass(frozen=True)
class Rereading:
    """By default, nothing is read again."""

    asked: Collection[int] = ()
    """The entries that `--reload` names. They are read as if they were new, under all of today's settings."""
    edited: Collection[int] = ()
    """Those that are read as if new since a column has changed. They keep their reader settings, and lose no row."""
    carries: bool = False
    """The other held rows are written again from bronze, line for line."""
    chooses_again: bool = False
    """All rows of every key compete again."""
    reasons: tuple[str, ...] = ()
    waiting: tuple[str, ...] = ()
    """The edited settings that only `--reload` brings to the held rows."""

    def __bool__(self) -> bool:
        return bool(self.asked or self.edited or self.carries or self.chooses_again)

    def carrying(self, reason: str) -> "Rereading":
        return self if self.carries else replace(self, carries=True, reasons=(*self.reasons, reason))


@dataclass(frozen=True)
class Present:
    """What holds for a table now."""

    contract: TableContract
    whole: bool
    on_duplicate: str
    """As the contract has it, if it is `skip` or `replace`."""
    path_date_order: DateOrder | None
    starts_history: bool


def rereading(
    ledger: Ledger, entries: Sequence[Entry], present: Present, reloads: Callable[[Entry], bool]
) -> Rereading:
    """`entries` are the ledger's, with the dates that their paths give now."""
    if not ledger.commit:
        return Rereading()
    counting = [entry for entry in entries if entry.counts]
    contract, edits = present.contract, ColumnEdits(ledger.contract, present.contract)
    readable = [entry for entry in counting if entry.state == "held" or entry.overwritten is False]
    asked = {entry.number for entry in readable if reloads(entry)}
    unasked = [entry for entry in readable if entry.number not in asked]
    readings = [read_with for read_with, _ in by_reading(unasked, contract)]
    overdue = {name for read_with in readings for name in read_with.columns}
    # A rejected row may fit a new type, and is kept with the values of its key.
    rejects_differ = edits.retyped or (contract.key and contract.key_labels != ledger.contract.key_labels)
    # No gate rejects a row that deletes its key.
    rejects_differ = rejects_differ or (
        contract.rejects_by_gate and contract.deleted_when != ledger.contract.deleted_when
    )
    reasons = []
    is_redated = any(now.unit.date != then.unit.date for now, then in zip(entries, ledger.entries, strict=True))
    overdue |= {SOURCE_DATE} & contract.names_in_rules if is_redated else set()
    moved = (now for now, then in zip(entries, ledger.entries, strict=True) if now.unit.captured != then.unit.captured)
    recaptured = {name for entry in moved if entry.counts for name in entry.unit.captures}
    overdue |= recaptured
    if unasked and edits.choosing_rows:
        edited = unasked
        reasons.append(f"With the new {' and '.join(edits.choosing_rows)}, the files are read again from bronze.")
    elif unasked and (columns := sorted(edits.read_otherwise | overdue)):
        edited = unasked
        reasons.append(f"The reading of {', '.join(columns)} has changed, so the files are read again from bronze.")
    elif edited := [e for e in unasked if (e.rows_rejected and rejects_differ) or (not e.intact and edits.may_reject)]:
        reasons.append(
            "With a new type, key or rule, the files with rows outside the table are read again from bronze."
        )
    rules = _new_rules(ledger, counting, present, edits)
    rules += ["key"] * bool("key" not in rules and contract.depending_on(recaptured).intersection(contract.key))
    unsettled = {entry.number for entry in counting if _has_other_policy(entry, present)}
    if all(entry.intact for entry in counting):
        unsettled = set()
    rules += ["on_duplicate"] * bool(unsettled & asked)
    if rules and not (rules == ["mode"] and all(entry.unit.from_database for entry in counting)):
        reasons.append(f"With the new {', '.join(rules)}, the table's rows are chosen again from bronze.")
    waiting = ["on_duplicate"] * bool(unsettled and not (asked or rules))
    groups = (group if contract.senders else group[:1] for _, group in by_reading(unasked, contract))
    waiting += ["reader"] * (not all(has_todays_reader(entry, contract) for group in groups for entry in group))
    waiting += ["gates"] * any(one.gates != ReadWith.today(contract).gates for one in readings)
    answer = Rereading(asked, {entry.number for entry in edited}, False, bool(rules), tuple(reasons), tuple(waiting))
    if edits.newly_masked:
        return answer.carrying(
            f"To mask {', '.join(edits.newly_masked)}, the table is rebuilt from bronze, and its earlier snapshots and "
            "the text of its rejected rows are erased. Copies elsewhere, such as Dagster's old previews, are not."
        )
    if edits.remasked:
        names = ", ".join(edits.remasked)
        return answer.carrying(f"The mask of {names} is changed or gone, so the table is rebuilt from bronze.")
    if any(
        now.unit.date != then.unit.date and now.rows_held for now, then in zip(entries, ledger.entries, strict=True)
    ):
        return answer.carrying("The dates in the files' paths are read anew, so the table is rebuilt from bronze.")
    return answer


def _new_rules(ledger: Ledger, counting: Sequence[Entry], present: Present, edits: ColumnEdits) -> list[str]:
    """The settings that have changed, of those that say which row of a key wins."""
    now, then, commit = present.contract, ledger.contract, ledger.commit
    if not (commit and counting and (now.key or then.key)) or now.parent:
        return []
    changed = edits.read_otherwise | edits.retyped | edits.remasked.keys()
    orders = {commit.path_date_order, present.path_date_order}
    rules: Mapping[str, object] = {
        "key": set(map(edits.successor, then.key)) != set(now.key) or changed.intersection(now.key),
        "latest_by": (then.latest_by and edits.successor(then.latest_by)) != now.latest_by or now.latest_by in changed,
        "deleted_when": then.deleted_when != now.deleted_when or changed & words_of(now.deleted_when or ""),
        "mode": not all(e.whole or e.unit.is_increment for e in counting)
        if present.whole
        else now.applies_changes and commit.mode == "snapshot",
        "scope": present.whole and then.scope != now.scope,
        "path_date_order": len(orders - {None}) > 1,
        "history": present.starts_history and not present.whole,
    }
    return [*(name for name, is_new in rules.items() if is_new), *edits.choosing_rows]


def _has_other_policy(entry: Entry, present: Present) -> bool:
    is_stated = present.on_duplicate and entry.on_duplicate and not entry.by_flag
    return bool(is_stated) and entry.on_duplicate != present.on_duplicate
