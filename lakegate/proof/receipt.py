"""A dataset's receipt: what each table was given and holds. It has no time, load id or machine's path."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel

from lakegate.commit.entries import Entry
from lakegate.commit.ledger import Ledger
from lakegate.contracts.names import LINEAGE, SOURCE_FILE, SOURCE_ROW, SOURCE_SHA256, VALID_FROM, VALID_TO, quoted
from lakegate.durable import write_atomically
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.duck import connect
from lakegate.lake.failures import explained
from lakegate.lake.schemas import spell_iceberg
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.proof.inventory import LedgeredTable, ledgered_tables, read_current

RECEIPT_FORMAT = 1


class FileReceipt(BaseModel, frozen=True, defer_build=True):
    file: str
    sha256: str
    size: int
    rows_read: int
    rows_rejected: int
    rows: int
    """How many of its rows the table holds."""
    values: str | None
    """A digest of those rows."""


class TableReceipt(BaseModel, frozen=True, defer_build=True):
    rows: int
    columns: dict[str, str]
    files: list[FileReceipt]
    values: str | None = None
    """For a history table, which has no files of its own: a digest of its rows."""


class ExportedFile(BaseModel, frozen=True, defer_build=True):
    sha256: str
    size: int


class Receipt(BaseModel, frozen=True, defer_build=True):
    format: int
    dataset: str
    tables: dict[str, TableReceipt]
    exported: dict[str, ExportedFile] = {}
    """In an export's receipt: the other files of its folder. Their hashes stand in for the digests of values."""

    @property
    def text(self) -> str:
        return json.dumps(self.model_dump(exclude_defaults=True), ensure_ascii=False, indent=2) + "\n"


def receipt_path(workspace: Workspace, dataset: str) -> Path:
    return workspace.folder / "manifests" / f"{dataset}.json"


@explained()
def make_receipt(workspace: Workspace, dataset: str) -> Receipt:
    """Reads every row of the dataset."""
    found, catalog = workspace.datasets.named(dataset), workspace.catalog
    if not (tables := ledgered_tables(catalog, found.namespace)):
        raise LakegateError(f"{found.namespace} has no table yet. `lakegate load {found.name}` loads it.")
    receipts = {table.name: read_current(catalog, table, table_receipt) for table in tables}
    return Receipt(format=RECEIPT_FORMAT, dataset=found.name, tables=receipts)


@explained()
def write_receipt(workspace: Workspace, dataset: str, path: Path | None = None) -> tuple[Receipt, Path]:
    receipt = make_receipt(workspace, dataset)
    path = path or receipt_path(workspace, receipt.dataset)
    write_atomically(path, receipt.text.encode())
    return receipt, path


def read_receipt(path: Path) -> Receipt:
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > RECEIPT_FORMAT:
            raise LakegateError(f"{path} was written by a later lakegate. Upgrade this one.")
        return Receipt.model_validate(document)
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(f"{path} is not a receipt. Name a file that `lakegate manifest` wrote.") from None


def table_receipt(table: LedgeredTable) -> TableReceipt:
    digests = _digests(table)
    columns = {field.name: spell_iceberg(field.field_type) for field in table.table.schema().fields}
    values = next((values for _, values in digests.values() if table.commit.history_of), None)
    return receipt_of(table.ledger, columns, sum(rows for rows, _ in digests.values()), digests, values)


def receipt_of(
    ledger: Ledger,
    columns: Mapping[str, str],
    rows: int,
    digests: Mapping[int, tuple[int, str | None]],
    values: str | None = None,
) -> TableReceipt:
    """`digests` have each entry's rows, and their digest."""
    # The held files and the last version of each other file, but not the versions that a correction replaced.
    given = (entry for entry in ledger.entries if entry.accepted)
    current = {*ledger.held, *{(entry.slot, entry.unit.piece): entry for entry in given}.values()}
    files = [_file_receipt(entry, *digests.get(entry.number, (0, None))) for entry in sorted(current)]
    return TableReceipt(
        rows=rows,
        columns={name: kind for name, kind in sorted(columns.items()) if name not in LINEAGE},
        files=sorted(files, key=lambda one: (one.file, one.sha256, one.values or "")),
        values=values,
    )


def _file_receipt(entry: Entry, rows: int, values: str | None) -> FileReceipt:
    unit = entry.unit
    elsewhere = unit.location.startswith("/") or "://" in unit.location
    return FileReceipt(
        file=(unit._replace(location=unit.relative, page=0) if elsewhere else unit).shown,
        sha256=unit.sha256,
        size=unit.size,
        rows_read=entry.rows_read,
        rows_rejected=entry.rows_rejected,
        rows=rows,
        values=values,
    )


def _digests(table: LedgeredTable) -> dict[int, tuple[int, str]]:
    """Each ledger entry's row count and digest. They do not depend on row order, file layout or machine."""
    import duckdb

    # A history's times are left out, since those of undated files say when they were loaded.
    times = (VALID_FROM, VALID_TO) if table.commit.history_of else ()
    columns = sorted(set(table.live.schema.names) - {SOURCE_FILE, SOURCE_SHA256, SOURCE_ROW, *times})
    texts = ", ".join(f"CAST({column} AS VARCHAR)" for column in ("_line", *map(quoted, columns)))
    stream = table.row_set(table.live.parts).stream(columns)
    # Rows only stream through. A memory limit would refuse a long value, since to_json reserves ten times its size.
    with scratch_folder() as folder, connect(folder, memory=None) as sql:
        try:
            hashes = sql.from_arrow(stream).project(f"_entry, md5_number(to_json([{texts}])) AS h")
            halves = f"sum((h >> 64)::UBIGINT), sum((h & {2**64 - 1}::UHUGEINT)::UBIGINT)"
            sums = hashes.aggregate(f"_entry, count(*), {halves}").fetchall()
        except duckdb.Error as error:
            raise LakegateError(str(error).splitlines()[0]) from None
    return {entry: (rows, f"{high % 2**64:016x}{low % 2**64:016x}") for entry, rows, high, low in sums}


def differences(ours: Mapping[str, TableReceipt], theirs: Mapping[str, TableReceipt]) -> Iterator[tuple[str, str]]:
    """Each place where the lake differs from a receipt, and how."""
    for name in sorted(ours.keys() | theirs.keys()):
        if name not in ours or name not in theirs:
            yield name, "is not in the lake" if name in theirs else "is not in the manifest"
            continue
        here, there = ours[name], theirs[name]
        for column in sorted(here.columns.keys() | there.columns.keys()):
            if (kind := here.columns.get(column, "absent")) != (other := there.columns.get(column, "absent")):
                yield name, f"column {column} is {kind}; in the manifest it is {other}"
        if here.rows != there.rows:
            yield name, f"has {here.rows:,} rows; the manifest has {there.rows:,}"
        elif there.values not in (None, here.values) and here.columns == there.columns:
            yield name, "has other values than the manifest records"
        for file, problem in _file_differences(here, there):
            yield f"{name}: {file}", problem


def _file_differences(here: TableReceipt, there: TableReceipt) -> Iterator[tuple[str, str]]:
    ours, theirs = ({(one.file, one.sha256): one for one in side.files} for side in (here, there))
    added = dict(sorted(ours.keys() - theirs.keys()))
    for (file, sha256), other in theirs.items():
        own = ours.get((file, sha256))
        if own is None and file in added:
            yield file, f"has SHA-256 {added.pop(file)}; the manifest has {sha256}"
        elif own is None:
            yield file, "was not loaded here"
        elif _counts(own) != _counts(other):
            yield file, f"has {_counts(own)}; the manifest has {_counts(other)}"
        elif other.values not in (None, own.values) and here.columns == there.columns:
            yield file, "has other values in the table than the manifest records"
    yield from ((file, "is not in the manifest") for file in added)


def _counts(file: FileReceipt) -> str:
    return f"{file.rows_read:,} read, {file.rows_rejected:,} rejected and {file.rows:,} held"
