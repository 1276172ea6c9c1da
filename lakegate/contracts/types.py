"""The one type table: how a column's type is spelled, and the Arrow type that holds it."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate

import pyarrow as pa

from lakegate.contracts.names import fold

MAX_PRECISION = 38

PRIMITIVES: dict[str, pa.DataType] = {
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "string": pa.string(),
    "binary": pa.binary(),
}
_SPELLINGS = {arrow: name for name, arrow in PRIMITIVES.items()}
_SYNONYMS = {
    "bool": "boolean",
    "integer": "long",
    "bigint": "long",
    "text": "string",
    "varchar": "string",
    "datetime": "timestamp",
    "array": "list",
}
_TYPE = re.compile(r"(\w+)\s*(?:<(.+)>|\((.+)\))?", re.DOTALL)


def spell(dtype: pa.DataType) -> str:
    """The type as a contract writes it. A type that no value has settled yet is a string."""
    if pa.types.is_struct(dtype) and dtype.num_fields:
        return "struct<" + ", ".join(f"{field.name}: {spell(field.type)}" for field in dtype) + ">"
    if pa.types.is_map(dtype):
        return f"map<{spell(dtype.key_type)}, {spell(dtype.item_type)}>"
    if pa.types.is_list(dtype):
        return f"list<{spell(dtype.value_type)}>"
    if pa.types.is_decimal(dtype):
        return f"decimal({dtype.precision},{dtype.scale})"
    return "string" if dtype in (pa.null(), pa.struct([])) else _SPELLINGS[dtype]


@lru_cache(maxsize=4096)
def parse_type(text: str) -> pa.DataType:
    """The Arrow type for a spelling. Raises ValueError, which lists the types, for any other."""
    with suppress(KeyError, ValueError, RecursionError):
        return _parse(text)
    raise ValueError(
        f"{text!r} is not a type; use {', '.join(PRIMITIVES)}, decimal(p,s) with p up to {MAX_PRECISION}, "
        "list<t>, map<k, v> or struct<name: t, ...>"
    )


def _parse(text: str) -> pa.DataType:
    found = _TYPE.fullmatch(text.strip().lower())
    if not found:
        raise ValueError(text)
    match _SYNONYMS.get(found[1], found[1]), _arguments(found[2] or found[3] or ""):
        case "decimal", [precision, scale] if 0 <= int(scale) <= int(precision) <= MAX_PRECISION:
            return pa.decimal128(int(precision), int(scale))
        case "list", [item]:
            return pa.list_(_parse(item))
        case "map", [key, item]:
            return pa.map_(_parse(key), _parse(item))
        case "struct", fields:
            named = {fold(name): _parse(item) for name, _, item in (field.partition(":") for field in fields)}
            if len(named) == len(fields):
                return pa.struct(named)
        case name, [""]:
            return PRIMITIVES[name]
    raise ValueError(text)


def _arguments(text: str) -> list[str]:
    """Splits at the commas that are outside all brackets."""
    depths = accumulate((character in "<(") - (character in ">)") for character in text)
    return "".join("\0" if c == "," and not depth else c for c, depth in zip(text, depths, strict=True)).split("\0")
