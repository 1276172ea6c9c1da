"""A Frictionless Data Package, of version 1 or 2, as a contract."""

import glob
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pydantic import Field

from lakegate.conform.arrow_types import map_leaves
from lakegate.contracts.columns import Texts
from lakegate.contracts.expressions import row_connection
from lakegate.contracts.names import LINEAGE, POSITION, VALID_FROM, VALID_TO, column_names, fold, quoted
from lakegate.contracts.standards import EXACT, OWN_NAME, OWN_TYPE
from lakegate.contracts.types import parse_type, spell
from lakegate.errors import LakegateError
from lakegate.onboarding.importing.constraints import Constraints, Gate, named_apart
from lakegate.onboarding.importing.foreign import Foreign, Imported
from lakegate.readers.formats import FILE_FORMATS, format_for
from lakegate.sources.paths import leading_facts, split_name

Read = Callable[[str], dict[str, Any]]
"""Reads another file of the package."""
_TYPES = {
    "string": "string",
    "integer": "long",
    "year": "long",
    "number": "double",
    "boolean": "boolean",
    "date": "date",
    "time": "time",
    "datetime": "timestamp",
}
_ADDED_BY_LAKEGATE = (*LINEAGE, POSITION, VALID_FROM, VALID_TO)
_DELIMITED = ("csv", "tsv")


class _Described(Foreign):
    name: str | None = None
    title: str | None = None
    description: str | None = None


class _Credit(Foreign):
    """A licence, source or contributor."""

    name: str | None = None
    title: str | None = None
    path: str | None = None
    web: str | None = None
    role: str | None = None


class _FieldConstraints(Constraints):
    required: bool = False


class _Field(_Described):
    name: str
    type: str = "string"
    format: str = "default"
    own_type: str | None = Field(None, alias=OWN_TYPE)
    unit: str | None = None
    decimalChar: str | None = None
    groupChar: str | None = None
    bareNumber: bool = True
    trueValues: Texts = ()
    falseValues: Texts = ()
    missingValues: list[Any] | None = None
    constraints: _FieldConstraints = _FieldConstraints()


class _Reference(Foreign):
    resource: str = ""
    fields: Texts


class _ForeignKey(Foreign):
    fields: Texts
    reference: _Reference


class _Schema(Foreign):
    fields: list[_Field] = []  # noqa: RUF012
    missingValues: list[Any] = [""]  # noqa: RUF012
    primaryKey: Texts = ()
    uniqueKeys: tuple[Texts, ...] = ()
    foreignKeys: tuple[_ForeignKey, ...] = ()


class _Dialect(Foreign):
    delimiter: str | None = None
    quoteChar: str | None = None
    escapeChar: str | None = None
    header: bool = True
    headerRows: tuple[int, ...] = ()
    nullSequence: str | None = None
    skipInitialSpace: bool = False
    sheetName: str | None = None
    property: str | None = None
    # The reader understands each of these whichever way it is set.
    doubleQuote: bool = True
    lineTerminator: str | None = None
    caseSensitiveHeader: bool = False
    csvddfVersion: str | None = None


class _Attributed(_Described):
    version: str | None = None
    sources: tuple[_Credit, ...] = ()
    contributors: tuple[_Credit, ...] = ()
    profile: str | None = None

    def words(self) -> dict[str, Any]:
        people = [(one.role, one.title or one.name) for one in self.contributors if one.title or one.name]
        author = next((name for role, name in people if role == "author"), None)
        origins = (one.path or one.web or one.title or one.name for one in self.sources if "hash" not in dict(one))
        return {
            "title": self.title,
            "description": self.description,
            "version": self.version,
            "origin": "; ".join(dict.fromkeys(filter(None, origins))) or None,
            "author": author,
            "contributors": [name for _, name in people if name != author],
        }


class _Resource(_Attributed):
    own_name: str | None = Field(None, alias=OWN_NAME)
    is_exact: bool = Field(False, alias=EXACT)
    path: Texts = ()
    url: str | None = None
    format: str | None = None
    encoding: str | None = None
    table_schema: dict[str, Any] | str | None = Field(None, alias="schema")
    dialect: dict[str, Any] | str = {}  # noqa: RUF012
    # These describe the file, which the load looks at itself.
    type: str | None = None
    mediatype: str | None = None
    scheme: str | None = None
    bytes: Any = None
    hash: str | None = None


class DataPackage(_Attributed):
    resources: list[_Resource] = Field(min_length=1)
    licenses: tuple[_Credit, ...] = ()
    license: Any = None


def convert(package: DataPackage, folder: str, read: Read) -> Imported:
    """`folder` is the descriptor's."""
    licences = [one.name or one.path or one.title for one in package.licenses] or [package.license]
    settings = package.words() | {"license": " AND ".join(one for one in licences if isinstance(one, str))}
    found = Imported(package.name or folder.rpartition("/")[2], settings | {"other_files": "skip", "tables": {}})
    found.left_out += package.unknown("the package")
    if any(one.hash for one in package.resources):
        found.left_out.append(
            "The files' hashes are not checked. For lakegate's own export, `verify FOLDER` does that."
        )
    files = [one.path or tuple(filter(None, [one.url])) for one in package.resources]
    is_download = len(files) == len(files[0]) == 1 and files[0][0].startswith(("http://", "https://"))
    found.settings["source"] = files[0][0] if is_download else folder
    stems = (split_name(paths[0].rpartition("/")[2])[0] if paths else "" for paths in files)
    stated = [one.own_name or one.name or stem for one, stem in zip(package.resources, stems, strict=True)]
    names, schemas = column_names(stated), dict[str, _Schema]()
    for name, resource, paths in zip(names, package.resources, files, strict=True):
        if obstacle := None if is_download else _obstacle(resource, paths):
            found.left_out.append(f"{name}: {obstacle}")
            continue
        schemas[name] = _Schema.model_validate(_block(resource.table_schema or {}, read))
        found.settings["tables"][name] = _table(name, resource, paths, schemas[name], read, found)
        found.settings["tables"][name] |= {"files": ["**"]} if is_download else {}
    if not schemas:
        raise LakegateError("it has no table to load.\n  " + "\n  ".join(found.left_out))
    tables = {one.name or "": name for one, name in zip(package.resources, names, strict=True) if name in schemas}
    for name, schema in schemas.items():
        table = found.settings["tables"][name]
        table["gates"] = named_apart(table["gates"] + _references(name, schema, tables | {"": name}, schemas, found))
    return found


def _is_outside(path: str) -> bool:
    return "://" in path or path.startswith(("/", "~")) or ".." in path.split("/")


def _block(stated: dict[str, Any] | str, read: Read) -> dict[str, Any]:
    """A schema or dialect may be in a file of its own."""
    if isinstance(stated, str) and _is_outside(stated):
        raise LakegateError(f"{stated} is outside the package. Save it beside the descriptor, and name it there.")
    return read(stated) if isinstance(stated, str) else stated


def _format_of(resource: _Resource, path: str) -> tuple[str | None, str | None]:
    """The one that its suffix names, and the one that is stated."""
    suffixed, stated = (format_for(text) for text in (split_name(path)[1], f".{(resource.format or '').lower()}"))
    return suffixed.name if suffixed else None, stated.name if stated else None


def _obstacle(resource: _Resource, paths: tuple[str, ...]) -> str | None:
    if not paths:
        return "its rows are in the descriptor. Save them as a file."
    if outside := next(filter(_is_outside, paths), None):
        return f"{outside} is outside the package. Put the file into its folder, and name it there."
    if not (resource.table_schema or set(_format_of(resource, paths[0])) & set(FILE_FORMATS)):
        return f"{paths[0]} is no table."
    return None


def _table(
    name: str, resource: _Resource, paths: tuple[str, ...], schema: _Schema, read: Read, found: Imported
) -> dict[str, Any]:
    stated = dict(_block(resource.dialect, read))
    dialect = _Dialect.model_validate({**stated.pop("csv", {}), **stated})
    found.left_out += [*resource.unknown(name), *schema.unknown(name), *dialect.unknown(f"{name}'s dialect")]
    suffixed, own = _format_of(resource, paths[0])
    reader: dict[str, Any] = {
        "format": own if own != suffixed and own not in _DELIMITED else None,
        "records": dialect.property,
    }
    if (own or suffixed or "csv") in _DELIMITED:
        reader |= _reader(dialect, resource)
    nulls = [*_spellings(schema.missingValues), *filter(None, [dialect.nullSequence])]
    if any(field.missingValues is not None for field in schema.fields):  # a field's own take the schema's place
        fields = [
            one.model_copy(update={"missingValues": nulls}) if one.missingValues is None else one
            for one in schema.fields
        ]
    else:
        fields, reader["nulls"] = schema.fields, nulls
    if "" not in schema.missingValues:
        found.differences.append(f"{name}: an empty cell is null here, though its missingValues do not say so.")
    names, columns, gates = _names(schema), {}, list[Gate]()
    holds_text = (own or suffixed or "csv") in (*_DELIMITED, "xlsx")
    for column, field in zip(column_names([field.name for field in fields]), fields, strict=True):
        columns[column] = _column(column, field, holds_text, f"{name}.{column}", found)
        columns[column]["trim"] = dialect.skipInitialSpace and columns[column]["type"] == "string"
        gates += field.constraints.gates(column, f"{name}.{column}", found)
    gates += [{"check": "unique", "columns": _listed(key, names)} for key in schema.uniqueKeys]
    prefix, sheet = leading_facts(found.settings["source"])[0], f"#{dialect.sheetName}" * bool(dialect.sheetName)
    return resource.words() | {
        "files": [_pattern(prefix + path.removeprefix("./") + sheet) for path in paths],
        "reader": {setting: value for setting, value in reader.items() if value not in (None, [])},
        "key": _listed(schema.primaryKey, names),
        "gates": gates,
        "columns": columns,
    }


def _pattern(path: str) -> str:
    """A bare name would also match a namesake in another folder."""
    return "./" * ("/" not in path) + glob.escape(path).replace("{", "[{]")


def _names(schema: _Schema) -> dict[str, str]:
    headers = [field.name for field in schema.fields]
    return dict(zip(headers, column_names(headers), strict=True))


def _listed(fields: tuple[str, ...], names: Mapping[str, str]) -> list[str]:
    return [names.get(field) or fold(field) for field in fields]


def _spellings(missing: list[Any]) -> list[str]:
    """Version 2 may give each a label."""
    return [text for one in missing if (text := str(one.get("value", "") if isinstance(one, dict) else one))]


def _reader(dialect: _Dialect, resource: _Resource) -> dict[str, Any]:
    """The standard knows no titles or totals, so every line after the header is a record."""
    rows, is_utf8 = sorted(dialect.headerRows), (resource.encoding or "utf-8").lower().replace("-", "") == "utf8"
    return {
        "separator": dialect.delimiter,
        "quote": dialect.quoteChar,
        "escape": dialect.escapeChar if dialect.escapeChar != (dialect.quoteChar or '"') else None,
        "encoding": resource.encoding if resource.is_exact or not is_utf8 else None,
        "header": dialect.header,
        "header_rows": len(rows) if rows[1:] and dialect.header else None,
        "skip_rows": rows[0] - 1 if rows and rows[0] > 1 else None,
        "skip_footer": None if resource.is_exact else 0,
        "exact": resource.is_exact or None,
    }


def _column(name: str, field: _Field, holds_text: bool, place: str, found: Imported) -> dict[str, Any]:
    found.left_out += field.unknown(place)
    if field.name in _ADDED_BY_LAKEGATE:
        found.differences.append(f"{place}: it was {field.name}, a name that lakegate keeps for itself.")
    title = f"{field.title.rstrip('.')}." if field.title and field.description and field.title != field.name else None
    about = " ".join(filter(None, (title, field.description or field.title, field.unit and f"In {field.unit}.")))
    column: dict[str, Any] = {
        "header": field.name if field.name != name else None,
        "description": about or None,
        "required": field.constraints.required,
        "decimal_mark": "," if field.decimalChar == "," else "." if field.groupChar else None,
        "map": dict.fromkeys(_spellings(field.missingValues or [])),
    }
    if field.type == "boolean":
        column["map"] |= dict.fromkeys(field.trueValues, "true") | dict.fromkeys(field.falseValues, "false")
    if field.own_type:
        with suppress(ValueError):
            return column | _decoding(name, parse_type(field.own_type), holds_text, place, found)
    if field.format == "binary":
        return column | _decoding(name, pa.binary(), holds_text, place, found)
    kind, layout = _TYPES.get(field.type), field.format.removeprefix("fmt:")
    if kind is None or not field.bareNumber:
        found.differences.append(f"{place}: its values are loaded as text, and not as {field.type}.")
        return column | {"type": "string", "guessed": True}
    if kind in ("date", "time", "timestamp") and "%" in layout:
        return column | {"type": kind + "tz" * (kind == "timestamp" and "%z" in layout), "format": layout}
    # The standard does not say how many digits a number has, or whether a time has a zone.
    is_open = kind in ("double", "timestamp") or (kind in ("date", "time") and layout != "default")
    return column | {"type": kind, "guessed": is_open}


def _decoding(name: str, dtype: pa.DataType, holds_text: bool, place: str, found: Imported) -> dict[str, Any]:
    """A cell has bytes as base64, and a nested value as JSON."""
    if holds_text and pa.types.is_binary(dtype):
        return {"type": "binary", "expression": f"from_base64({quoted(name)})"}
    if not (holds_text and pa.types.is_nested(dtype)):
        return {"type": spell(dtype)}
    if (as_text := _without_bytes(dtype)) != dtype:
        found.differences.append(f"{place}: the bytes inside it stay base64 text.")
    with row_connection().cursor() as sql:
        (sql_type,) = sql.from_arrow(pa.table({name: pa.nulls(0, as_text)})).types
    return {"type": spell(as_text), "expression": f"CAST(CAST({quoted(name)} AS JSON) AS {sql_type})"}


def _without_bytes(dtype: pa.DataType) -> pa.DataType:
    return map_leaves(
        pa.nulls(0, dtype), lambda leaf: leaf.cast(pa.string()) if leaf.type == pa.binary() else leaf
    ).type


def _references(
    name: str, schema: _Schema, tables: Mapping[str, str], schemas: Mapping[str, _Schema], found: Imported
) -> list[Gate]:
    """`tables` are by their resources' names."""
    gates = []
    for key in schema.foreignKeys:
        if (other := tables.get(key.reference.resource)) and "datapackage" not in dict(key.reference):
            columns, to = _listed(key.fields, _names(schema)), _listed(key.reference.fields, _names(schemas[other]))
            gates.append({"check": "reference", "columns": columns, "table": other, "to": to})
        else:
            found.left_out.append(f"{name}: its foreign key to {key.reference.resource}, which is no table here.")
    return gates
