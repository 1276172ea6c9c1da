"""Finds how the columns of a load's files differ from the contract."""

from collections.abc import Sequence
from dataclasses import replace

from lakegate.commit.entries import Entry
from lakegate.conform.conforming import Mismatch
from lakegate.conform.drift import Drift
from lakegate.contracts.names import fold, identity
from lakegate.load.staging import StagedTable
from lakegate.sources.bronze import Bronze

_NEW_VALUES = "the new values need it"


def find_drift(table: StagedTable, bronze: Bronze) -> Drift:
    load, file_counts = table.load, table.file_counts
    if load.drafting:
        return replace(_unmet_rules(table), exposed=_exposed(table))
    before, after = load.contract.columns, load.draft.contracts()
    causes = {s.name: _cause(s) for s in reversed(table.mismatches) if s.example}
    retyped = {name: (*types, causes.get(name, _NEW_VALUES)) for name, types in load.retyped().items()}
    retyped |= _unfit(table, table.entries)
    named = load.draft.named((*unpivot.keep, *unpivot.made)) if (unpivot := load.contract.unpivot) else ()
    named = (*named, *load.contract.captures)
    added = {name: column.type for name, column in after.items() if name not in before and name not in named}
    expected = {name for name, column in before.items() if not column.sparse and column.mask != "drop"}
    if not any(entry.counts for entry in load.before):
        # The contract may have evolved elsewhere with these very files, the earlier of which lack its later columns.
        expected -= {name for name in table.given_columns if name in before and before[name].guessed}
    known = {entry.unit.sha256 for entry in load.ledger.entries if entry.rows_read and entry.state != "undone"}
    corrections = load.steps if load.policies.on_changed_file != "append" else ()
    versions = {s.unit: s.changes.unit for s in corrections if s.changes and s.changes.state != "absent"}
    missing: dict[str, str] = {}
    files = []
    for entry in table.entries:
        given = file_counts[entry.number].columns if entry.number in file_counts else frozenset()
        lacking = expected - given if given and entry.unit.sha256 not in known else set()
        if lacking and not load.contract.reshapes and (earlier := versions.get(entry.unit)):
            # A correction need not have the columns that the table gained after its first version.
            lacking &= set(load.draft.match(bronze.sample(load.opener, earlier).table.column_names))
        missing |= {name: column.type for name, column in before.items() if name in lacking} if lacking else {}
        unfit = any(one.file == entry.unit.shown and one.name in retyped for one in table.mismatches)
        if lacking or not given.isdisjoint(added) or unfit or _unfit(table, [entry]):
            files.append(entry.unit.shown)
    if retyped and not files:
        files = [entry.unit.shown for entry in table.entries if entry.number in file_counts]
    headers = {name: header for name in added if identity(header := after[name].header or name) != identity(name)}
    return Drift(added, missing, retyped, tuple(files), headers, _exposed(table))


def own_drift(table: StagedTable, drift: Drift, entries: Sequence[Entry]) -> Drift:
    """What some of the files have of a load's drift. It quotes no other file."""
    layouts = [table.file_counts[entry.number].columns for entry in entries]
    exposed = {name: new for name, new in drift.exposed.items() if any(columns & set(new) for columns in layouts)}
    given = {e.unit.shown: columns for e, columns in zip(entries, layouts, strict=True) if e.unit.shown in drift.files}
    causes = {s.name: _cause(s) for s in reversed(table.mismatches) if s.file in given}
    own = Drift(
        {name: kind for name, kind in drift.added.items() if any(name in columns for columns in given.values())},
        {name: kind for name, kind in drift.missing.items() if any(name not in columns for columns in given.values())},
        {name: (*change[:2], causes[name]) for name, change in drift.retyped.items() if name in causes}
        | _unfit(table, entries),
        tuple(given),
        drift.headers,
        exposed,
    )
    unplaced = {name: (old, new, _NEW_VALUES) for name, (old, new, _) in drift.retyped.items() if given}
    return own or replace(own, retyped=unplaced)


def _cause(mismatch: Mismatch) -> str:
    return f"{mismatch.place} has {mismatch.example!r}" if mismatch.example else _NEW_VALUES


def _unfit(table: StagedTable, entries: Sequence[Entry]) -> dict[str, tuple[str, str, str]]:
    """The types that settled columns would need."""
    found = {}
    for entry in (entry for entry in reversed(entries) if entry.number in table.file_counts):
        counts = table.file_counts[entry.number]
        for name, needed in counts.unfit.items():
            row = next((row for row in counts.examples if row.column == name), None)
            cause = f"{entry.unit.shown}, line {row.line} has {(row.cell or '...')[:60]!r}" if row else _NEW_VALUES
            found[name] = table.load.contract.columns[name].type, needed, cause
    return found


def _unmet_rules(table: StagedTable) -> Drift:
    """A rule for a column that none of the first files has is more likely mistyped than meant for later ones."""
    contract, given = table.load.contract, table.given_columns
    ruled = {name: one for name, one in contract.columns.items() if one.rules and not (one.sparse or one.mask)}
    missing = {name: column.type for name, column in ruled.items() if given and name not in given}
    return Drift(missing=missing, files=tuple(entry.unit.shown for entry in table.entries) if missing else ())


def _exposed(table: StagedTable) -> dict[str, list[str]]:
    """For each masked column, the new ones that may be the same under another header."""
    before, drafted = table.load.contract.columns, table.load.draft.columns()
    new = {column.name: fold(column.header or column.name) for column in drafted if column.name not in before}
    layouts = {counts.columns for counts in table.file_counts.values() if counts.columns}
    if table.load.drafting:  # every other column is new, and the files need not be alike
        layouts = {frozenset().union(*layouts)}
    exposed = {}
    for name in table.load.contract.masks:
        instead = {other for layout in layouts if name not in layout and not before[name].sparse for other in layout}
        if others := [other for other, words in new.items() if other in instead or words == name]:
            exposed[name] = others
    return exposed
