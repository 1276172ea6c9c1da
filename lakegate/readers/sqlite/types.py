"""What a SQLite column becomes. Its declared type is only a guess; the storage classes of its values decide."""

import re
from collections.abc import Callable, Set

import pyarrow as pa

from lakegate.readers.chunks import Kind

_AFFINITIES = {"integer": "INT", "text": "CHAR|CLOB|TEXT|^$", "blob": "BLOB", "real": "REAL|FLOA|DOUB"}


def affinity(declared: str) -> str:
    """SQLite's own rule, except that a column with no type counts as text."""
    return next((name for name, sign in _AFFINITIES.items() if re.search(sign, declared.upper())), "numeric")


def column_field(name: str, declared: str, classes: Set[str], has_wide_integers: Callable[[], bool]) -> pa.Field:
    """The field for values of these storage classes (integer, real, text, blob).

    `has_wide_integers` says whether any integer is past `EXACT_IN_DOUBLE`; it is asked only where that matters.
    """
    dtype = _holding_type(declared, classes, has_wide_integers)
    is_dated = dtype == pa.string() and re.search("DATE|TIMESTAMP", declared.upper())
    return (Kind.QUOTED if is_dated else Kind.TYPED).field(name, dtype)


def mixture_warnings(field: pa.Field, classes: Set[str]) -> tuple[str, ...]:
    if field.type != pa.string() or len(classes) < 2:
        return ()
    blobs = ", with blobs spelled X'..'" if "blob" in classes else ""
    return (f"{field.name} mixes {' and '.join(sorted(classes))} values, so it is read as text{blobs}.",)


def _holding_type(declared: str, classes: Set[str], has_wide_integers: Callable[[], bool]) -> pa.DataType:
    leaning = affinity(declared)
    if classes == {"blob"} or (leaning == "blob" and classes != {"text"} and classes <= {"blob", "text"}):
        return pa.binary()
    if leaning == "text" or not classes <= {"integer", "real"}:
        return pa.string()
    if "real" in classes:
        return pa.string() if "integer" in classes and has_wide_integers() else pa.float64()
    if leaning == "real" or (leaning == "numeric" and re.search("NUM|DEC", declared.upper())):
        return pa.int64() if classes and has_wide_integers() else pa.float64()
    return pa.int64() if classes or leaning == "integer" else pa.string()
