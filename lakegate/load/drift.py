"""Finds how the columns of a load's files differ from the contract."""

from dataclasses import replace

from lakegate.conform.drift import Drift
from lakegate.contracts.names import fold, identity
from lakegate.load.staging import StagedTable
from lakegate.sources.bronze import Bronze


def find_drift(table: StagedTable, bronze: Bronze) -> Drift:
    load, file_counts = table.load, table.file_counts
    if load.drafting:
        return replace(_unmet_rules(table), exposed=_exposed(table))
    before, after = load.contract.columns, load.draft.contracts()
    causes = {s.name: f"{s.place} has {s.example!r}" for s in reversed(table.mismatches) if s.example}
    retyped = {name: (*types, causes.get(name, "the new values need it")) for name, types in load.retyped().items()}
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
        if lacking or not given.isdisjoint(added) or unfit:
            files.append(entry.unit.shown)
    if retyped and not files:
        files = [entry.unit.shown for entry in table.entries if entry.number in file_counts]
    headers = {name: header for name in added if identity(header := after[name].header or name) != identity(name)}
    return Drift(added, missing, retyped, tuple(files), headers, _exposed(table))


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
