"""A folder that is a Data Package: a file for each table, a descriptor, a dictionary and a receipt."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.contracts.model import Provenance
from lakegate.contracts.names import SOURCE_ROW
from lakegate.contracts.standards import DESCRIPTOR, EXACT, OWN_NAME, OWN_TYPE, table_schema_type
from lakegate.export.order import ordered_rows
from lakegate.export.state import DatasetToExport, TableToExport
from lakegate.lake.parts import field_id, read_part
from lakegate.proof.receipt import RECEIPT_FORMAT, ExportedFile, Receipt, TableReceipt, receipt_of

RECEIPT, DICTIONARY = "receipt.json", "README.md"
Writer = Callable[[Path, TableToExport, Iterable[pa.Table]], None]
_CSV_DIALECT = {"delimiter": ",", "quoteChar": '"', "lineTerminator": "\n", "skipInitialSpace": False, "header": True}
_MEDIA_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def write_package(folder: Path, state: DatasetToExport, suffix: str, write: Writer) -> None:
    from lakegate.onboarding.rendering import render_markdown

    tables = list(map(_without_blank_rows, state.tables))
    receipts = {table.name: _receipt(table) for table in tables}
    (folder / "data").mkdir(parents=True)
    files, resources, names = {}, [], {table.name for table in tables}
    for table in tables:
        path, gaps = f"data/{_resource_name(table.name)}.{suffix}", set[str]()
        write(folder / path, table, _noting_gaps(table, ordered_rows(table, folder.parent), gaps))
        files[path] = fingerprint(folder / path)
        resources.append(_resource(table, path, files[path], receipts[table.name], _schema(table, suffix, gaps, names)))
    licence = state.about.license
    descriptor = {
        "name": _resource_name(state.dataset.short_name),
        **_words(state.about),
        "licenses": licence and [{"path" if "://" in licence else "name": licence}],
        "resources": resources,
    }
    paths = dict(zip(receipts, files, strict=True))
    values = {"state": state, "tables": tables, "receipts": receipts, "paths": paths}
    texts = {
        DESCRIPTOR: json.dumps(_stated(descriptor), ensure_ascii=False, indent=2),
        DICTIONARY: render_markdown("package.md", **values),
    }
    for name, text in texts.items():
        (folder / name).write_text(f"{text}\n", "utf-8")
        files[name] = fingerprint(folder / name)
    receipt = Receipt(format=RECEIPT_FORMAT, dataset=state.dataset.name, tables=receipts, exported=files)
    (folder / RECEIPT).write_text(receipt.text, "utf-8")


def fingerprint(path: Path) -> ExportedFile:
    with path.open("rb") as file:
        return ExportedFile(sha256=hashlib.file_digest(file, "sha256").hexdigest(), size=path.stat().st_size)


def _receipt(table: TableToExport) -> TableReceipt:
    columns = {name: table.contract.columns[name].type for name in table.schema.names}
    held = {entry.number: (entry.rows_held, None) for entry in table.ledger.held}
    return receipt_of(table.ledger, columns, table.row_count, held)


def _resource_name(name: str) -> str:
    """The standard allows only ASCII."""
    return re.sub(r"[^-a-z0-9._]", lambda sign: f"-{ord(sign[0]):x}", name.lower())


def _stated(block: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in block.items() if value}


def _source(text: str) -> dict[str, str]:
    return {"title": text} | ({"path": text} if re.fullmatch(r"https?://\S+", text) else {})


def _words(about: Provenance) -> dict[str, Any]:
    people = [{"title": about.author, "role": "author"}] if about.author else []
    return {
        "title": about.title,
        "description": about.description,
        "version": about.version,
        "contributors": people + [{"title": name} for name in about.contributors],
        "sources": [_source(about.origin)] if about.origin else [],
    }


def _resource(
    table: TableToExport, path: str, file: ExportedFile, receipt: TableReceipt, schema: dict[str, Any]
) -> dict[str, Any]:
    name, suffix, words = _resource_name(table.name), path.rpartition(".")[2], _words(table.contract)
    words["sources"] += [{"title": one.file, "hash": f"sha256:{one.sha256}"} for one in receipt.files if one.rows]
    of_text = {"encoding": "utf-8", "dialect": _CSV_DIALECT, EXACT: True} if suffix == "csv" else {}
    # The validator does not hash a file that it hands to another library, and takes that for a difference.
    of_text |= {"bytes": file.size, "hash": f"sha256:{file.sha256}"} if of_text else {}
    own = {"name": name, OWN_NAME: name != table.name and table.name, "path": path, "format": suffix}
    return _stated(own | {"mediatype": _MEDIA_TYPES[suffix]} | of_text | words | {"schema": schema})


def _schema(table: TableToExport, suffix: str, gaps: set[str], others: set[str]) -> dict[str, Any]:
    """It claims only what these rows bear out. `gaps` are the columns that have a null or an empty text."""
    fields, contract = [], table.contract
    for field in table.schema:
        column, kind = contract.columns[field.name], table_schema_type(field.type)
        if suffix == "parquet":  # the validator reads it through pandas, whose whole numbers have no null
            is_blurred = pa.types.is_nested(field.type) or pa.types.is_binary(field.type)
            kind = {"type": "any"} if is_blurred else kind
            kind = {"type": "number"} if kind["type"] == "integer" and field.name in gaps else kind
        about = {"description": column.meaning if column.mask else column.description, "unit": column.unit}
        required = column.required and field.name not in gaps and {"required": True}
        fields.append(_stated({"name": field.name, **kind, OWN_TYPE: column.type, **about, "constraints": required}))
    inherited = list(table.ledger.commit.inherited if table.ledger.commit else ())
    parent = contract.parent.table if contract.parent else None
    reference = {"fields": inherited, "reference": {"resource": _resource_name(parent or ""), "fields": inherited}}
    return _stated(
        {
            "fields": fields,
            "primaryKey": list(contract.key) if set(contract.key) <= set(table.schema.names) - gaps else None,
            "foreignKeys": [reference] if parent in others and inherited and gaps.isdisjoint(inherited) else None,
        }
    )


def _is_gap(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_text = pa.types.is_string(column.type) or pa.types.is_binary(column.type)
    return pc.equal(pc.binary_length(column), 0).fill_null(True) if is_text else column.is_null()


def _noting_gaps(table: TableToExport, batches: Iterable[pa.Table], gaps: set[str]) -> Iterator[pa.Table]:
    claimed = {name for name, column in table.contract.columns.items() if column.required} | set(table.contract.key)
    claimed |= set(table.ledger.commit.inherited if table.ledger.commit else ())
    for rows in batches:
        for name, column in zip(rows.column_names, rows.columns, strict=True):
            if name not in gaps and (column.null_count or (name in claimed and pc.any(_is_gap(column)).as_py())):
                gaps.add(name)
        yield rows


def _without_blank_rows(table: TableToExport) -> TableToExport:
    """Readers pass over a row that has no value, so a table with one gets its rows' lines as a column."""
    fields = [table.rows.schema.field(name) for name in table.schema.names]
    never_empty = [field for field in fields if not (pa.types.is_string(field.type) or pa.types.is_binary(field.type))]
    for part in table.rows.parts() if SOURCE_ROW not in table.schema.names else ():
        if not any(part.nulls.get(field_id(field)) == 0 for field in never_empty):
            for rows in read_part(table.ledger.store, part, fields):
                if pc.any(reduce(pc.and_, map(_is_gap, rows.columns))).as_py():
                    return replace(table, schema=table.schema.append(pa.field(SOURCE_ROW, pa.int64())))
    return table
