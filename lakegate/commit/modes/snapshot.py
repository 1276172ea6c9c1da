"""`mode: snapshot`: each export is the whole table. Rows are added, changed and removed by key to match the newest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lakegate.commit.changes import Changes
from lakegate.commit.entries import Entry
from lakegate.commit.keyed.comparing import KeyedRows, comparing
from lakegate.commit.keyed.history import IS_OPEN, held_versions, with_open_versions, written_versions
from lakegate.commit.keyed.merging import without_deletions
from lakegate.commit.keyed.spans import HELD, Spans
from lakegate.commit.modes.base import WriteMode
from lakegate.commit.precedence import Export, timeline, whole_of
from lakegate.commit.row_sets import RowSet
from lakegate.commit.steps import Known, Offer, Step
from lakegate.commit.versions import Versions
from lakegate.commit.write import History, Write
from lakegate.contracts.model import Policies, TableContract
from lakegate.sources.path_times import path_of, readings

_INCOMING, _REREAD = 1, 2


class Snapshot(WriteMode):
    removes_absent_keys = True
    is_exclusive = True
    partitions_by_date = False
    times_versions_by_column = False

    def mistake_in(self, contract: TableContract, policies: Policies) -> str | None:
        if not contract.key:
            return "mode snapshot needs a key; give `key`, or use mode overwrite to replace every row"
        return None

    def decide(self, steps: list[Step], offer: Offer, known: Known) -> list[Step]:
        """A new piece of an export without a date is read with the other pieces, since together they are the table."""
        versions, one_offs = Versions(offer, known), {c.unit for c in offer.candidates if c.one_off}
        times = readings([path_of(step.unit) for step in steps], None)[0]
        renewed = {whole_of(step.unit) for step in steps if step.action == "load"}
        pages = [candidate.unit for candidate in offer.candidates if candidate.paged]
        if pages and len(pages) < sum(entry.load_id == known.given[-1].load_id for entry in known.given):
            renewed.add(whole_of(pages[0]))

        def decided(step: Step, dated: bool) -> Step:
            if dated and step.action == "load" and step.unit in one_offs:
                return replace(step, slot=versions.namesake(step.unit) or step.slot)
            again = not dated and step.action == "seen" and not known.passes_over(step.unit)
            return replace(step, action="load") if again and whole_of(step.unit) in renewed else step

        return [decided(step, time is not None) for step, time in zip(steps, times, strict=True)]

    def changes(self, write: Write) -> Changes:
        held, adopting = _held_rows(write)
        withdrawn = [number for number, entry in write.retiring.items() if entry.lineage not in adopting]
        remakes = write.rebuilt or write.rules_changed or bool(withdrawn)
        if not (write.read or remakes or (write.history and not write.history.current)):
            return write.settled(write.staged_rows(), held)
        exports = _sorted_exports(write, remakes, bool(withdrawn))
        changes = _applied(write, exports, held, withdrawn)
        if write.history and changes.history is None:
            changes = _with_replayed_history(write, write.history, exports, changes)
        entries = [
            entry._replace(rows_held=entry.rows_held + adopting[entry.lineage] - held.struck[entry.number])
            if entry.lineage in adopting
            else entry
            for entry in changes.entries
        ]
        return replace(changes, entries=entries)


@dataclass(frozen=True)
class _Exports:
    every: Sequence[Export]
    applied: Sequence[Export]
    """Those that take the table from its rows to the newest export's."""
    reported: Sequence[Export]
    late: Sequence[int]
    """The places of the new ones that are older than the table's rows, and so change the history alone."""
    extend_history: bool
    """The history needs nothing but the `applied` ones."""


def _sorted_exports(write: Write, remakes: bool, withdraws: bool) -> _Exports:
    every = _exports(write, write.known)
    newest = _exports(write, [entry for entry in write.ledger.entries if entry.accepted])[-1:]
    start = next((place for place, one in enumerate(every) if newest and one.identity == newest[0].identity), -1)
    arrived = {number for number in write.read if number >= write.ledger.next_number}
    new = [place for place, one in enumerate(every) if any(entry.number in arrived for entry in one.entries)]
    follows_on = bool(write.history and write.history.current) and not remakes and all(place > start for place in new)
    due = [every[place] for place in new if place >= start] or (every[-1:] if remakes else [])
    if not remakes:  # the table has the rows of the corrected versions already
        due = [replace(export, corrected=()) for export in due]
    # Where the newest export has rejected rows, the rows of their keys come from the exports before it.
    last = start if start >= 0 else len(every) - 1
    first = next((at for at in range(last, 0, -1) if not any(entry.rows_rejected for entry in every[at].entries)), 0)
    goes_back = first < last and (withdraws or any(first <= place <= start for place in new))
    return _Exports(
        every=every,
        applied=every[first:] if goes_back else due,
        reported=due if new or write.rules_changed else [],
        late=[place for place in new if place < start],
        extend_history=follows_on or not (newest or write.live.rows),
    )


def _applied(write: Write, exports: _Exports, held: RowSet, withdrawn: Sequence[int]) -> Changes:
    """The rows of `withdrawn` entries, which are read again or dropped, give way to those of the newest export."""
    incoming = write.staged_rows()
    with comparing(write) as rows:
        rows.add(held, None if exports.applied or withdrawn else [], hashed=True)
        rows.sql.execute("UPDATE rows SET _hash = NULL WHERE _entry IN (SELECT unnest(?::BIGINT[]))", [withdrawn])
        spans = _spans(write, rows, incoming, exports.applied)
        compared = {export.identity: spans.advance(export) for export in exports.applied}
        history = _extended_history(write, write.history, rows) if write.history and exports.extend_history else None
        rows.strike("FROM spans WHERE _to IS NOT NULL OR _hash IS NULL", HELD)
        for number in (_INCOMING, _REREAD):
            rows.sets[number].keep_only(rows.sql.sql(f"FROM standing WHERE _set = {number}").to_arrow_reader())
        return replace(
            write.settled(incoming, held, rows.sets[_REREAD]),
            duplicates=spans.duplicates,
            judged=without_deletions(write, rows, _INCOMING),
            comparisons=[compared[export.identity] for export in exports.reported],
            history=history,
        )


def _with_replayed_history(write: Write, history: History, exports: _Exports, changes: Changes) -> Changes:
    with comparing(write) as rows:
        rows.add(write.no_rows(), hashed=True)
        spans = _spans(write, rows, write.staged_rows(), exports.every)
        past = [spans.advance(export) for export in exports.every]
        rows.sql.execute("CREATE VIEW versions AS FROM spans")
        return replace(
            changes,
            duplicates=spans.duplicates,
            comparisons=[*(past[place] for place in exports.late), *changes.comparisons],
            history=written_versions(write, history, rows, None),
        )


def _exports(write: Write, entries: Sequence[Entry]) -> list[Export]:
    delivered = [entry for entry in entries if entry.state in ("held", "replaced", "copy", "unchanged")]
    exports = []
    for export in timeline(delivered, write.dataset, exact=write.history is not None):
        files = sorted(export.entries, key=lambda entry: entry.number)
        versions = [_latest(export.entries)]
        while len(versions[0]) < len(files) and any(entry.rows_rejected for entry in versions[0]):
            files = [entry for entry in files if entry.load_id != files[-1].load_id]
            versions.insert(0, _latest(files))
        exports.append(replace(export, entries=versions[-1], corrected=list(filter(None, versions[:-1]))))
    return exports


def _latest(entries: Sequence[Entry]) -> list[Entry]:
    """Within an export, a later version of a file takes the place of the earlier one."""
    latest = {entry.slot: entry.unit.sha256 for entry in sorted(entries, key=lambda entry: entry.number)}
    return list({(e.slot, e.unit.place): e for e in entries if e.unit.sha256 == latest[e.slot]}.values())


def _held_rows(write: Write) -> tuple[RowSet, dict[tuple[str, str], int]]:
    """A file that is given again adopts the rows that the table has from it. Also gives how many, by its lineage."""
    if write.rebuilt:
        return write.staying_rows(), {}
    earlier = {entry.lineage: entry for number, entry in write.retiring.items() if number not in write.read}
    heirs = [entry for entry in write.read.values() if entry.lineage in earlier]
    return write.live_rows(also=heirs), {entry.lineage: earlier[entry.lineage].rows_held for entry in heirs}


def _spans(write: Write, rows: KeyedRows, incoming: RowSet, exports: Sequence[Export]) -> Spans:
    """Adds the staged rows, and those of the exports' other files from bronze."""
    rows.require_usable(rows.add(incoming, hashed=True))
    staged = {entry.lineage: entry for entry in write.read.values()}
    owners = {entry.lineage: entry for entry in sorted(write.known, key=lambda entry: entry.state == "held")} | staged
    versions = [files for export in exports for files in (*export.corrected, export.entries)]
    others = {owners[entry.lineage] for files in versions for entry in files if entry.lineage not in staged}
    rows.add(write.reread_rows(sorted(others)), hashed=True)
    rows.rank({entry.number: entry.number for entry in owners.values()})
    return Spans(write, rows, _INCOMING, {lineage: entry.number for lineage, entry in owners.items()})


def _extended_history(write: Write, history: History, rows: KeyedRows) -> Changes:
    """Adds the versions that the new exports began, and closes the open ones that they ended."""
    rows.sql.execute(f"""
        CREATE TABLE versions AS SELECT _set, _part, _position, _entry, _line, _from, _to
        FROM spans WHERE _set != {HELD};
        CREATE TABLE touched AS SELECT {rows.keys}, min(coalesce(_from, _to)) AS _to FROM spans
        WHERE _from IS NOT NULL OR _to IS NOT NULL GROUP BY ALL
    """)
    if not history.current:
        return written_versions(write, history, rows, None)
    versions = held_versions(write, history)
    held = rows.add(versions, with_open_versions(versions), deletes=False, keys_of="touched", where=IS_OPEN, since=True)
    rows.sql.execute(f"""
        INSERT INTO versions SELECT _set, _part, _position, _entry, _line, _since, touched._to
        FROM rows JOIN touched ON {rows.same("rows", "touched")} WHERE _set = {held}
    """)
    return written_versions(write, history, rows, held)
