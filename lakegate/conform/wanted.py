"""What a column's cells should be, in words for someone who fills in a spreadsheet."""

from datetime import datetime

import pyarrow as pa

from lakegate.conform.column import Column

_EXAMPLE = datetime(2024, 1, 31, 14, 30)
_DATES = {"day-first": "31/01/2024", "month-first": "01/31/2024"}


def in_words(column: Column) -> str:
    dtype, mark = column.dtype, column.decimal_mark or "."
    unit = f" in {column.unit}" if column.unit else ""
    if pa.types.is_integer(dtype):
        return f"a whole number{unit}, such as 120"
    if pa.types.is_decimal(dtype):
        return f"a number{unit} with at most {dtype.precision - dtype.scale} digits and {dtype.scale} decimals"
    if pa.types.is_floating(dtype):
        return f"a number{unit}, such as 12{mark}5"
    if pa.types.is_boolean(dtype):
        return "true or false"
    if pa.types.is_time(dtype):
        return "a time of day, such as 14:30"
    if pa.types.is_temporal(dtype):
        day = _DATES.get(column.date_order or "", "2024-01-31")
        kind, example = ("a date", day) if pa.types.is_date(dtype) else ("a date and time", f"{day} 14:30")
        return f"{kind}, such as {_EXAMPLE.strftime(column.format) if column.format else example}"
    return "a value like the others in this column"
