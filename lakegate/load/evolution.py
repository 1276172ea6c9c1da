"""What the staged rows mean for a table's contract: the drift, the contract to write, and warnings."""

from collections.abc import Mapping

from lakegate.conform.task import FileCounts
from lakegate.contracts.model import TableContract
from lakegate.gates.drift import Drift
from lakegate.gates.results import counted, listed
from lakegate.load.staging import StagedTable
from lakegate.readers.formats import FORMATS


def find_drift(table: StagedTable, file_counts: Mapping[int, FileCounts]) -> Drift:
    load = table.load
    if load.drafting:
        return Drift()
    before, after = load.contract.columns, load.draft.contracts()
    causes = {s.name: f"{s.place} has {s.example!r}" for s in reversed(table.mismatches) if s.example}
    retyped = {name: (*types, causes.get(name, "the new values need it")) for name, types in load.retyped().items()}
    added = {name: column.type for name, column in after.items() if name not in before}
    expected = {name for name, column in before.items() if not column.sparse}
    known = {entry.unit.sha256 for entry in load.ledger.entries if entry.rows_read and entry.state != "undone"}
    missing: dict[str, str] = {}
    files = []
    for entry in table.entries:
        given = file_counts[entry.number].columns if entry.number in file_counts else frozenset()
        lacking = expected - given if given and entry.unit.sha256 not in known else set()
        missing |= {name: column.type for name, column in before.items() if name in lacking} if lacking else {}
        if (
            lacking
            or not given.isdisjoint(added)
            or any(s.place.startswith(entry.unit.shown) and s.name in retyped for s in table.mismatches)
        ):
            files.append(entry.unit.shown)
    if retyped and not files:
        files = [entry.unit.shown for entry in table.entries if entry.number in file_counts]
    return Drift(added, missing, retyped, tuple(files))


def settled_contract(
    table: StagedTable, file_counts: Mapping[int, FileCounts], nulls: Mapping[str, int], drift: Drift
) -> TableContract:
    """The table's contract once the load is accepted."""
    load = table.load
    new = [column.name for column in load.draft.columns() if column.name not in load.contract.columns]
    keyed = any(FORMATS[step.unit.format].keyed for step in load.reads)
    sparse = {*drift.missing, *_not_everywhere(new, file_counts), *(name for name in new if keyed and nulls.get(name))}
    return load.contract.model_copy(update={"columns": load.columns(sparse)})


def _not_everywhere(names: list[str], file_counts: Mapping[int, FileCounts]) -> list[str]:
    layouts = {counts.columns for counts in file_counts.values() if counts.columns}
    return [name for name in names if not all(name in layout for layout in layouts)]


def find_warnings(
    table: StagedTable, file_counts: Mapping[int, FileCounts], nulls: Mapping[str, int], rows: int
) -> list[str]:
    load = table.load
    read = [(entry.unit.shown, file_counts[entry.number]) for entry in table.entries if entry.number in file_counts]
    by_warning: dict[str, list[str]] = {}
    for file, counts in read:
        for warning in counts.warnings:
            by_warning.setdefault(warning, []).append(file)
    warnings = listed(
        [
            text if files[0] in text else f"{files[0]}{f' and {len(files) - 1:,} more' if files[1:] else ''}: {text}"
            for text, files in by_warning.items()
        ]
    )
    warnings += load.draft.warnings(load.dataset.shown_path, "semicolon" in load.read_as.get("separator", ""))
    names = [column.name for column in load.draft.columns() if not load.draft.derived(column.name)]
    uneven = _not_everywhere(names, file_counts) if load.drafting else []
    if uneven and not any(FORMATS[step.unit.format].keyed for step in load.reads):
        warnings.append(
            f"The files' columns differ, so the table has their union, with null where a file lacks one: "
            f"{', '.join(listed(uneven, 20))}."
        )
    if empty := [file for file, counts in read if not counts.read]:
        warnings.append(f"No rows in {', '.join(listed(empty, 3))}.")
    filled = load.ledger.commit.filled if load.ledger.commit else ()
    given = frozenset().union(*{counts.columns for _, counts in read})
    if blank := [name for name in filled if rows and nulls.get(name) == rows and name in given]:
        warnings.append(f"Null in every new row, unlike before: {', '.join(listed(blank))}.")
    if rejected := sum(counts.rejected for _, counts in read):
        first = next(
            f"{file}, line {counts.examples[0].line}: {counts.examples[0].reason}"
            for file, counts in read
            if counts.examples
        )
        warnings.append(
            f"{counted(rejected, 'row')} rejected (first: {first}). `lakegate rejects` shows them once loaded."
        )
    copies = [
        f"{step.unit.shown} has the same content as {step.copy_of}, so it is skipped."
        for step in load.steps
        if step.copy_of
    ]
    return [*warnings, *listed(copies, 5)]
