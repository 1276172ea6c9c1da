"""What a person should know about a table's staged rows, though no gate refuses them."""

from collections.abc import Iterable, Mapping

from lakegate.conform.advice import null_warnings
from lakegate.gates.results import counted, listed
from lakegate.load.describing import table_notes
from lakegate.load.staging import StagedTable
from lakegate.readers.formats import FORMATS
from lakegate.readers.passed_over import describe


def find_warnings(table: StagedTable, nulls: Mapping[str, int], rows: int) -> list[str]:
    load, file_counts = table.load, table.file_counts
    read = [(entry.unit.shown, file_counts[entry.number]) for entry in table.entries if entry.number in file_counts]
    warnings = _by_file((file, warning) for file, counts in read for warning in counts.warnings)
    warnings += _by_file(
        (file, f"Not read as records: {describe(counts.passed_over)}.") for file, counts in read if counts.passed_over
    )
    warnings += load.draft.warnings(load.dataset.shown_path, "semicolon" in load.read_as.get("separator", ""))
    warnings += null_warnings(table.read_as_null, load.contract.reader.nulls)
    names = [column.name for column in load.draft.columns() if not load.draft.derived(column.name)]
    uneven = table.not_everywhere(names) if load.drafting else []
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
    skipped = [f"{step.unit.shown} {step.skipped}, so it is skipped." for step in load.steps if step.skipped]
    return [*table_notes(load), *warnings, *listed(skipped, 5)]


def _by_file(warnings: Iterable[tuple[str, str]]) -> list[str]:
    """Each warning once, after the first file that gave it."""
    files_of: dict[str, list[str]] = {}
    for file, text in warnings:
        files_of.setdefault(text, []).append(file)
    return listed(
        [
            text if files[0] in text else f"{files[0]}{f' and {len(files) - 1:,} more' if files[1:] else ''}: {text}"
            for text, files in files_of.items()
        ]
    )
