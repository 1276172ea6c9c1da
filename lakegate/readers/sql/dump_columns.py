"""Puts a dump's values into Arrow columns, as text, bytes or cells according to what their column is declared as."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.readers.chunks import Kind
from lakegate.readers.records import EXACT_IN_DOUBLE
from lakegate.readers.sql import escapes
from lakegate.readers.sql.blocks import Values, mask_of, patched
from lakegate.readers.sql.tables import Column
from lakegate.readers.sqlite.types import affinity, column_field, mixture_warnings
from lakegate.readers.utf8 import as_text

ZERO_DATE = "0000-00-00"
DATED_TYPES = ("date", "timestamp", "timestamptz")
_NUMERIC = re.compile(r"\b(?:NUMERIC|NUMBER|DECIMAL|DEC|U?HUGEINT|OID)\b", re.IGNORECASE)
_CANONICAL_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?$"


@dataclass(frozen=True)
class Converted:
    field: pa.Field
    array: pa.Array
    problems: dict[int, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def declared_column(values: Values, column: Column, spelling: str | None, dialect: str, encoding: str) -> Converted:
    """A column of a system that enforces its types; `spelling` is the contract type."""
    name, data = column.name, values.data
    if spelling == "binary" or (not spelling and values.blobs.any()):
        return _binary_column(values, column, dialect, encoding)
    if dialect == "mysql" and spelling != "string":
        is_bit_field = column.sql_type.upper().startswith("BIT")
        packed = values.blobs | (values.quoted & is_bit_field)
        data = patched(data, packed, lambda value: b"%d" % int.from_bytes(value) if len(value) <= 8 else value)
    text, problems = _text(data, name)
    warnings: tuple[str, ...] = ()
    if dialect == "mysql" and spelling in DATED_TYPES and (zeros := mask_of(pc.starts_with(text, ZERO_DATE))).any():
        text = pc.if_else(zeros, None, text)
        warnings = (f"{name}: MySQL's zero date {ZERO_DATE} is loaded as null.",)
    return Converted(_kind(values, column, spelling).field(name, pa.string()), text, problems, warnings)


def _kind(values: Values, column: Column, spelling: str | None) -> Kind:
    if spelling == "string":
        return Kind.TYPED
    if spelling or _NUMERIC.search(column.sql_type):
        return Kind.CELLS
    is_text = column.sql_type or values.quoted.any() or pc.any(pc.equal(values.data, b"")).as_py()
    return Kind.QUOTED if is_text else Kind.CELLS


def _binary_column(values: Values, column: Column, dialect: str, encoding: str) -> Converted:
    data, problems = values.data, {}
    is_bytea = dialect == "postgres" or column.sql_type.upper() == "BYTEA"
    # Raw bytes in quotes were turned into UTF-8 with the rest of a script in another encoding.
    if is_bytea or (dialect == "mysql" and not encoding.startswith("utf")):
        cells = data.to_pylist()
        for row in np.flatnonzero(~values.blobs & mask_of(data.is_valid()) if is_bytea else values.quoted).tolist():
            try:
                cells[row] = escapes.bytea(cells[row]) if is_bytea else cells[row].decode().encode(encoding)
            except ValueError:
                problems[row] = f"{column.name} is not a well-formed binary value"
        data = pa.array(cells, pa.binary())
    return Converted(Kind.TYPED.field(column.name, pa.binary()), data, problems)


def sqlite_column(values: Values, column: Column) -> Converted:
    """Typed as the column of a SQLite database would be, from the storage classes that the literals spell."""
    name, blobs = column.name, values.blobs
    spelled = patched(values.data, blobs, lambda value: b"X'%b'" % value.hex().upper().encode())
    text, problems = _text(spelled, name)
    present = mask_of(text.is_valid())
    numbers = present & ~values.quoted & ~blobs
    for word, digit in (("true", "1"), ("false", "0")):
        text = pc.if_else(numbers & mask_of(pc.equal(text, word)), digit, text)
    if affinity(column.sql_type) in ("integer", "real", "numeric") and values.quoted.any():
        numbers |= mask_of(pc.match_substring_regex(text, _CANONICAL_NUMBER))
    whole = numbers & mask_of(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")))
    masks = {"integer": whole, "real": numbers & ~whole, "blob": blobs, "text": present & ~numbers & ~blobs}
    classes = {storage for storage, mask in masks.items() if mask.any()}
    try:
        integers = np.asarray(text.filter(whole).cast(pa.int64()))
    except pa.ArrowInvalid:  # SQLite would round these; as text they keep their digits.
        integers, classes = np.arange(0), classes | {"text"}
    is_wide = bool(((integers > EXACT_IN_DOUBLE) | (integers < -EXACT_IN_DOUBLE)).any())
    typed = column_field(name, column.sql_type, classes, lambda: is_wide)
    if typed.type == pa.binary():
        return Converted(typed, values.data)
    with suppress(pa.ArrowInvalid):
        return Converted(typed, text.cast(typed.type), problems, mixture_warnings(typed, classes))
    return Converted(typed.with_type(pa.string()), text, problems)


def _text(data: pa.Array, name: str) -> tuple[pa.Array, dict[int, str]]:
    text, broken = as_text(data)
    return text, dict.fromkeys(broken, f"{name} holds text that is not UTF-8 (`encoding` under `reader:` sets another)")
