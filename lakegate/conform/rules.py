"""A contract's rules on values: `trim` and `map` on a column's text, and SQL on typed rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_text, map_leaves, simplify
from lakegate.conform.column import Column, Values
from lakegate.contracts.expressions import bracketed, in_order, names_in, row_connection
from lakegate.contracts.types import spell
from lakegate.errors import LakegateError
from lakegate.lake.parts import whole
from lakegate.readers.chunks import Kind

_EXPLAINED_ROWS = 20
"""Of one batch. DuckDB tells only the first error of a query, so each costs a query of its own."""
_CATCHABLE_ERROR = "CREATE TEMP MACRO error(why) AS CASE WHEN concat('!', why)::INT = 0 THEN NULL END"
"""TRY refuses the real error(), so a cast that fails stands in for it."""


class UnusableRule(LakegateError):
    """An expression cannot be applied to the table's columns, whatever their values."""


class Evaluated(NamedTuple):
    values: Values
    failures: Mapping[int, str]
    """Why it has no answer for some rows."""


def cleaned(values: Values, column: Column) -> tuple[Values, Counter[str]]:
    """The values after `trim` and `map`, and how many each changed. In a nested value they reach all the text."""
    changed, (array, kind) = Counter[str](), values
    is_nested = pa.types.is_nested(array.type)
    if column.map and not (is_nested or pa.types.is_string(array.type)):
        array, kind = as_text(array), Kind.CELLS

    def clean(text: pa.Array) -> pa.Array:
        if not pa.types.is_string(text.type):
            return text
        if column.trim:
            trimmed = pc.utf8_trim_whitespace(text)
            if count := pc.not_equal(pc.binary_length(trimmed), pc.binary_length(text)).true_count:
                changed["trim"] += count
                text = pc.if_else(pc.equal(trimmed, ""), None, trimmed) if kind is Kind.CELLS else trimmed
        if column.map:
            text, count = _mapped(text, dict(column.map), takes_nulls=not is_nested)
            changed["map"] += count
        return text

    if not (column.trim or column.map):
        return values, changed
    array = map_leaves(array, clean, map_keys=False)
    return Values(array, kind) if changed.total() else values, changed


def _mapped(text: pa.Array, replacements: dict[str, str | None], takes_nulls: bool) -> tuple[pa.Array, int]:
    """An empty cell is null by now, so the key "" stands for that too."""
    pairs: dict[str | None, str | None] = {old: new for old, new in replacements.items() if old != new}
    if takes_nulls and pairs.get(""):
        pairs[None] = pairs[""]
    found = pc.index_in(text, pa.array(pairs, pa.string()))
    if not (count := len(found) - found.null_count):
        return text, 0
    return pc.if_else(found.is_valid(), pa.array(pairs.values(), pa.string()).take(found), text), count


def computed_columns(columns: Sequence[Column]) -> list[Column]:
    """Those with an expression, each after those that it reads."""
    computed = {column.name: column for column in columns if column.expression}
    return [computed[name] for name in in_order({name: column.inputs for name, column in computed.items()})]


def computed(column: Column, arrays: Mapping[str, pa.Array], own: Values | None, length: int) -> Evaluated:
    """`arrays` are the other columns, typed, and `own` is its cells, if the file has them."""
    if column.name in column.inputs:
        arrays = {**arrays, column.name: as_text(own.array) if own else pa.nulls(length, pa.string())}
    own_text = f", in which {column.name} is its cell as text until you cast it," * (column.name in column.inputs)
    return evaluated(column.expression or "", arrays, length, f"the expression of {column.name}{own_text}")


def evaluated(text: str, arrays: Mapping[str, pa.Array], length: int, subject: str) -> Evaluated:
    """It is given only the columns that it names, so it can reach no other."""
    import duckdb

    names = sorted(names_in(text))
    if unknown := [name for name in names if name not in arrays]:
        raise UnusableRule(f"{subject} reads {unknown[0]}, which is not a column. The columns are {', '.join(arrays)}")
    given = pa.table({name: arrays[name] for name in names} or {"_": pa.nulls(length)})
    try:
        try:
            array, failures = _answers(bracketed(text), given), dict[int, str]()
        except _row_errors():
            array, failures = _despite_failures(bracketed(text), given)
    except duckdb.Error as error:
        types = "".join(f". {name} is a {_spelled(arrays[name].type)[:200]}" for name in names)
        raise UnusableRule(f"{subject} cannot be worked out: {str(error).splitlines()[0].rstrip('.')}{types}") from None
    return Evaluated(Values(array, Kind.TYPED), failures)


def _spelled(dtype: pa.DataType) -> str:
    return spell(dtype.value_type if pa.types.is_dictionary(dtype) else dtype)


def _row_errors() -> tuple[type[Exception], ...]:
    import duckdb

    return duckdb.ConversionException, duckdb.InvalidInputException, duckdb.OutOfRangeException


def _answers(expression: str, given: pa.Table, setup: str = "") -> pa.Array:
    with row_connection().cursor() as sql:
        if setup:
            sql.execute(setup)
        answers = sql.from_arrow(given).project(f"{expression} AS answer").to_arrow_table().column(0)
    return simplify(whole(answers))


def _despite_failures(expression: str, given: pa.Table) -> tuple[pa.Array, dict[int, str]]:
    """The answers, with null and a reason for each row that has none."""
    tried = _answers(f"TRY([{expression}])", given, _CATCHABLE_ERROR)
    found, failed = tried.flatten(), np.asarray(tried.is_null())
    rows = np.flatnonzero(failed)
    texts = {name: as_text(given[name].take(rows).combine_chunks()).to_pylist() for name in given.column_names}
    causes: dict[str, str] = {}
    reasons = {}
    for place, row in enumerate(rows.tolist()):
        shown = ", ".join(f"{name} {cells[place][:60]!r}" for name, cells in texts.items() if cells[place] is not None)
        if shown not in causes and len(causes) < _EXPLAINED_ROWS:
            causes[shown] = _cause(expression, given.slice(row, 1))
        reasons[row] = f"fails for {shown or 'this row'}{causes.get(shown, '')}"
    return found.take(pa.array(np.cumsum(~failed) - 1, mask=failed)), reasons


def _cause(expression: str, row: pa.Table) -> str:
    """In quotes, since it may show a value, and a table with a mask withholds what is quoted."""
    try:
        _answers(expression, row)
    except _row_errors() as error:
        return f": {str(error).splitlines()[0][:200]!r}"
    return ""
