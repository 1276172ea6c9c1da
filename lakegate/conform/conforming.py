"""Turns a batch into rows of the table, by the steps of its recipe: reshape, trim, map, type, compute, choose, mask."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakegate.conform.arrow_types import as_text, is_number, simplify, storable
from lakegate.conform.batches import Batch
from lakegate.conform.column import MOMENTS, Column, Values
from lakegate.conform.conventions import Conventions
from lakegate.conform.convert import Converted, Misfit, as_shape, convert
from lakegate.conform.guess import guess
from lakegate.conform.masks import MaskKey
from lakegate.conform.matching import Match, column_named, match_headers, match_values
from lakegate.conform.plain import UNSURE_YEAR
from lakegate.conform.recipe import Recipe
from lakegate.conform.reshaping import items_of, unpivoted
from lakegate.conform.rules import UnusableRule, cleaned, computed, computed_columns, evaluated
from lakegate.conform.spellings import with_stated_nulls
from lakegate.conform.wanted import in_words
from lakegate.contracts.expressions import names_in
from lakegate.contracts.names import NANOS_SUFFIX, SOURCE_DATE, SOURCE_FILE, SOURCE_ITEM, SOURCE_ROW, SOURCE_SHA256
from lakegate.contracts.types import spell
from lakegate.errors import FaultyFile, UnreadableFile
from lakegate.faults import Fault
from lakegate.readers.chunks import SAMPLE_ROWS, Kind, Reject
from lakegate.readers.formats import FORMATS
from lakegate.sources.feedback_marks import LEFT_OUT
from lakegate.sources.units import Unit

_MOST_MISFITS = 500
Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Mismatch:
    """Values that the columns, as drafted so far, have no place for."""

    name: str
    values: Values
    file: str
    line: int | None = None
    example: str | None = None
    headers: tuple[str, ...] = ()
    """All of the batch's. Only the draft names a new column: other workers may be finding look-alikes of it."""
    position: int = 0
    conventions: Conventions = field(default_factory=dict)
    """Those of the values' sender."""

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file


@dataclass
class Conformed:
    """A batch on its way through the steps."""

    batch: Batch
    arrays: dict[str, pa.Array] = field(default_factory=dict)
    """The typed columns, before any mask."""
    cells: dict[str, Values] = field(default_factory=dict)
    """The columns that the batch has, after `trim` and `map`."""
    reasons: dict[int, Reject] = field(default_factory=dict)
    """Why rows are rejected: for each, all but its line and text."""
    further: list[tuple[int, Reject]] = field(default_factory=list)
    """The other reasons of rows that have several."""
    unfit: dict[tuple[int, str], str] = field(default_factory=dict)
    """For a chunk and a settled column, the type that its values would need."""
    unmatched: NDArray[np.bool_] | None = None
    """The other rows that `where` does not keep."""
    mismatches: list[Mismatch] = field(default_factory=list)
    """If there are any, the rest is void."""
    nulled: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many cells were read as null, by column and spelling."""
    changed: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many values were changed, by column and rule."""
    respelled: set[str] = field(default_factory=set)

    @property
    def rejected(self) -> NDArray[np.bool_]:
        rejected = np.zeros(len(self.batch.lines), bool)
        rejected[list(self.reasons)] = True
        return rejected

    @property
    def good(self) -> NDArray[np.bool_]:
        return ~(self.rejected if self.unmatched is None else self.rejected | self.unmatched)

    def reject(self, reasons: Mapping[int, Reject]) -> None:
        """A row keeps its first reason."""
        self.further += [(row, reason) for row, reason in reasons.items() if row in self.reasons and reason.wanted]
        self.reasons = {**reasons, **self.reasons}


def match_table(table: pa.Table, columns: Sequence[Column], unit: Unit) -> list[Match]:
    try:
        given = [
            Values(simplify(_as_array(cells)), Kind.of(column))
            for column, cells in zip(table.schema, table.columns, strict=True)
        ]
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        problem = f"a value has no Iceberg type that holds it ({error}). Export it as text."
        raise UnreadableFile(unit.shown, problem) from None
    return match_values(table.column_names, given, columns, FORMATS[unit.format].keyed)


def _as_array(cells: pa.ChunkedArray) -> pa.Array:
    """Only text that starts at its buffers' start is not copied, so no later step meets a slice of another array."""
    is_ready = cells.num_chunks == 1 and cells.type == pa.string() and not cells.chunk(0).offset
    return cells.chunk(0) if is_ready else cells.combine_chunks()


def is_padding(match: Match) -> bool:
    """A separator at the end of each line makes a column with neither name nor values, which is no drift."""
    return not match.header and match.values.array.null_count == len(match.values.array)


class Conformer:
    def __init__(self, recipe: Recipe, nulls: Sequence[str]) -> None:
        self._recipe, self._nulls, columns = recipe, nulls, recipe.columns
        self._above = Conformer(recipe.above, nulls) if recipe.above else None
        self._columns, self._computed = {column.name: column for column in columns}, computed_columns(columns)
        self._masked = any(column.mask for column in columns)
        self._read_by_rules = {name for column in self._computed for name in column.inputs}
        self._read_by_rules |= names_in(recipe.where) if recipe.where else set()
        always = frozenset(recipe.inherited).union(column.name for column in columns if not column.is_read)
        self.names = cache(lambda headers: always.union(column.name for column in match_headers(headers, columns)))
        """The columns that a tuple of headers fills."""

    def reshaped(self, batch: Batch, is_sample: bool = False) -> Iterator[Batch]:
        """The rows that the records make. For a sample, the parent's columns need not be settled."""
        recipe = self._recipe
        if recipe.unpivot:
            yield from unpivoted(batch, recipe.unpivot, recipe.columns)
        elif recipe.parent and self._above:
            for rows in map(self._above.conform, self._above.reshaped(batch, is_sample)):
                if rows.mismatches and not is_sample:
                    problem = f"its {rows.mismatches[0].name} no longer fits {recipe.parent.table}. Pass --reload."
                    raise UnreadableFile(rows.mismatches[0].file, problem)
                blank = pa.nulls(len(rows.batch.lines))
                inherited = {own: rows.arrays.get(theirs, blank) for own, theirs in recipe.inherited.items()}
                lists = self._above._lists(rows, recipe.parent.column)
                yield items_of(rows.batch, recipe.parent, lists, rows.good, inherited)
        else:
            yield batch

    def _lists(self, rows: Conformed, wanted: str) -> Values:
        """As the file has them, so that their items are typed by their own table; or as an expression made them."""
        name, blank = column_named(wanted, self._recipe.columns), pa.nulls(len(rows.batch.lines))
        column, lists = self._columns.get(name), rows.cells.get(name, Values(blank, Kind.TYPED))
        if column and column.expression:
            return Values(rows.arrays.get(name, blank), Kind.TYPED)
        return Values(as_shape(lists, column.dtype), lists.kind) if column and pa.types.is_map(column.dtype) else lists

    def conform(self, batch: Batch) -> Conformed:
        """`batch` is one that `reshaped` gave."""
        rows = Conformed(batch, lineage_of(batch) | dict(batch.given))
        self._type(rows)
        try:
            for column in self._computed:
                if not rows.mismatches:
                    self._compute(rows, column)
            if self._recipe.where and not rows.mismatches:
                self._choose(rows, self._recipe.where)
        except UnusableRule as error:
            raise UnusableRule(f"{self._recipe.stated_in}: {error}. Correct it there.") from None
        return rows

    def stored(self, rows: Conformed, schema: pa.Schema, key: MaskKey | None) -> pa.Table:
        """All the rows, the rejected and unmatched ones too, as the table would have them."""
        arrays = dict(rows.arrays)
        for column in (column for column in self._columns.values() if column.mask == "hash" and column.name in arrays):
            assert key
            arrays[column.name] = key.hashes(arrays[column.name])
        blank = partial(pa.nulls, len(rows.batch.lines))
        filled = [storable(arrays[f.name]) if f.name in arrays else blank(f.type) for f in schema]
        return pa.Table.from_arrays(filled, schema=schema)

    def _type(self, rows: Conformed) -> None:
        batch = rows.batch
        matches = match_table(batch.table, self._recipe.columns, batch.chunks[0].unit)
        headers, names = tuple(match.header for match in matches), {match.column.name for match in matches}
        for position, match in enumerate(matches):
            column, (values, stated_nulls) = match.column, with_stated_nulls(match.values, self._nulls)
            if column.name not in self._columns and is_padding(match):
                continue
            is_unused = column.mask == "drop" and column.name not in self._read_by_rules
            if self._masked and not is_unused:
                _require_filled_in(column, values, batch)
                _require_no_masked_element(column, values, self._recipe, batch)
            values, changed = cleaned(values, column)
            rows.cells[column.name] = values
            rows.changed.update({(column.name, rule): count for rule, count in changed.items()})
            if (is_unused or column.expression) and column == self._columns[column.name]:
                continue
            # The cells of a computed column say nothing of its type.
            converted = self._convert(column, Values(pa.nulls(0), values.kind) if column.expression else values, rows)
            if isinstance(converted, Mismatch):
                theirs = self._recipe.conventions or {}
                rows.mismatches.append(replace(converted, headers=headers, position=position, conventions=theirs))
            else:
                self._take(rows, column, values, replace(converted, nulled=(*stated_nulls, *converted.nulled)), names)

    def _take(self, rows: Conformed, column: Column, values: Values, converted: Converted, names: Set[str]) -> None:
        """`names` are the columns that the batch has."""
        rows.arrays[column.name] = converted.array
        rows.respelled.update([column.name] * converted.is_respelled)
        for cells in converted.nulled:
            rows.nulled.update({(column.name, n["values"]): n["counts"] for n in pc.value_counts(cells).to_pylist()})
        if converted.misfits is not None:
            rows.reject(_reasons(column, values, converted.misfits))
        if column.mask:
            return
        finer = column.name + NANOS_SUFFIX
        if finer in self._columns and finer not in names and pa.types.is_temporal(converted.array.type):
            zeros = pc.if_else(converted.array.is_valid(), pa.scalar(0, pa.int32()), None)
            rows.arrays[finer] = zeros if converted.nanos is None else converted.nanos
        elif converted.nanos is not None and finer in names:
            problem = f"{column.name} has nanoseconds, and {finer} is taken. Rename that column."
            raise UnreadableFile(rows.batch.origin(0)[0], problem)
        elif converted.nanos is not None:
            nanos = Values(converted.nanos[:1], Kind.TYPED)
            rows.mismatches.append(Mismatch(finer, nanos, *rows.batch.origin(0), headers=(finer,)))

    def _inputs(self, rows: Conformed) -> dict[str, pa.Array]:
        """A column that the file lacks is null."""
        dtypes = {SOURCE_DATE: pa.date32()} | {name: column.dtype for name, column in self._columns.items()}
        lacking = (self._read_by_rules & dtypes.keys()) - rows.arrays.keys()
        return rows.arrays | {name: pa.nulls(len(rows.batch.lines), dtypes[name]) for name in lacking}

    def _compute(self, rows: Conformed, column: Column) -> None:
        own = rows.cells.get(column.name)
        values, failures = computed(column, self._inputs(rows), own, len(rows.batch.lines))
        rows.reject(
            {row: Reject(0, f"{column.name}: its expression {why}", "", column.name) for row, why in failures.items()}
        )
        converted = self._convert(column, values, rows)
        if isinstance(converted, Mismatch):
            rows.mismatches.append(replace(converted, headers=(column.header or column.name,)))
        else:
            self._take(rows, column, values, converted, rows.cells.keys())
            rows.changed[column.name, "expression"] += _count_changed(column, own, converted.array)

    def _choose(self, rows: Conformed, where: str) -> None:
        (holds, _), failures = evaluated(where, self._inputs(rows), len(rows.batch.lines), "`where`")
        if holds.type not in (pa.bool_(), pa.null()):
            raise UnusableRule("`where` must be true or false for a row, as in `country <> 'World'`")
        rows.reject({row: Reject(0, f"`where` {why}", "") for row, why in failures.items()})
        rows.unmatched = ~(np.asarray(holds.cast(pa.bool_()).fill_null(False)) | rows.rejected)

    def _require_conventions(self, column: Column, values: Values, misfits: pa.Array, batch: Batch) -> None:
        """A cell that needs a date order or decimal mark must not be given another sender's."""
        rows, setting = pc.indices_nonzero(misfits), "date_order" if column.dtype in MOMENTS else "decimal_mark"
        cells = Values(values.array.take(rows), values.kind)
        for reading in column.open_readings() if pa.types.is_string(values.array.type) else ():
            for place in pc.indices_nonzero(convert(cells, reading).array.is_valid())[:1].to_pylist():
                cell = None if self._masked else cells.array[place].as_py()
                file, line = batch.origin(rows[place].as_py())
                rule = f"nothing in the first rows of this sender's files shows how to read {column.name}"
                remedy = f"State its {setting} under `senders`, or for all under `reader`, in {self._recipe.stated_in}."
                wanted = "dates written as 2024-01-31" if setting == "date_order" else "numbers written as 1234.5"
                rule = f"{rule} {cell!r}." if cell else f"{rule}."
                raise FaultyFile(Fault(file, rule, line, column.name, cell, remedy, f"{wanted}, to leave no doubt"))

    def _convert(self, column: Column, values: Values, conformed: Conformed) -> Converted | Mismatch:
        array, batch, file = values.array, conformed.batch, conformed.batch.chunks[0].unit.shown
        if column != self._columns.get(column.name):
            return Mismatch(column.name, Values(array.take(np.arange(min(len(array), SAMPLE_ROWS))), values.kind), file)
        try:
            converted = convert(values, column)
        except Misfit:
            return Mismatch(column.name, values, file)
        if converted.misfits is None:
            return converted
        if self._recipe.conventions is not None:
            self._require_conventions(column, values, converted.misfits, batch)
        if not column.guessed:  # it can still learn its date order or decimal mark, or the type of a new field
            return converted if guess(column, [values]) == column else Mismatch(column.name, values, file)
        rows = pc.indices_nonzero(converted.misfits).to_numpy()
        if column.name in self._recipe.settled and not len(rows := _noting_unfit(column, values, rows, conformed)):
            return converted
        spread = rows[:: max(1, len(rows) // _MOST_MISFITS)]
        if pa.types.is_string(array.type):  # the longest tells how many digits are needed
            spread = np.append(spread, rows[np.argmax(pc.binary_length(array.take(rows)).to_numpy())])
        example = "..." if self._masked else as_text(array.take(rows[:1]))[0].as_py()[:60]
        return Mismatch(column.name, Values(array.take(spread), values.kind), *batch.origin(int(rows[0])), example)


def _noting_unfit(column: Column, values: Values, misfits: Rows, conformed: Conformed) -> Rows:
    """Returns the misfits of a file that only shows how to read the column, and needs no other type."""
    origins = conformed.batch.origins
    for rows in np.split(misfits, np.flatnonzero(np.diff(origins[misfits])) + 1):
        wider = guess(column, [Values(values.array.take(rows[:_MOST_MISFITS]), values.kind)])
        if wider.dtype == column.dtype:
            return rows
        conformed.unfit[int(origins[rows[0]]), column.name] = spell(wider.dtype)
    return misfits[:0]


def _require_filled_in(column: Column, values: Values, batch: Batch) -> None:
    """A feedback workbook has no masked value, and its stand-in must never be stored as one."""
    if pa.types.is_string(values.array.type) and (row := values.array.index(LEFT_OUT).as_py()) >= 0:
        file, line = batch.origin(row)
        rule = f"{column.name} still says {LEFT_OUT}, as the feedback workbook did."
        remedy = "Have the sender copy that column back in from their own file."
        raise FaultyFile(Fault(file, rule, line, column.name, remedy=remedy, wanted="the value from your own file"))


def _require_no_masked_element(column: Column, values: Values, recipe: Recipe, batch: Batch) -> None:
    """A record with words between its elements is kept as written, which would show the masked ones."""
    if column.mask or values.kind is not Kind.MARKUP or not pa.types.is_string(values.array.type):
        return
    rows, first_rows = pc.indices_nonzero(pc.match_substring(values.array, "</")), dict[str, int]()
    for row, text in zip(rows.to_pylist(), values.array.take(rows).to_pylist(), strict=True):
        for prefix, tag in re.findall(r"</([^\s<>:]+:)?([^\s<>]+)>", text):
            first_rows.setdefault(tag, row)
            first_rows.setdefault(prefix + tag, row)
    for tag, row in first_rows.items():
        if (masked := match_headers([tag], recipe.columns)[0]).mask:
            file, line = batch.origin(row)
            rule = f"the record has words between its elements, so {column.name} would show its masked {masked.name}."
            remedy = f"Remove those words, or mask {column.name} too in {recipe.stated_in}."
            raise FaultyFile(Fault(file, rule, line, column.name, remedy=remedy, wanted="no text between the elements"))


def lineage_of(batch: Batch) -> dict[str, pa.Array]:
    origins = pa.array(batch.origins)

    def repeated(texts: list[str]) -> pa.Array:
        encoded = pa.array(texts).dictionary_encode()
        indices = origins if len(encoded.dictionary) == len(texts) else encoded.indices.take(origins)
        return pa.DictionaryArray.from_arrays(indices, encoded.dictionary, safe=False)

    lineage = {
        SOURCE_FILE: repeated([source.label for source in batch.chunks]),
        SOURCE_SHA256: repeated([source.unit.sha256 for source in batch.chunks]),
        SOURCE_ROW: pa.array(batch.lines),
    }
    if batch.items is not None:
        lineage[SOURCE_ITEM] = pa.array(batch.items, pa.int32())
    if any(dates := [source.unit.date for source in batch.chunks]):
        lineage[SOURCE_DATE] = pa.array(dates, pa.date32()).take(origins)
    return lineage


def _reasons(column: Column, values: Values, misfits: pa.Array) -> dict[int, Reject]:
    """For each row, all but its line and text."""
    rows = pc.indices_nonzero(misfits)
    wanted = spell(column.dtype) + (f" as {column.format}" if column.format else "")
    wanted += f" in {column.unit}" if column.unit else ""
    if pa.types.is_temporal(column.dtype) and not (column.format or column.date_order):
        wanted += " (for dates such as 31/12/2024, set date_order)"
    cells = as_text(values.array.take(rows)).to_pylist()
    lacks_century = pa.types.is_temporal(column.dtype) and not (column.format or column.first_year)
    may_round = bool(column.expression) and is_number(column.dtype) and is_number(values.array.type)

    def reason(cell: str) -> str:
        advice = " (for its century, set first_year)" if lacks_century and re.match(UNSURE_YEAR, cell) else ""
        advice += " (if it is to be rounded, use round() in its expression)" * may_round
        return f"{column.name}: {cell[:60]!r} is not a {wanted}{advice}"

    words = in_words(column)
    return {
        row: Reject(0, reason(cell), "", column.name, cell, wanted=words)
        for row, cell in zip(rows.to_pylist(), cells, strict=True)
    }


def _count_changed(column: Column, own: Values | None, answers: pa.Array) -> int:
    """How many answers differ from what the column would hold without its expression. A new column would be null."""
    before = pa.nulls(len(answers), answers.type)
    if own:
        with suppress(Misfit):
            before = convert(own, column).array
    is_comparable = before.type == answers.type and not (answers.type.num_fields or pa.types.is_null(answers.type))
    old, new = (before, answers) if is_comparable else (as_text(before), as_text(answers))
    return int(pc.not_equal(old, new).true_count + pc.xor(old.is_null(), new.is_null()).true_count)
