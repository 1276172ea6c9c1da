"""A few rows of each table, as the fixture for a dataset's generated test."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from lakegate.contracts.files import Dataset
from lakegate.contracts.gate_specs import NullRate
from lakegate.contracts.names import SOURCE_DATE
from lakegate.durable import write_atomically
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.report import TableReport
from lakegate.load.request import LoadRequest
from lakegate.load.run import run_load
from lakegate.onboarding.inspection.profile import TableProfile
from lakegate.onboarding.inspection.source import EXCERPT_ROWS


def try_fixture(dataset: Dataset, table: TableProfile, folder: Path) -> TableReport | str:
    """The report of a trial load of the table's fixture, or why it failed. A fixture that exists is never changed."""
    if folder.exists():
        return _trial(dataset, table.name, folder)
    outcome: TableReport | str = "It has masked columns." if table.contract.masks else "It has no rows."
    for path, content in _candidates(table):
        with scratch_folder() as scratch:
            write_atomically(scratch / table.name / path, content)
            outcome = _trial(dataset, table.name, scratch / table.name)
        if isinstance(outcome, TableReport):
            write_atomically(folder / path, content)
            break
    return outcome


def _candidates(table: TableProfile) -> Iterator[tuple[str, bytes]]:
    """Files to try, with their paths. The start of the real file comes first, since it tests the reader too."""
    if not table.rows or table.contract.masks:  # its test would need the plain values, and the key
        return
    if table.excerpt:  # a name from inside an archive may point anywhere
        yield "/".join(name for name in table.excerpt[0].split("/") if name.strip(".")), table.excerpt[1]
    rows, day = table.head, None
    if table.contract.dated_by_path and (day := rows[SOURCE_DATE][0].as_py()):
        rows = rows.filter(np.asarray(rows[SOURCE_DATE]) == np.datetime64(day))
    gated = [gate.column for gate in table.contract.gates if isinstance(gate, NullRate)]
    nulls = sum((np.asarray(rows[name].is_null()) for name in gated), np.zeros(len(rows)))
    fullest = np.sort(np.argsort(nulls, kind="stable")[:EXCERPT_ROWS])
    content = io.BytesIO()
    pq.write_table(rows.select(list(table.contract.columns)).take(fullest), content, store_schema=False)
    yield f"{day}/rows.parquet" if day else "rows.parquet", content.getvalue()


def _trial(dataset: Dataset, table: str, source: Path) -> TableReport | str:
    request = LoadRequest(str(source), dataset.name, table=table, dry_run=True, draft=dataset.contract)
    with scratch_folder() as folder:  # an empty project, whose lake is inside it
        report = run_load(Workspace.open(folder), request)
    return next(found for found in report.tables if found.name == table) if report.success else report.errors[0]
