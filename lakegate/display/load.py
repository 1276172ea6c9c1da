"""How a load's plan and its report look, and the report of an index."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.filesize import decimal as file_size
from rich.text import Text

from lakegate.contracts.columns import RULES
from lakegate.contracts.model import history_name
from lakegate.display.text import Facts, grid, notice, plain, warning
from lakegate.gates.results import counted, listed, shortened
from lakegate.load.report import LoadReport, Plan, TablePlan, TableReport

if TYPE_CHECKING:
    from lakegate.index.report import IndexReport

_SKIPPED = {
    "seen": "loaded before",
    "copy": "with content that is held",
    "unchanged": "with the same rows",
    "absent": "no longer in the file",
    "declined": "declined",
    "dropped": "dropped",
    "superseded": "superseded by a newer one of its scope",
}
_COUNTS = ("read", "written", "rejected", "duplicate", "replaced", "total")
_SOURCES = ("source", "files", "indexed", "changed", "unchanged", "failed", "records read", "skipped", "rejected")


def plan_view(plan: Plan) -> Iterator[RenderableType]:
    is_first = any(table.new and table.has_work for table in plan.tables)
    place = f" in {_near(plan.target)}" if plan.verbose or is_first else ""
    yield plain(f"{'Dry run' if plan.dry_run else 'Plan'}: {_near(plan.source)} -> {plan.namespace}{place}", "bold")
    yield from (plain(note, "yellow") for note in plan.notes)
    for table in plan.tables:
        if table.has_work:
            yield from _table_plan(table, plan.verbose or plan.dry_run or table.new)
    if idle := [table.name for table in plan.tables if not table.has_work]:
        yield plain(f"Nothing new for {', '.join(listed(idle, 20))}.")
    is_web = plan.source.startswith(("http://", "https://"))  # what a fetch leaves out differs from load to load
    if plan.passed_over and (plan.verbose or plan.dry_run or is_first or is_web):
        yield plain("Not loaded:")
        yield from (plain(f"  {line}") for line in listed([f"{path}: {why}" for path, why in plan.passed_over], 20))
    elif plan.passed_over:
        yield plain(f"Passed over: {counted(len(plan.passed_over), 'file')}. --verbose says why.")


def _near(place: str) -> str:
    """A path below the current folder, as one would type it."""
    with suppress(ValueError, OSError):
        return str(Path(place).relative_to(Path.cwd()))
    return place


def _table_plan(table: TablePlan, in_full: bool) -> Iterator[RenderableType]:
    reading = [file for file in table.files if file.read]
    size = file_size(sum({file.sha256: file.size for file in reading}.values()))
    what = "new table" if table.new else table.mode
    yield Text.assemble(plain(table.identifier, "bold cyan"), f" ({what}): {counted(len(reading), 'file')}, {size}")
    skipped = Counter(file.action for file in table.files if not file.read)
    names = [
        f"{file.file} ({file.note or file.action})" if file.note or file.action != "load" else file.file
        for file in reading
    ]
    facts = {
        "files": ", ".join(listed(names, 4)),
        "skipping": ", ".join(f"{count:,} {_SKIPPED[action]}" for action, count in skipped.items()),
        "read as": ", ".join(value if name == "format" else f"{name} {value}" for name, value in table.read_as.items()),
        "columns": ", ".join(listed([f"{name} {shortened(kind, 60)}" for name, kind in table.columns.items()], 60)),
        "key": ", ".join(table.key),
        "partitions": ", ".join(table.partition_by),
        "note": " ".join(table.notes),
    }
    yield Facts(facts if in_full else {name: facts[name] for name in ("files", "skipping", "note")})


def report_view(report: LoadReport) -> Iterator[RenderableType]:
    tables = [table for table in report.tables if table.status != "unchanged"]
    if tables and (report.success or any(table.status == "loaded" for table in tables)):
        rows = ([table.identifier, *(getattr(table, f"rows_{count}") for count in _COUNTS)] for table in tables)
        yield grid(["table", *_COUNTS], rows)
    if report.success:
        yield from _success(report, tables)
    elif report.dry_run and report.waiting and (passing := [table for table in tables if table.status == "dry-run"]):
        yield plain(f"Dry run: the other files would give {counted(sum(one.rows_written for one in passing), 'row')}.")
    yield from map(warning, report.warnings)
    yield from (warning(f"{table.name}: {message}") for table in report.tables for message in table.warnings)
    yield from (notice(error, "red") for error in report.errors)


def _success(report: LoadReport, tables: list[TableReport]) -> Iterator[Text]:
    yield from (plain(f"{table.name}: {line}") for table in tables for line in _effects_of_rules(table))
    gates = (gate for table in tables for gate in table.gates if gate.name != "rejected_rows")
    yield from (plain(gate.message) for gate in gates if gate.passed and gate.details)
    namespaces = ", ".join(dataset.namespace for dataset in report.datasets)
    written = counted(sum(table.rows_written for table in tables), "row")
    unpassed = ", ".join(dict.fromkeys(gate.name for table in tables for gate in table.gates if not gate.passed))
    verdict = f"These gates warn or reject rows: {unpassed}." if unpassed else "Every gate passed."
    colour = "yellow" if unpassed else "green"
    if not (tables or any(table.files for table in report.tables)):
        yield plain(f"There are no files to load into {namespaces}.", "yellow")
    elif report.dry_run:
        outcome = f"A load would write {written} to {namespaces}; nothing was written."
        yield plain(f"Dry run: {verdict[0].lower()}{verdict[1:]} {outcome}", colour)
    elif not tables:
        yield plain(f"Nothing new: {namespaces} is up to date.", "green")
    else:
        yield plain(f"{_what_was_done(tables, namespaces)} in {report.duration_sec:.1f} s. {verdict}", colour)
        for dataset in report.datasets if report.verbose else ():
            places = {"contract": dataset.contract_path, "bronze": dataset.bronze, "records": dataset.records}
            yield from (Text(f"  {name:<9}{place}", overflow="ignore", no_wrap=True) for name, place in places.items())
        for dataset in (dataset for dataset in report.datasets if dataset.drafted):
            query = shlex.join(["lakegate", "sql", f"FROM {tables[0].identifier} LIMIT 5"])
            yield plain(f"The contract is {dataset.drafted}, which you can edit. To see some rows: {query}")


def _what_was_done(tables: Sequence[TableReport], namespaces: str) -> str:
    histories = {history_name(table.identifier) for table in tables}
    tables = [table for table in tables if table.identifier not in histories]
    written, actions = sum(table.rows_written for table in tables), {f.action for table in tables for f in table.files}
    if "load" in actions and (written or not any(table.rows_replaced or table.rows_duplicate for table in tables)):
        return f"Loaded {counted(written, 'row')} into {namespaces}"
    if "reload" in actions:
        return f"Read {counted(sum(table.rows_read for table in tables), 'row')} of {namespaces} again from bronze"
    return f"Brought the {counted(sum(table.rows_total for table in tables), 'row')} of {namespaces} up to date"


def _effects_of_rules(table: TableReport) -> Iterator[str]:
    for rule in RULES:
        changed = [f"{by_rule[rule]:,} in {name}" for name, by_rule in table.values_changed.items() if rule in by_rule]
        if changed:
            yield f"Values changed by {rule}: {', '.join(listed(changed, 20))}."
    if table.rows_unmatched:
        kept = f"{table.identifier.rpartition('.')[0]}._skipped"
        yield f"Left out by where, and kept in {kept}: {counted(table.rows_unmatched, 'row')}."


def index_view(report: "IndexReport") -> Iterator[RenderableType]:
    if report.sources:
        yield from (grid([*_SOURCES, "other lines", "rows"], map(astuple, report.sources.values())), "")
    yield grid(["table", *_COUNTS], sorted(map(astuple, report.tables.values())))
    first_run = not any(s.files_unchanged or s.files_replaced for s in report.sources.values()) and not report.gone
    drift = {"Added": [] if first_run else report.added, "Changed": report.changed, "Gone": report.gone}
    for what, paths in drift.items():
        if paths:
            yield plain("\n  ".join([f"\n{what}:", *listed(paths, 20)]))
    yield plain(f"\nIndex: {report.database}\nManifest: {report.manifest}")
    if report.earlier_manifest:
        yield plain(f"The earlier manifest is kept as {report.earlier_manifest}.")
    yield from map(warning, report.warnings)
    yield from (notice(error, "red") for error in listed(report.errors[:-1], 20) + report.errors[-1:])
