"""Profiles a source: the engine stages it into a lake that is thrown away, and the staged rows are summed up."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.contracts.model import Contract, Policies
from lakegate.errors import UsageError
from lakegate.lake.catalog import Catalog
from lakegate.lake.duck import connect
from lakegate.lake.failures import explained
from lakegate.lake.parts import DataPart, read_part
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.store import Store
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import as_named, find_feed, list_files
from lakegate.load.judging import JudgedTable, judge
from lakegate.load.planning import PlannedLoad, plan_load
from lakegate.load.publishing import contract_after
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.run import new_load_id
from lakegate.load.staging import Stager
from lakegate.load.workers import open_workers
from lakegate.onboarding.inspection.keys import suggest_key
from lakegate.onboarding.inspection.profile import Excerpt, Profile, TableProfile, plain_rows
from lakegate.onboarding.inspection.sampling import InPlace, extent, narrow
from lakegate.onboarding.inspection.statistics import ROWS, profile_column, with_worst_null_rates
from lakegate.readers.chunks import SAMPLE_ROWS
from lakegate.readers.formats import FORMATS
from lakegate.sources.bronze import Bronze
from lakegate.sources.paths import split_name

EXCERPT_ROWS = 20
_EXCERPT_LINES = 1000
_MEMORY = "256MB"
_AS_THEY_ARE = Policies(mode="append", on_drift="evolve", on_duplicate="fail")


def inspect_source(
    workspace: Workspace,
    request: LoadRequest,
    everything: bool = False,
    first_rows: int = 5,
    observer: Observer | None = None,
    contract: Contract | None = None,
) -> Profile:
    """Only temporary files are written. Unless `everything` is asked for, only each table's first rows are read.

    A `contract` stands in for the dataset's own.
    """
    request = replace(as_named(workspace, request), dry_run=True, policies=_AS_THEY_ARE)
    observer = observer or Observer()
    with explained(), scratch_folder() as folder:
        feed = find_feed(workspace, request)
        if feed.source is None:
            raise UsageError(f"{feed.dataset.shown_path} names no source. Name the files to look at instead.")
        feed = replace(feed, dataset=replace(feed.dataset, contract=contract or feed.dataset.contract))
        empty = with_empty_lake(workspace, folder)  # so that files which the real one holds are read too
        bronze = (Bronze if everything else InPlace)(empty.home(feed.dataset), folder)
        observer.stage("fingerprint")
        listing = list_files(workspace, feed, request, folder)
        planned = plan_load(empty, feed, request, listing, bronze, new_load_id())
        loads = [load for load in planned.tables if load.reads]
        for load in () if everything else loads:
            narrow(load)
        with open_workers(empty, bronze, dry_run=True) as workers:
            observer.stage("stage")
            staged = Stager(bronze, workers, observer).stage(loads, planned.load_id)
            observer.stage("gates")
            judged = judge(staged, empty.catalog, workers.folder, folder)
        tables = [_profile_table(planned, table, bronze, first_rows) for table in judged]
    dataset, plan = feed.dataset, planned.plan
    stated = None if dataset.text is None else dataset.shown_path
    draft = contract_after(planned, judged)
    given = {name: table for name, table in dataset.contract.tables.items() if table.columns}
    draft = draft.model_copy(update={"tables": draft.tables | given})
    return Profile(plan.source, dataset.namespace, stated, tables, plan.passed_over, plan.notes, dataset, draft)


def with_empty_lake(workspace: Workspace, folder: Path) -> Workspace:
    store = replace(workspace.store, root=str(folder))
    return replace(workspace, store=store, catalog=Catalog.embedded(folder, store))


def _profile_table(planned: PlannedLoad, table: JudgedTable, bronze: Bronze, first_rows: int) -> TableProfile:
    load, contract, parts = table.staged.load, table.contract, table.staged.parts()
    rows, report = sum(part.rows for part in parts), table.report("dry-run")
    store, schema = bronze.home.store, table.staged.definition.layout.schema
    head = _rows_at(np.arange(min(rows, SAMPLE_ROWS)), store, parts, schema)
    drawn = np.sort(np.random.default_rng(0).choice(rows, len(head), replace=False))
    drafted = {column.name: column for column in load.draft.columns()}
    with connect(bronze.folder, _MEMORY, files=True) as sql:
        sql.execute("SET preserve_insertion_order = false")
        if rows > len(head):
            sql.read_parquet([part.url for part in parts], hive_partitioning=False).create_view(ROWS)
        else:
            sql.register(ROWS, head)
        columns = [
            profile_column(sql, drafted[name], stated, head[name].combine_chunks(), rows, table.nulls[name])
            for name, stated in contract.columns.items()
        ]
        columns = with_worst_null_rates(sql, columns, len(load.reads))
        days = len({step.unit.date for step in load.reads}) if contract.dated_by_path else 0
        key = contract.key or suggest_key(sql, columns, head, rows, days)
    said_by_column = tuple(f"{column.name} stays text" for column in columns if column.undecided)
    offered = planned.intake.offered[load.name]
    # Gates on counts say nothing about a sample, and a load will show the rejected rows itself.
    doubts = [
        " ".join([gate.summary, *"; ".join(gate.details).split()])
        for gate in table.gates
        if (gate.blocks or (gate.name == "schema_drift" and gate.details))
        and not gate.name.startswith(("row_count", "rejected_rows"))
    ]
    return TableProfile(
        name=load.name,
        files=[candidate.unit.shown for candidate in offered],
        read_as=load.read_as,
        rows=rows,
        rows_rejected=report.rows_rejected,
        sampled=extent(load),
        key=key,
        key_is_stated=bool(contract.key),
        partition_by=contract.partition_by,
        columns=columns,
        warnings=[line for line in (*report.warnings, *doubts) if not line.startswith(said_by_column)],
        first_rows=plain_rows(head.select(list(contract.columns)).slice(0, first_rows)),
        contract=contract,
        head=head,
        sample=_rows_at(drawn, store, parts, schema) if rows > len(head) else head,
        paths=[candidate.path for candidate in offered],
        excerpt=_excerpt(table, bronze) if rows else None,
    )


def _rows_at(positions: NDArray[np.int64], store: Store, parts: Sequence[DataPart], schema: pa.Schema) -> pa.Table:
    found = [schema.empty_table()]
    for table in (table for part in parts for table in read_part(store, part, list(schema))):
        here = positions < len(table)
        found.append(table.take(positions[here]))
        positions = positions[~here] - len(table)
        if not len(positions):
            break
    return pa.concat_tables(found).combine_chunks()


def _excerpt(table: JudgedTable, bronze: Bronze) -> Excerpt | None:
    """The first file, up to the line on which the row after the last wanted one starts."""
    load = table.staged.load
    unit = load.reads[0].unit
    if not FORMATS[unit.format].line_based:
        return None
    chunk = next(load.opener.read(unit, bronze.path(unit), sample=True))
    rows = min(EXCERPT_ROWS, len(chunk.lines))
    end = int(chunk.lines[rows]) - 1 if len(chunk.lines) > rows else _EXCERPT_LINES
    with load.opener.input(unit, bronze.path(unit)).path.open("rb") as file:
        content = b"".join(islice(iter(lambda: file.readline(2**16), b""), end))
    path = Path(unit.member or unit.relative)
    return Excerpt(str(path.with_name("".join(split_name(path.name)[:2]))), content, rows)
