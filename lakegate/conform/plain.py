"""The quick casts, for ISO dates, true and false, and numbers of digits, sign and point. They do not import polars."""

from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.column import Column

SAFE_DIGITS = 15  # any decimal this short survives a double
USUAL_YEARS = range(1969, 2040)
"""What two digits are taken for. The others are left out, since they are years of birth more often than to come."""
_OTHER_YEARS = "|".join(f"{year % 100:02}" for year in range(USUAL_YEARS.stop, USUAL_YEARS.start + 100))
_DAY_AND_MONTH = r"[0-3]?[0-9](/[0-3]?[0-9]/|[/. -]?[A-Za-z]{3,9}[/. -]?)|([0-3][0-9]\.){2}"
UNSURE_YEAR = rf"^\s*({_DAY_AND_MONTH})({_OTHER_YEARS})($|[ T,])"
_MINUS, _POINT, _ZERO, _NINE = b"-.09"


def parse_plain(text: pa.Array, column: Column) -> pa.Array | None:
    """None where any cell needs a slower parser."""
    dtype = column.dtype
    if pa.types.is_temporal(dtype):
        return _cast(text, dtype) if column.format is None and not pa.types.is_time(dtype) else None
    if dtype == pa.bool_():  # Arrow would take 0 and 1 too
        return None if pc.min(pc.binary_length(text)).as_py() == 1 else _cast(text, dtype)
    if dtype not in (pa.int64(), pa.int32(), pa.float64()) or (column.key and dtype == pa.float64()):
        return None
    buffers = text.buffers()
    offsets = np.frombuffer(buffers[1], np.int32, len(text) + 1, 4 * text.offset)
    data = np.frombuffer(buffers[2] or b"", np.uint8)
    if column.decimal_mark == ",":
        data = data ^ (((data | 2) == _POINT).view(np.uint8) << 1)  # "," and "." differ in one bit, so this swaps them
        text = pa.Array.from_buffers(text.type, len(text), [*buffers[:2], pa.py_buffer(data)], offset=text.offset)
    used = data[offsets[0] : offsets[-1]]
    if not used.size or used.min() < _MINUS or used.max() > _NINE:
        return None
    first_digit = offsets[:-1] + (data.take(offsets[:-1], mode="clip") == _MINUS)
    zeros = np.flatnonzero(data.take(first_digit, mode="clip") == _ZERO)
    after_zero = first_digit[zeros] + 1
    if ((after_zero < offsets[1:][zeros]) & (data.take(after_zero, mode="clip") != _POINT)).any():
        return None
    values = _cast(text, dtype)
    if values is not None and dtype == pa.float64() and (long := offsets[1:] - first_digit > SAFE_DIGITS).any():
        return values if survive_double(text.filter(long), values.filter(long)).all() else None
    return values


def _cast(text: pa.Array, dtype: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        text[:64].cast(dtype)  # Arrow is slow to fail on many cells
        return text.cast(dtype)
    return None


def survive_double(text: pa.Array, values: pa.Array) -> np.ndarray:
    """Which cells come back digit for digit from their doubles."""
    same = pc.equal(values.cast(pa.string()), text)
    fractional = pc.match_substring(text, ".")
    survive: np.ndarray = pc.and_(same, fractional).fill_null(False).to_numpy(zero_copy_only=False)
    others = np.flatnonzero(~survive)
    cells, doubles = text.take(others).to_pylist(), values.take(others).to_pylist()
    survive[others] = [_same_digits(cell, double) for cell, double in zip(cells, doubles, strict=True)]
    return survive


def _same_digits(cell: str, double: float | None) -> bool:
    exact = Decimal(cell)
    if double is None or cell.lstrip("+-").isdigit():
        return exact.copy_abs() <= 2**53
    digits = len("".join(map(str, exact.as_tuple().digits)).rstrip("0")) or 1
    # Programs print doubles with up to 17 digits, or 19 in scientific notation.
    return digits <= (19 if "e" in cell.lower() else 17) and Decimal(f"{double:.{digits - 1}e}") == exact
