"""The one type table: how a column's type is spelled, and the Arrow type that holds it."""

import re
from functools import lru_cache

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
_TOKEN = re.compile(r"[<>(),:]|[^\s<>(),:]+")


def spell(dtype: pa.DataType) -> str:
    """The type as a contract writes it. A type that no value has settled yet is a string."""
    if pa.types.is_struct(dtype):
        return "struct<" + ", ".join(f"{field.name}: {spell(field.type)}" for field in dtype) + ">"
    if pa.types.is_map(dtype):
        return f"map<{spell(dtype.key_type)}, {spell(dtype.item_type)}>"
    if pa.types.is_list(dtype):
        return f"list<{spell(dtype.value_type)}>"
    if pa.types.is_decimal(dtype):
        return f"decimal({dtype.precision},{dtype.scale})"
    return "string" if pa.types.is_null(dtype) else _SPELLINGS[dtype]


@lru_cache(maxsize=4096)
def parse_type(text: str) -> pa.DataType:
    """The Arrow type for a spelling. Raises ValueError, which lists the types, for any other."""
    tokens = _TOKEN.findall(text)[::-1]
    try:
        dtype = _take_type(tokens)
        if not tokens:
            return dtype
    except (IndexError, KeyError, ValueError, TypeError, RecursionError):
        pass
    raise ValueError(
        f"{text!r} is not a type; use {', '.join(PRIMITIVES)}, decimal(p,s) with p up to {MAX_PRECISION}, "
        "list<t>, map<k, v> or struct<name: t, ...>"
    )


def _take_type(tokens: list[str]) -> pa.DataType:
    word = tokens.pop().lower()
    word = _SYNONYMS.get(word, word)
    if word not in ("decimal", "list", "map", "struct"):
        return PRIMITIVES[word]
    _expect(tokens, "(" if word == "decimal" else "<")
    if word == "decimal":
        precision = int(tokens.pop())
        _expect(tokens, ",")
        scale = int(tokens.pop())
        _expect(tokens, ")")
        if not 0 <= scale <= precision:
            raise ValueError(word)
        return pa.decimal128(precision, scale)
    if word == "list":
        dtype = pa.list_(_take_type(tokens))
    elif word == "map":
        key = _take_type(tokens)
        _expect(tokens, ",")
        dtype = pa.map_(key, _take_type(tokens))
    else:
        fields = [_take_field(tokens)]
        while tokens[-1] == ",":
            tokens.pop()
            fields.append(_take_field(tokens))
        dtype = pa.struct(fields)
    _expect(tokens, ">")
    return dtype


def _take_field(tokens: list[str]) -> pa.Field:
    name = fold(tokens.pop())
    _expect(tokens, ":")
    return pa.field(name, _take_type(tokens))


def _expect(tokens: list[str], token: str) -> None:
    if tokens.pop() != token:
        raise ValueError(token)
