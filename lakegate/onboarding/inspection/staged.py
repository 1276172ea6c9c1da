"""Stages the rows of a trial load, and sums them up."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.conform.suggestions import suggest, text_columns
from lakegate.conform.variants import TextTally
from lakegate.cores import core_count
from lakegate.errors import UsageError
from lakegate.gates.rows import Rows
from lakegate.interpreter import importing
from lakegate.lake.duck import connect
from lakegate.lake.parts import DataPart, read_part
from lakegate.lake.store import Store
from lakegate.load.judged import JudgedTable
from lakegate.load.judging import judge_trial
from lakegate.load.planning import PlannedLoad
from lakegate.onboarding.inspection.profile import EXCERPT_ROWS, ColumnProfile, Profile, TableProfile, plain_rows
from lakegate.onboarding.inspection.sampling import extent, narrowed
from lakegate.onboarding.inspection.statistics import StagedRows, profile_column, suggest_key, with_worst_null_rates
from lakegate.readers.chunks import SAMPLE_ROWS
from lakegate.readers.formats import FORMATS
from lakegate.sources.bronze import Bronze
from lakegate.sources.paths import split_name

_EXCERPT_LINES = 1000
_MEMORY = "384MB"
_COLUMNS_AT_ONCE = 2


def profile_of(planned: PlannedLoad, everything: bool, first_rows: int) -> Profile:
    if planned.supply.feed.source is None:
        raise UsageError(f"{planned.dataset.shown_path} names no source. Name the files to look at instead.")
    loads = [load if everything else narrowed(load) for load in planned.tables if load.reads]
    with importing(["duckdb"]):
        judged = judge_trial(replace(planned, tables=loads))
    taken = set(judged.contract.tables)
    tables = [_profile_table(planned, table, first_rows, taken) for table in judged.tables]
    dataset, plan, draft = planned.dataset, planned.plan, judged.contract
    stated = None if dataset.text is None else dataset.shown_path
    given = {name: table for name, table in dataset.contract.tables.items() if table.states_columns}
    draft = draft.model_copy(update={"tables": draft.tables | given})
    return Profile(plan.source, dataset.namespace, stated, tables, plan.passed_over, plan.notes, dataset, draft)


def _profile_table(planned: PlannedLoad, table: JudgedTable, first_rows: int, taken: set[str]) -> TableProfile:
    """`taken` are the names of the tables, and it gains those of the ones that are suggested."""
    load, contract, parts, bronze = table.load, table.contract, table.staged.parts, planned.supply.bronze
    rows, report = sum(part.rows for part in parts), table.report("dry-run")
    store, schema = bronze.home.store, load.definition.layout.schema
    head = _rows_at(np.arange(min(rows, SAMPLE_ROWS)), store, parts, schema)
    drawn = np.sort(np.random.default_rng(0).choice(rows, len(head), replace=False))
    drafted = {column.name: column for column in load.draft.columns()}
    tallies = {name: TextTally() for name in text_columns(contract)}
    with connect(bronze.folder, _MEMORY) as sql:
        sql.execute("SET preserve_insertion_order = false")
        staged, nulls = StagedRows(sql, store, Rows(schema, lambda: parts)), table.nulls

        def profiled(name: str) -> ColumnProfile:
            facts = head[name].combine_chunks(), rows, nulls[name], tallies.get(name)
            return profile_column(staged, drafted[name], contract.stored_columns[name], *facts)

        with ThreadPoolExecutor(min(core_count(), _COLUMNS_AT_ONCE)) as pool:
            # If the slowest came last, the other cores would wait for it.
            order = sorted(contract.stored_columns, key=lambda name: _effort(head[name]), reverse=True)
            profiles = dict(zip(order, pool.map(profiled, order), strict=True))
        columns = [profiles[name] for name in contract.stored_columns]
        columns = with_worst_null_rates(staged, columns, len(load.reads))
        days = len({step.unit.date for step in load.reads}) if contract.dated_by_path else 0
        key = contract.key or suggest_key(staged, columns, head, rows, days, load.resembles_snapshots)
    said_by_column = tuple(f"{column.name} stays text" for column in columns if column.undecided)
    offered = planned.intake.offered[planned.dataset.contract.root_of(load.name)]
    suggestions = suggest(planned.dataset, load.name, contract, tallies, (step.unit for step in load.reads), taken)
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
        overlapping=load.resembles_snapshots,
        partition_by=contract.partition_by,
        columns=columns,
        warnings=[line for line in (*report.warnings, *doubts) if not line.startswith(said_by_column)],
        suggestions=suggestions,
        first_rows=plain_rows(head.select(list(contract.stored_columns)).slice(0, first_rows)),
        contract=contract,
        head=head,
        sample=_rows_at(drawn, store, parts, schema) if rows > len(head) else head,
        paths=[candidate.path for candidate in offered],
        excerpt=_excerpt(table, bronze) if rows and not contract.parent else None,
    )


def _effort(head: pa.ChunkedArray) -> int:
    """Columns take the longer the more of their values differ, and text twice as long."""
    return 0 if pa.types.is_nested(head.type) else len(head.unique()) * (1 + (head.type == pa.string()))


def _rows_at(positions: NDArray[np.int64], store: Store, parts: Sequence[DataPart], schema: pa.Schema) -> pa.Table:
    found = [schema.empty_table()]
    for table in (table for part in parts for table in read_part(store, part, list(schema))):
        here = positions < len(table)
        found.append(table.take(positions[here]))
        positions = positions[~here] - len(table)
        if not len(positions):
            break
    return pa.concat_tables(found).combine_chunks()


def _excerpt(table: JudgedTable, bronze: Bronze) -> tuple[str, bytes] | None:
    """The path of the first file, and its lines up to the end of the last wanted row."""
    load = table.load
    unit = load.reads[0].unit
    if load.contract.masks or not FORMATS[unit.format].line_based:
        return None
    chunk = next(load.opener.read(unit, bronze.path(unit), sample=True))
    rows = min(EXCERPT_ROWS, len(chunk.lines))
    end = int(chunk.lines[rows]) - 1 if len(chunk.lines) > rows else _EXCERPT_LINES
    with load.opener.input(unit, bronze.path(unit)).path.open("rb") as file:
        content = b"".join(islice(iter(lambda: file.readline(2**16), b""), end))
    path = Path(unit.member or unit.relative)
    return (str(path.with_name("".join(split_name(path.name)[:2]))), content)
