"""A contract in the Open Data Contract Standard, of version 3, as one of lakegate's."""

import glob
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import Field

from lakegate.contracts.columns import Texts
from lakegate.contracts.names import column_names, fold
from lakegate.contracts.standards import ENGINE, logical_type
from lakegate.contracts.types import parse_type, spell
from lakegate.errors import LakegateError
from lakegate.onboarding.importing.constraints import Constraints, Gate, named_apart
from lakegate.onboarding.importing.foreign import Foreign, Imported
from lakegate.readers.sql.types import contract_type

_TYPES = {
    "string": "string",
    "integer": "long",
    "number": "double",
    "boolean": "boolean",
    "date": "date",
    "time": "time",
    "timestamp": "timestamp",
}
_CUSTOM = ("title", "license", "origin", "author", "contact")


class _Rule(Foreign):
    type: str = "library"
    metric: str | None = None
    engine: str | None = None
    implementation: Any = None
    arguments: dict[str, Any] = {}  # noqa: RUF012
    unit: str = "rows"
    severity: str | None = None
    description: str | None = None
    mustBe: Any = None
    mustBeLessOrEqualTo: Any = None


class _Relationship(Foreign):
    origin: Texts = Field((), alias="from")
    to: Texts = ()


class _Element(Foreign):
    id: str | None = None
    name: str = ""
    physicalName: str | None = None
    physicalType: str | None = None
    logicalType: str | None = None
    businessName: str | None = None
    description: str | None = None
    properties: list["_Property"] = []  # noqa: RUF012
    quality: tuple[_Rule, ...] = ()
    relationships: tuple[_Relationship, ...] = ()


class _TypeOptions(Constraints):
    timezone: bool | None = None


class _Property(_Element):
    logicalTypeOptions: _TypeOptions = _TypeOptions()
    required: bool = False
    unique: bool = False
    enum: tuple[dict[str, Any], ...] = ()
    primaryKey: bool = False
    primaryKeyPosition: int = -1
    partitioned: bool = False
    partitionKeyPosition: int = -1
    items: "_Property | None" = None


class _Purpose(Foreign):
    purpose: str | None = None


class Odcs(Foreign):
    apiVersion: str = ""
    kind: str
    id: str | None = None
    name: str | None = None
    dataProduct: str | None = None
    version: str | None = None
    status: str | None = None
    description: _Purpose = _Purpose()
    team: Any = None
    tables: list[_Element] = Field([], alias="schema")
    customProperties: tuple[dict[str, Any], ...] = ()


def convert(odcs: Odcs, default_name: str) -> Imported:
    if not (odcs.apiVersion.startswith("v3") and odcs.tables):
        raise LakegateError(
            "it needs the `schema` of version 3 of the standard. Add one, or convert it to that version."
        )
    custom = {one.get("property"): one.get("value") for one in odcs.customProperties}
    settings: dict[str, Any] = {name: str(custom.pop(name)) for name in _CUSTOM if name in custom}
    team = odcs.team if isinstance(odcs.team, dict) else {"members": odcs.team}
    settings |= {"description": odcs.description.purpose, "version": odcs.version, "owner": team.get("name")}
    found = Imported(odcs.name or odcs.dataProduct or default_name, settings | {"tables": {}})
    found.left_out += [*odcs.unknown("the file"), *odcs.description.unknown("description")]
    found.left_out += [f"customProperties: {', '.join(map(str, custom))}."] * bool(custom)
    found.left_out += ["team: its members."] * bool(team.get("members"))
    names = dict(zip([one.name for one in odcs.tables], column_names([one.name for one in odcs.tables]), strict=True))
    for table in odcs.tables:
        found.settings["tables"][names[table.name]] = _table(table, odcs, names, found)
    return found


def _columns_of(table: _Element) -> dict[str, _Property]:
    return dict(zip(column_names([one.name for one in table.properties]), table.properties, strict=True))


def _table(table: _Element, odcs: Odcs, names: Mapping[str, str], found: Imported) -> dict[str, Any]:
    found.left_out += table.unknown(name := names[table.name])
    properties, columns, gates = _columns_of(table), dict[str, Any](), list[Gate]()
    nulls = {column: _missing(one) for column, one in properties.items()}
    for column, one in properties.items():
        found.left_out += one.unknown(place := f"{name}.{column}")
        kind, options = _type(one), one.logicalTypeOptions
        if kind is None:
            found.differences.append(f"{place}: it has no type that lakegate knows, so it is loaded as text.")
        header = one.physicalName or one.name
        columns[column] = {
            "type": kind or "string",
            "guessed": kind is None,
            "header": header if header != column else None,
            "aliases": [one.name] if fold(header) != column else [],
            "required": one.required,
            "description": one.description or one.businessName,
            "map": dict.fromkeys(nulls[column]),
        }
        # Here a pattern must match the whole value, and in the standard any part of it.
        pattern = options.pattern and _whole(options.pattern)
        stated = {"unique": one.unique, "enum": [value.get("value") for value in one.enum], "pattern": pattern}
        gates += options.model_copy(update=stated).gates(column, place, found)
        gates += _rules(one, column, place, found)
    gates += _rules(table, None, name, found)
    links = [(link.origin, link.to) for link in table.relationships]
    links += [((f"{table.name}.{one.name}",), link.to) for one in table.properties for link in one.relationships]
    for origin, to in links:
        if (start := _resolved(origin, odcs)) and (end := _resolved(to, odcs)) and len(origin) == len(to):
            gates.append({"check": "reference", "columns": start[1], "table": names[end[0]], "to": end[1]})
        else:
            found.left_out.append(f"{name}: its relationship to {', '.join(to)}, which is not in this file.")
    keys = sorted((one.primaryKeyPosition, at, c) for at, (c, one) in enumerate(properties.items()) if one.primaryKey)
    parts = sorted((one.partitionKeyPosition, c) for c, one in properties.items() if one.partitioned)
    physical = table.physicalName if table.physicalName not in (None, table.name) else None
    return {
        "title": table.businessName,
        "description": table.description,
        "files": [f"{glob.escape(one)}*" for one in (physical, table.name)] if physical else [],
        "key": [column for *_, column in keys],
        "partition_by": [f"day({c})" if columns[c]["type"].startswith("timestamp") else c for _, c in parts],
        "gates": named_apart(gates),
        "columns": columns,
    }


def _whole(pattern: str) -> str:
    if pattern.startswith("^(?:") and pattern.endswith(")$") and ")" not in pattern[:-2]:
        return pattern[4:-2]
    is_anchored = pattern.startswith("^") and pattern.endswith("$") and "|" not in pattern
    return pattern if is_anchored else f"(?s:.*)(?:{pattern})(?s:.*)"


def _type(one: _Property) -> str | None:
    """The physical type says more, but only counts where it agrees with the logical one."""
    if one.logicalType == "object" and one.properties:
        fields = {name: _type(field) for name, field in _columns_of(one).items()}
        return (
            f"struct<{', '.join(f'{name}: {kind}' for name, kind in fields.items())}>" if all(fields.values()) else None
        )
    if one.logicalType == "array" and one.items:
        return (inner := _type(one.items)) and f"list<{inner}>"
    if one.logicalTypeOptions.timezone and one.logicalType in ("timestamp", "date"):
        return "timestamptz"
    physical = contract_type(one.physicalType or "", "")
    with suppress(ValueError):
        physical = spell(parse_type(one.physicalType or ""))
    if physical and one.logicalType in (None, logical_type(parse_type(physical))):
        return physical
    if one.logicalType == "date" and physical in ("timestamp", "timestamptz"):  # version 3.0 has no other word
        return physical
    return _TYPES.get(one.logicalType or "")


def _missing(one: _Property) -> list[str]:
    rules = (rule for rule in one.quality if rule.metric == "missingValues")
    return [
        str(value) for rule in rules for value in rule.arguments.get("missingValues", ()) if value not in (None, "")
    ]


def _rules(element: _Element, column: str | None, place: str, found: Imported) -> list[Gate]:
    gates = []
    for rule in element.quality:
        if gate := _gate(rule, column):
            gates.append(gate | ({"severity": "warn"} if rule.severity in ("info", "warn", "warning") else {}))
        else:
            what = rule.metric or rule.type
            found.left_out.append(
                f"{place}: its quality rule ({what}){f': {rule.description}' * bool(rule.description)}"
            )
    return gates


def _gate(rule: _Rule, column: str | None) -> Gate | None:
    """A rule about the whole table's size, or in another engine's SQL, has no gate that means the same."""
    most, given = rule.mustBe if rule.mustBe == 0 else rule.mustBeLessOrEqualTo, rule.arguments
    if rule.engine == ENGINE and isinstance(rule.implementation, dict) and "check" in rule.implementation:
        return dict(rule.implementation)
    if column and rule.metric in ("nullValues", "missingValues") and (most == 0 or (most and rule.unit == "percent")):
        return {"check": "null_rate", "column": column, "max": float(most) / 100}
    if most != 0:
        return None
    if column and rule.metric == "invalidValues" and "validValues" in given:
        return {
            "check": "allowed",
            "column": column,
            "values": [one for one in given["validValues"] if one is not None],
        }
    if column and rule.metric == "invalidValues" and "pattern" in given:
        return {"check": "pattern", "column": column, "pattern": _whole(str(given["pattern"]))}
    if rule.metric == "duplicateValues" and (columns := [column] if column else given.get("properties")):
        return {"check": "unique", "columns": [fold(str(name)) for name in columns]}
    return None


def _resolved(paths: tuple[str, ...], odcs: Odcs) -> tuple[str, list[str]] | None:
    """The table and columns of paths such as `orders.id`, or `schema/ID/properties/ID`."""
    known = {
        path: (table.name, column)
        for table in odcs.tables
        for column, one in _columns_of(table).items()
        for path in (f"{table.name}.{one.name}", f"schema/{table.id}/properties/{one.id}")
    }
    ends = [known[path.lstrip("/")] for path in paths if path.lstrip("/") in known]
    is_whole = len(ends) == len(paths) and len({table for table, _ in ends}) == 1
    return (ends[0][0], [column for _, column in ends]) if is_whole else None
