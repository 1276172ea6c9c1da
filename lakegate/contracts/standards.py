"""The words of Data Packages and of the Open Data Contract Standard that both `export` and `import` need."""

import pyarrow as pa

DESCRIPTOR = "datapackage.json"
OWN_NAME, OWN_TYPE, EXACT = "lakegate:name", "lakegate:type", "lakegate:exact"
"""What a package of lakegate's adds: a table's name, a column's type, and that its CSV is read as `reader: exact`."""
ENGINE = "lakegate"
"""Of a quality rule that holds one of its gates."""

_KINDS = (
    (pa.types.is_boolean, "boolean", "boolean"),
    (pa.types.is_integer, "integer", "integer"),
    (pa.types.is_floating, "number", "number"),
    (pa.types.is_decimal, "number", "number"),
    (pa.types.is_date, "date", "date"),
    (pa.types.is_time, "time", "time"),
    (pa.types.is_timestamp, "datetime", "timestamp"),
    (pa.types.is_list, "array", "array"),
    (pa.types.is_nested, "object", "object"),
)


def table_schema_type(dtype: pa.DataType) -> dict[str, str]:
    kind = next((name for is_it, name, _ in _KINDS if is_it(dtype)), "string")
    return {"type": kind} | ({"format": "binary"} if pa.types.is_binary(dtype) else {})


def logical_type(dtype: pa.DataType) -> str:
    return next((name for is_it, _, name in _KINDS if is_it(dtype)), "string")
