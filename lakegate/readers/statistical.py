"""Stata, SPSS and SAS files, through pyreadstat.

Labels become comments. A missing code (`.a`, or a value that SPSS declares missing) is no value: the cell is null, and
the code goes to a column of its own, `<name>_missing`.
"""

import re
from collections.abc import Iterator
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyreadstat

from lakegate.contracts.names import unclaimed
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, SAMPLE_ROWS, Chunk, DeclaredColumn, DeclaredTable, Input, Notes
from lakegate.readers.records import check_width, limits_of

_READERS: Any = {"stata": pyreadstat.read_dta, "spss": pyreadstat.read_sav, "sas": pyreadstat.read_sas7bdat}
_REMEDY = "If it is cut off or damaged, fetch it again; if its text is in another encoding, set `reader: encoding`."
_MISSING_SUFFIX = "_missing"
_TYPES = {"int8": pa.int32(), "int16": pa.int32(), "int32": pa.int32(), "float": pa.float32(), "double": pa.float64()}
_MAX_PASSES = 32
"""A compressed file is decoded from its start for each batch, so the batches of a huge one grow."""
_MAX_LABELS = 200
_SECOND, _DAY = 10**6, 86_400 * 10**6


class _Temporal(NamedTuple):
    display_formats: str
    dtype: pa.DataType
    unit: int
    """In microseconds."""
    epoch: date = date(1960, 1, 1)


# pyreadstat's own conversion knows few of the formats, drops fractions of a second and wraps times at 24 hours.
_TEMPORALS = {
    "stata": (
        _Temporal(r"%-?t?d.*", pa.date32(), _DAY),
        _Temporal(r"%-?tc.*", pa.timestamp("us"), 1000),
    ),
    "spss": (
        _Temporal(r"([AEJS]?DATE|MOYR|QYR|WKYR)[\d.]*", pa.date32(), _SECOND, date(1582, 10, 14)),
        _Temporal(r"(DATETIME|YMDHMS)[\d.]*", pa.timestamp("us"), _SECOND, date(1582, 10, 14)),
        _Temporal(r"[DM]?TIME[\d.]*", pa.time64("us"), _SECOND, date(1970, 1, 1)),
    ),
    "sas": (
        _Temporal(
            r"(DATE|(DDMMYY|MMDDYY|YYMMDD|YYMM|MMYY)[BCDNPS]?|MONYY|YYMON|YYQ|WEEKDAT[EX]|WORDDAT[EX]|NLDATE|JULIAN"
            r"|([EB]|IS)8601DA)[\d.]*",
            pa.date32(),
            _DAY,
        ),
        _Temporal(r"(DATETIME|DATEAMPM|MDYAMPM|DTDATE|NLDATM|([EB]|IS)8601D[TN])[\d.]*", pa.timestamp("us"), _SECOND),
        _Temporal(r"(TIME|TOD|HHMM|MMSS|TIMEAMPM|([EB]|IS)8601TM)[\d.]*", pa.time64("us"), _SECOND, date(1970, 1, 1)),
    ),
}


def read(source: Input) -> Iterator[Chunk]:
    family = source.settings.format or ""
    try:
        with limits_of(source.name):
            yield from _chunks(source, family)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, TypeError, pa.ArrowException) as error:
        raise UnreadableFile(source.name, f"cannot be read as {family} data ({error}). {_REMEDY}") from None


def _chunks(source: Input, family: str) -> Iterator[Chunk]:
    fetch = partial(_function(source, family), source.path, output_format="dict", disable_datetime_conversion=True)
    _, stated = fetch(metadataonly=True)
    check_width(len(stated.column_names))
    if not all(stated.column_names):
        raise ValueError("a variable has no name")
    # Stata states no width for its long strings, which many rows may share.
    row_bytes = sum(max(width, 8) if width else 8192 for width in stated.variable_storage_width.values())
    total = stated.number_rows or source.path.stat().st_size // max(row_bytes, 1)
    step = max(CHUNK_BYTES // max(row_bytes, 1), total // _MAX_PASSES, 1)
    step, first = min(step, SAMPLE_ROWS) if source.sample else step, 0
    while True:
        values, about = fetch(row_offset=first, row_limit=step)
        columns = {
            column.name: (column, array)
            for name, cells in values.items()
            for column, array in _columns(name, cells, about, _TEMPORALS[family])
        }
        table = pa.table({name: array for name, (_, array) in columns.items()})
        declared = DeclaredTable("", tuple(column for column, _ in columns.values()), (), about.file_label or None)
        yield Chunk(table, np.arange(table.num_rows) + first + 1, notes=Notes(declared=declared))
        first += table.num_rows
        if table.num_rows < step or first == stated.number_rows:
            break
    if first < (stated.number_rows or 0):
        raise ValueError(f"it has {first:,} of its {stated.number_rows:,} rows")


def _function(source: Input, family: str) -> Any:
    with source.path.open("rb") as file:
        start = file.read(20)
    if family == "spss" and not start.startswith(b"$FL"):
        return pyreadstat.read_por
    if family == "sas" and start.startswith(b"HEADER RECORD"):
        if source.path.stat().st_size % 80:  # The format counts no rows, so nothing else would show a cut.
            raise ValueError("its last record is incomplete")
        return partial(pyreadstat.read_xport, encoding=source.settings.encoding)
    return partial(_READERS[family], encoding=source.settings.encoding, user_missing=True)


def _columns(
    name: str, cells: list[Any], about: Any, temporals: tuple[_Temporal, ...]
) -> Iterator[tuple[DeclaredColumn, pa.Array]]:
    """A variable's values, and its missing codes if it has any."""
    dtype = _TYPES.get(about.readstat_variable_types[name], pa.string())
    ranges, tags = about.missing_ranges.get(name, ()), about.missing_user_values.get(name, ())
    codes: list[Any] = []
    if ranges or tags:
        codes = [cell if _is_missing_code(cell, ranges, tags) else None for cell in cells]
        cells = [cell if code is None else None for cell, code in zip(cells, codes, strict=True)]
    array, shown_as = pa.array(cells, dtype), about.original_variable_types.get(name) or ""
    temporal = next((each for each in temporals if re.fullmatch(each.display_formats, shown_as)), None)
    if temporal and dtype != pa.string():
        array = _as_temporal(array, temporal)
    yield DeclaredColumn(name, None, description=_comment(name, about, "" if temporal else shown_as)), array
    if ranges or tags:
        missing = pa.array([code and f".{code}" for code in codes], pa.string()) if tags else pa.array(codes, dtype)
        comment = f"The code that says why {name} is missing."
        yield DeclaredColumn(unclaimed(name + _MISSING_SUFFIX, about.column_names), None, description=comment), missing


def _is_missing_code(cell: Any, ranges: Any, tags: Any) -> bool:
    return cell in tags or (cell is not None and any(each["lo"] <= cell <= each["hi"] for each in ranges))


def _as_temporal(numbers: pa.Array, temporal: _Temporal) -> pa.Array:
    """A date that has a time of day becomes a timestamp, and a time outside one day a duration."""
    counts = np.asarray(numbers.cast(pa.float64()).fill_null(0))
    if not (np.abs(counts) < 2**62 / temporal.unit).all():
        return numbers
    whole = np.floor(counts)  # Apart from the fraction, since a double cannot hold so many microseconds.
    micros = whole.astype(np.int64) * temporal.unit + np.rint((counts - whole) * temporal.unit).astype(np.int64)
    micros += (temporal.epoch - date(1970, 1, 1)).days * _DAY
    ticks = pa.array(micros, mask=np.asarray(numbers.is_null()))
    if pa.types.is_time(temporal.dtype):
        return ticks.cast(temporal.dtype if ((micros >= 0) & (micros < _DAY)).all() else pa.duration("us"))
    moments = ticks.cast(pa.timestamp("us"))
    return moments if (micros % _DAY).any() else moments.cast(temporal.dtype)


def _comment(name: str, about: Any, shown_as: str) -> str | None:
    labels = [
        f"{f'{code:.15g}' if isinstance(code, float) else code} = {label}"
        for code, label in about.variable_value_labels.get(name, {}).items()
    ]
    more = f"; and {len(labels) - _MAX_LABELS:,} more" if len(labels) > _MAX_LABELS else ""
    parts = (
        about.column_names_to_labels.get(name),
        labels and f"({'; '.join(labels[:_MAX_LABELS])}{more})",
        shown_as.startswith("%t") and f"(in Stata's {shown_as} units since 1960)",
    )
    return " ".join(part for part in parts if part) or None
