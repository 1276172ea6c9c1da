"""A few rows of each table, as the fixture for a dataset's generated test."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.contracts.columns import ColumnContract, Reading
from lakegate.contracts.files import Dataset
from lakegate.contracts.gate_specs import NullRate
from lakegate.contracts.model import TableContract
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
    pq.write_table(_with_headers(rows.take(fullest), table.contract), content, store_schema=False)
    yield f"{day}/rows.parquet" if day else "rows.parquet", content.getvalue()


def _with_headers(rows: pa.Table, contract: TableContract) -> pa.Table:
    """Columns and nested fields get the names that the source gave them, since those are what a contract looks for."""
    headers, columns = [column.header for column in contract.columns.values()], {}
    for name, column in contract.columns.items():
        header = column.header if column.header and headers.count(column.header) == 1 else name
        columns[header] = rows[name].combine_chunks().view(_source_type(rows[name].type, column, ""))
    return pa.table(columns)


def _source_type(dtype: pa.DataType, column: ColumnContract, path: str) -> pa.DataType:
    if pa.types.is_map(dtype):
        return pa.map_(dtype.key_type, _source_type(dtype.item_type, column, path))
    if pa.types.is_list(dtype):
        return pa.list_(_source_type(dtype.value_type, column, path))
    if not pa.types.is_struct(dtype):
        return dtype
    headers = [(column.fields.get(path + field.name) or Reading()).header or field.name for field in dtype]
    return pa.struct(zip(headers, (_source_type(f.type, column, f"{path}{f.name}.") for f in dtype), strict=True))


def _trial(dataset: Dataset, table: str, source: Path) -> TableReport | str:
    request = LoadRequest(str(source), dataset.name, table=table, dry_run=True, draft=dataset.contract)
    with scratch_folder() as folder:  # an empty project, whose lake is inside it
        report = run_load(Workspace.open(folder), request)
    return next(found for found in report.tables if found.name == table) if report.success else report.errors[0]
