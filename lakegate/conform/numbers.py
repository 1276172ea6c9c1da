"""Text to numbers. A cell that a type would change becomes null, which the caller notices."""

from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.column import Column

if TYPE_CHECKING:
    import polars as pl

_SAFE_DIGITS = 15  # any decimal this short survives a double
_NOT_FINITE = r"(?i)^(nan|[+-]?inf(inity)?)$"
_GROUP_MARKS = "'\u2019\u00a0\u202f\u2009"
# Zero-padded codes, phone numbers, and identifiers such as 0E0 or 2310009E13.
CODE = r"^[+-]?0[0-9eE]|^\+[0-9]{7,}$|^[0-9]{2,}[eE][0-9]+$"
_MINUS, _POINT, _ZERO, _NINE = b"-.09"


def plain_numbers(text: pa.Array, column: Column) -> pa.Array | None:
    """The quick way; None where any cell needs `parse_numbers`."""
    if column.dtype not in (pa.int64(), pa.int32(), pa.float64()):
        return None
    return _parse_plain(_swap_marks(text) if column.decimal_mark == "," else text, column.dtype)


def _bytes_of(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    _, offsets, data = text.buffers()
    return np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset), np.frombuffer(data or b"", np.uint8)


def _swap_marks(text: pa.Array) -> pa.Array:
    _, data = _bytes_of(text)
    swapped = data ^ (((data | 2) == _POINT).view(np.uint8) << 1)  # "," and "." differ in one bit
    return pa.Array.from_buffers(text.type, len(text), [*text.buffers()[:2], pa.py_buffer(swapped)], offset=text.offset)


def _parse_plain(text: pa.Array, dtype: pa.DataType) -> pa.Array | None:
    """For cells of nothing but digits, sign and point."""
    offsets, data = _bytes_of(text)
    used = data[offsets[0] : offsets[-1]]
    if not used.size or used.min() < _MINUS or used.max() > _NINE:
        return None
    first_digit = offsets[:-1] + (data.take(offsets[:-1], mode="clip") == _MINUS)
    zeros = np.flatnonzero(data.take(first_digit, mode="clip") == _ZERO)
    after_zero = first_digit[zeros] + 1
    if ((after_zero < offsets[1:][zeros]) & (data.take(after_zero, mode="clip") != _POINT)).any():
        return None
    with suppress(pa.ArrowInvalid):
        text[:64].cast(dtype)  # Arrow is slow to fail on many cells
        values = text.cast(dtype)
        if dtype == pa.float64() and (long := offsets[1:] - first_digit > _SAFE_DIGITS).any():
            return values if _survive_double(text.filter(long), values.filter(long)).all() else None
        return values
    return None


def parse_numbers(text: pa.Array, column: Column) -> pa.Array:
    import polars as pl

    dtype = column.dtype
    number = _respell(pl.Series(text), column)
    if pa.types.is_floating(dtype):
        values = number.cast(pl.Float64, strict=False)
        suspect = (number.str.len_bytes() > _SAFE_DIGITS) | number.str.contains("[eE][+-]?0*[1-9][0-9]{2}")
        if column.guessed and suspect.any():
            places = suspect.arg_true()
            survive = _survive_double(number[places].to_arrow().cast(pa.string()), values[places].to_arrow())
            values = values.scatter(places.filter(~survive), None)
        if dtype == pa.float32():
            values = values.cast(pl.Float32)
        lost = values.is_infinite() & ~number.str.contains(_NOT_FINITE)
        if column.guessed and dtype == pa.float32():
            lost |= values.cast(pl.String).cast(pl.Float64) != number.cast(pl.Float64, strict=False)
        return values.scatter(lost.arg_true(), None).to_arrow()
    number = _without_exponents(number)
    scale = dtype.scale if pa.types.is_decimal(dtype) else 0
    if number.str.contains(".", literal=True).any():
        number = number.str.replace(rf"(\.[0-9]{{{scale}}})0*$", "${1}").str.strip_suffix(".")
    if pa.types.is_integer(dtype):
        return number.cast(pl.Int64 if dtype == pa.int64() else pl.Int32, strict=False).to_arrow()
    fits = number.str.contains(rf"^[+-]?0*[0-9]{{0,{dtype.precision - scale}}}(\.[0-9]{{0,{scale}}})?$")
    return number.scatter((~fits).arg_true(), None).to_arrow().cast(pa.string()).cast(dtype)


def _respell(cells: "pl.Series", column: Column) -> "pl.Series":
    """Each number with a decimal point and no thousands marks; null for any other cell."""
    mark = column.decimal_mark or "."
    groups = _GROUP_MARKS + {".": ",", ",": ".", None: ""}[column.decimal_mark]
    if not (column.guessed and pa.types.is_integer(column.dtype)):  # "555 123 456" is more likely a phone number
        groups += " "
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{groups}][0-9]{{3}})+|[1-9][0-9]?([{groups}][0-9]{{2}})+[{groups}][0-9]{{3}})"
    if not column.guessed or not pa.types.is_integer(column.dtype):
        whole = rf"({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]{{1,4}})?"
    else:  # as pandas saves whole numbers when one is missing
        whole += f"([{mark}]00?)?"
    cells = cells.str.strip_chars().str.replace("\u2212", "-", literal=True)
    valid = cells.str.contains(rf"^[+-]?{whole}$")
    if column.guessed:
        valid &= ~cells.str.contains(CODE)
    if pa.types.is_floating(column.dtype):
        valid |= cells.str.contains(_NOT_FINITE)
    number = cells.scatter((~valid).arg_true(), None)
    if number.str.contains(f"[{groups}]").any():
        number = number.str.replace_many(list(groups), [""] * len(groups))
    return number.str.replace(",", ".", literal=True) if mark == "," else number


def _without_exponents(number: "pl.Series") -> "pl.Series":
    places = number.str.contains("[eE]").arg_true()
    return number.scatter(places, [f"{Decimal(cell):f}" for cell in number[places]]) if len(places) else number


def _survive_double(text: pa.Array, values: pa.Array) -> np.ndarray:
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
        return abs(exact) <= 2**53
    digits = len("".join(map(str, exact.as_tuple().digits)).rstrip("0")) or 1
    # Programs print doubles with up to 17 digits, or 19 in scientific notation.
    return digits <= (19 if "e" in cell.lower() else 17) and Decimal(f"{double:.{digits - 1}e}") == exact


def decimal_places(text: pa.Array, column: Column) -> int:
    """The most digits that any cell has after its decimal mark."""
    import polars as pl

    number = _without_exponents(_respell(pl.Series(text), column))
    most = number.str.extract(r"\.([0-9]*)$").str.len_bytes().max()
    return most if isinstance(most, int) else 0
