"""The Arrow type of each Avro type."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

import fastavro
import pyarrow as pa

from lakegate.contracts.types import MAX_PRECISION
from lakegate.limits import MAX_COLUMNS, MAX_NESTING
from lakegate.readers.records import TOO_DEEP, PastLimit, json_text

_PLAIN = {
    "null": pa.string(),  # Arrow miscounts a null-typed field when it casts the struct around it
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "enum": pa.string(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
_TEMPORAL = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    **{("long", f"timestamp-{name}"): pa.timestamp(unit, "UTC") for name, unit in _UNITS.items()},
    **{("long", f"local-timestamp-{name}"): pa.timestamp(unit) for name, unit in _UNITS.items()},
}
_DURATION = pa.struct({"months": pa.int64(), "days": pa.int64(), "milliseconds": pa.int64()})
_MAX_FIELDS = 10 * MAX_COLUMNS


@dataclass(frozen=True)
class Conversion:
    """The Arrow type of an Avro type, and how to get its values there."""

    dtype: pa.DataType
    prepare: Callable[[Any], Any] | None = None
    """For the few values that Arrow cannot take as they are decoded. It is not given nulls."""

    def prepared(self, value: Any) -> Any:
        return value if value is None or self.prepare is None else self.prepare(value)


def _as_text(value: Any) -> str:
    value = _printable(value)
    return value if isinstance(value, str) else json_text(value)


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _printable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_printable(item) for item in value]
    if isinstance(value, bytes):
        return value.decode("latin-1")  # as Avro's own JSON encoding has it
    if isinstance(value, UUID):
        return str(value)
    return value.isoformat() if hasattr(value, "isoformat") else value


_TEXT = Conversion(pa.string(), _as_text)


class Translator:
    """Works out the conversion for a schema.

    It changes the schema as it goes, so that the decoder rounds no decimal and leaves times as counts: Python's own
    hold no nanoseconds, nor the year 10000.
    """

    def __init__(self, schema: Any) -> None:
        self.longest_symbol = 0
        self._fields = 0
        self._named: dict[str, Any] = {}
        fastavro.parse_schema(schema, self._named, _ignore_default_error=True)

    def conversion(self, schema: Any, within: tuple[str, ...] = ()) -> Conversion:
        self._fields += 1
        if len(within) > MAX_NESTING + 1:
            raise PastLimit(TOO_DEEP)
        if self._fields > _MAX_FIELDS:
            raise PastLimit(f"the schema unfolds to more than {_MAX_FIELDS:,} fields. Export fewer of them.")
        if isinstance(schema, list):
            return self._union(schema, within)
        if isinstance(schema, str):
            if schema in within:
                return _TEXT
            schema = self._named.get(schema, {"type": schema})
        if schema["type"] in ("record", "error"):
            return self._record(schema, (*within, schema["name"]))
        prepare: Callable[[Any], Any] | None
        if schema["type"] == "array":
            item = self.conversion(schema["items"], (*within, ""))
            prepare = item.prepare and (lambda values: [item.prepared(value) for value in values])
            return Conversion(pa.list_(item.dtype), prepare)
        if schema["type"] == "map":
            item = self.conversion(schema["values"], (*within, ""))
            prepare = item.prepare and (lambda values: {key: item.prepared(value) for key, value in values.items()})
            return Conversion(pa.map_(pa.string(), item.dtype), prepare)
        self.longest_symbol = max([self.longest_symbol, *map(len, schema.get("symbols", ()))])
        return _primitive(schema)

    def _record(self, schema: dict[str, Any], within: tuple[str, ...]) -> Conversion:
        fields = {field["name"]: self.conversion(field["type"], within) for field in schema["fields"]}
        odd = {name: field for name, field in fields.items() if field.prepare}

        def prepare(record: dict[str, Any]) -> dict[str, Any]:
            return record | {name: field.prepared(record[name]) for name, field in odd.items()}

        return Conversion(pa.struct({name: field.dtype for name, field in fields.items()}), prepare if odd else None)

    def _union(self, schema: list[Any], within: tuple[str, ...]) -> Conversion:
        branches = [branch for branch in schema if branch not in ("null", {"type": "null"})]
        if len(branches) <= 1:
            return self.conversion(branches[0] if branches else "null", within)
        for family, widest in ((("int", "long"), "long"), (("int", "float", "double"), "double")):
            if all(branch in family for branch in branches):
                return self.conversion(widest, within)
        return _TEXT


def _primitive(schema: dict[str, Any]) -> Conversion:
    base = schema["type"]
    # A named type is met again at each use, so its logical type is moved aside and not dropped.
    logical = schema["meaning"] = schema.pop("logicalType", schema.get("meaning"))
    if logical == "decimal" and base in ("bytes", "fixed"):
        return _decimal(schema["precision"], schema.get("scale", 0))
    if (logical, schema.get("size")) == ("uuid", 16):
        return Conversion(pa.string(), lambda data: str(UUID(bytes=data)))
    if (logical, schema.get("size")) == ("duration", 12):
        return Conversion(_DURATION, lambda data: struct.unpack("<3I", data))
    return Conversion(_TEMPORAL.get((base, logical), _PLAIN[base]))


def _decimal(precision: int, scale: int) -> Conversion:
    def number(data: bytes) -> Decimal:
        return Decimal(f"{int.from_bytes(data, signed=True)}e-{scale}")

    if precision > MAX_PRECISION:
        return Conversion(pa.string(), lambda data: f"{number(data):f}")
    return Conversion(pa.decimal128(precision, scale), number)
