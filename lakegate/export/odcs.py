"""A dataset's contract in the Open Data Contract Standard: the tables as their readers see them."""

import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakegate.contracts import gate_specs as gates
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.model import Contract, TableContract
from lakegate.contracts.standards import ENGINE, logical_type
from lakegate.contracts.types import spell
from lakegate.contracts.yaml_files import yaml_text
from lakegate.export.state import TableToExport, select, state_of
from lakegate.gates.descriptions import describe
from lakegate.lake.workspace import Workspace
from lakegate.proof.past import When

_Block = dict[str, Any]
_OF_FILES = (
    *("files", "reader", "senders", "scope", "unpivot", "parent", "where", "latest_by", "deleted_when", "history"),
    *("mode", "on_changed_file", "on_drift", "on_duplicate"),
)


def write_odcs(
    path: Path, workspace: Workspace, name: str, as_of: When | None, folder: Path
) -> tuple[list[str], list[str]]:
    """Returns the tables' names, and the warnings."""
    dataset, only = select(workspace, name)
    about, tables = dataset.contract, {n: one for n, one in dataset.contract.tables.items() if only in (None, n)}
    if as_of is not None or not tables:
        state = state_of(workspace, name, as_of, False, folder)
        about, tables = state.about, {one.name: _as_stated(one) for one in state.tables if only or not one.is_history}
    document = {
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "id": str(uuid.uuid5(uuid.NAMESPACE_URL, f"lakegate:{dataset.namespace}")),
        "name": dataset.short_name,
        "version": about.version or "1.0.0",
        "status": "active",
        "description": _stated(purpose=about.description),
        "team": _stated(name=about.owner),
        "schema": [_table(name, table) for name, table in tables.items()],
        "customProperties": _custom(about, "title", "license", "origin", "author", "contact"),
    }
    path.write_text(yaml_text(_stated(**document)) + "\n", "utf-8")
    return list(tables), [line for name, table in tables.items() for line in _left_out(name, table)]


def _as_stated(table: TableToExport) -> TableContract:
    """Without the columns that lakegate adds."""
    columns = {name: one for name, one in table.contract.columns.items() if not name.startswith("_")}
    return table.contract.model_copy(update={"columns": columns})


def _stated(**block: Any) -> _Block:
    return {name: value for name, value in block.items() if value or (value == 0 and value is not False)}


def _custom(contract: Contract, *names: str) -> list[_Block]:
    return [{"property": name, "value": value} for name in names if (value := getattr(contract, name))]


def _left_out(name: str, table: TableContract) -> Iterator[str]:
    settings = list(table.model_dump(include=set(_OF_FILES), exclude_defaults=True))
    of_columns = (one.model_dump(exclude_defaults=True) for one in table.columns.values())
    settings += sorted({setting for one in of_columns for setting in one} & {"mask", "trim", "map", "expression"})
    if settings:
        yield f"{name}: the standard describes the table, and not how files become it. Left out: {', '.join(settings)}."


def _table(name: str, table: TableContract) -> _Block:
    partitions = [field.column for field in table.partition_fields if field.transform == "identity"]
    properties = {
        column: {"name": column, **_typed(one.dtype), **_column(one)}
        | _ranked("primaryKey", "primaryKeyPosition", column, list(table.key))
        | _ranked("partitioned", "partitionKeyPosition", column, partitions)
        for column, one in table.stored_columns.items()
    }
    block: _Block = _stated(name=name, businessName=table.title, description=table.description)
    block |= {"logicalType": "object", "physicalType": "table", "properties": list(properties.values())}
    for gate in table.gates:
        if not (gate.severity == "fail" and set(gate.subjects) <= properties.keys() and _put(gate, block, properties)):
            own = gate.model_dump(mode="json", exclude_defaults=True)
            rule = {"type": "custom", "engine": ENGINE, "description": describe(gate), "implementation": own}
            block.setdefault("quality", []).append(rule)
    return block


def _column(column: ColumnContract) -> _Block:
    return _stated(description=column.meaning, required=column.required)


def _ranked(flag: str, position: str, column: str, columns: list[str]) -> _Block:
    return {flag: True, position: columns.index(column) + 1} if column in columns else {}


def _typed(dtype: pa.DataType) -> _Block:
    block: _Block = {"logicalType": logical_type(dtype), "physicalType": spell(dtype)}
    if pa.types.is_struct(dtype):
        block["properties"] = [{"name": field.name, **_typed(field.type)} for field in dtype]
    elif pa.types.is_list(dtype):
        block["items"] = _typed(dtype.value_type)
    return block


def _put(gate: gates.GateSpec, table: _Block, properties: Mapping[str, _Block]) -> bool:
    """Adds a gate in the standard's own terms. False if it has none."""
    column = properties[gate.subjects[0]] if gate.subjects else {}
    kind, stated = column.get("logicalType"), gate.model_dump(mode="json")
    options, bounds = column.get("logicalTypeOptions", {}), [stated.get("min"), stated.get("max")]
    bound_types = (int, float) if kind in ("integer", "number") else (str,) if kind in ("date", "timestamp") else ()
    match gate:
        case gates.Range() if not options and all(one is None or type(one) in bound_types for one in bounds):
            column["logicalTypeOptions"] = _stated(minimum=bounds[0], maximum=bounds[1])
        case gates.Pattern() if kind == "string" and not options:
            column["logicalTypeOptions"] = {"pattern": f"^(?:{gate.pattern})$"}
        case gates.Allowed():
            _add_rule(column, "invalidValues", arguments={"validValues": stated["values"]}, mustBe=0)
        case gates.NullRate():
            _add_rule(column, "nullValues", unit="percent", mustBeLessOrEqualTo=round(gate.max * 100, 10))
        case gates.Unique() if len(gate.columns) == 1:
            column["unique"] = True
        case gates.Unique():
            _add_rule(table, "duplicateValues", arguments={"properties": list(gate.columns)}, mustBe=0)
        case gates.Reference() if "." not in gate.table and "".join((gate.table, *gate.columns, *gate.to)).isascii():
            ends = {"from": (table["name"], gate.columns), "to": (gate.table, gate.to or gate.columns)}
            paths = {end: [f"{name}.{one}" for one in columns] for end, (name, columns) in ends.items()}
            table.setdefault("relationships", []).append({"type": "foreignKey", **paths})
        case _:
            return False
    return True


def _add_rule(block: _Block, metric: str, **rule: Any) -> None:
    block.setdefault("quality", []).append({"type": "library", "metric": metric, **rule})
