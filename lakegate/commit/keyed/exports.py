"""Applies exports that are each the whole table. The held rows stand for all exports before those that are read."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from lakegate.commit.changes import Changes, Comparison, Duplicates
from lakegate.commit.entries import Entry
from lakegate.commit.keyed import history
from lakegate.commit.keyed.contest import Contest
from lakegate.commit.keyed.events import Origin, events_of, values_in
from lakegate.commit.keyed.unchanged import Unchanged, pair_off
from lakegate.commit.precedence import Delivery, Timeline
from lakegate.commit.row_sets import RowSet
from lakegate.commit.write import Write
from lakegate.lake.memory import release_memory


def follow(write: Write) -> Changes:
    incoming, held, remakes = write.staged_rows(), write.staying_rows(), write.chooses_again or bool(write.retiring)
    renews_history = write.history is not None and (write.rereads or not write.history.current)
    if not (write.read or remakes or renews_history):
        return write.settled(incoming, held)
    timeline = Timeline(write.known, write.dataset, write.history is not None, write.contract.scope)
    applied, late, reported = _sorted_out(write, timeline.deliveries, remakes)
    is_first = not any(one.first_number < write.ledger.next_number for one in timeline.deliveries)
    corrects = any(one.first_number < write.ledger.next_number and _is_new(write, one) for one in timeline.deliveries)
    extends = write.history if is_first or not (renews_history or late or corrects) else None
    is_next = not (remakes or corrects or renews_history or late)
    unchanged = (
        _unchanged(write, history.files_of(timeline, applied), incoming, held)
        if is_next and len(applied) == 1
        else Unchanged()
    )
    with events_of(write) as events:
        events.add(Origin.NEW, incoming, hashed=True, only=unchanged.other_new)
        events.require_usable(write.entries)
        contest = Contest(events, timeline, applied, versions=bool(extends), paired=unchanged.pairs)
        files = history.files_of(timeline, contest.deliveries)
        events.add(Origin.HELD, held, None if files else [], hashed=True, as_given=False, only=unchanged.other_held)
        returning = write.rows_of([entry for entry in files if entry.number not in write.read])
        events.add(Origin.BRONZE, returning, hashed=True)
        events.add_rejected(files)
        contest.decide()
        events.strike("FROM lost", Origin.HELD)
        for origin in (Origin.NEW, Origin.BRONZE):
            events.keep_only("FROM kept" if files else "FROM kept LIMIT 0", origin)
        release_memory()
        changes = write.settled(incoming, held, returning)
        comparisons = _at_least_what_is_lost(write, contest.comparisons())
        changes = replace(
            changes,
            duplicates=_duplicates(contest, write),
            judged=[*events.without_deleting(write.staged_rows()).parts_left(write.folder), *changes.returned],
            comparisons=[
                one for export, one in zip(applied, comparisons, strict=True) if export.first_number in reported
            ],
        )
        if extends:
            return replace(changes, history=history.extended(events, write, extends))
    if write.history is None:
        return changes
    with events_of(write) as events:
        contest = history.replay(events, write.known)
        past = zip(contest.deliveries, contest.comparisons(), strict=True)
        return replace(
            changes,
            duplicates=_duplicates(contest, write),
            comparisons=[*(one for export, one in past if export.first_number in late), *changes.comparisons],
            history=history.made_anew(events, write.history),
        )


def _unchanged(write: Write, files: Sequence[Entry], incoming: RowSet, held: RowSet) -> Unchanged:
    """For an export that speaks for the whole table, and follows all that it holds."""
    contract, is_staged = write.contract, {entry.number for entry in files} == write.read.keys()
    if contract.scope or contract.applies_changes or not is_staged:
        return Unchanged()
    unchanged = pair_off(incoming, held, contract.key, values_in(incoming.layout.schema))
    release_memory()
    return unchanged


def _is_new(write: Write, export: Delivery) -> bool:
    return any(entry.number in write.arrived for entry in export.entries)


def _sorted_out(write: Write, exports: Sequence[Delivery], remakes: bool) -> tuple[list[Delivery], set[int], set[int]]:
    """The exports to apply; and by their first numbers the new ones that come late, and those to report."""
    by_scope, applied, late, reported = defaultdict(list), set(), set(), set()
    for export in exports:
        by_scope[export.scope].append(export)
    for own in by_scope.values():
        numbers = [export.first_number for export in own]
        new = [step for step, export in enumerate(own) if _is_new(write, export)]
        newest = max((step for step, number in enumerate(numbers) if number < write.ledger.next_number), default=-1)
        applied |= set(numbers[_first_to_apply(own, new, newest, remakes) :])
        late |= {numbers[step] for step in new if step < newest}
        steps = [step for step in new if step >= newest] or [newest] * write.rereading.chooses_again
        reported |= {numbers[step] for step in steps}
    return [export for export in exports if export.first_number in applied], late, reported


def _first_to_apply(exports: Sequence[Delivery], new: Sequence[int], newest: int, remakes: bool) -> int:
    """Where the newest export has rejected rows, the rows of their keys come from the exports before it."""
    clean = next((step for step in range(newest, 0, -1) if not any(e.rows_rejected for e in exports[step].entries)), 0)
    if remakes or (clean < newest and any(clean <= step <= newest for step in new)):
        return clean
    return next((step for step in new if step >= newest), len(exports))


def _duplicates(contest: Contest, write: Write) -> Duplicates:
    """Only the rows of one export can be each other's duplicates, and those of two scopes' newest exports."""
    given = f"_set IN ({Origin.NEW}, {Origin.BRONZE}) AND _corrections = 0"
    is_new = f"({given} AND {write.is_unsettled})"
    found = contest.duplicates(write.refuses_duplicates, is_new, others=f"({given})", apart="_step")
    if not write.contract.scope or found.within_load:
        return found
    standing = "_ends IS NULL AND NOT _rejected"
    is_held = f"(_set = {Origin.HELD} AND {standing})"
    return contest.duplicates(
        write.refuses_duplicates, f"({is_new} AND {standing})", is_held, others=f"({given} AND {standing})"
    )


def _at_least_what_is_lost(write: Write, comparisons: Sequence[Comparison]) -> list[Comparison]:
    """The rows of files that are read again are not among those that the first export is compared with."""
    if not (comparisons and write.retiring) or write.contract.scope:
        return list(comparisons)
    first, held = comparisons[0], write.live.rows
    removed = max(first.removed, held - first.added - first.changed - first.unchanged - first.spared)
    return [replace(first, held=held, removed=removed), *comparisons[1:]]
