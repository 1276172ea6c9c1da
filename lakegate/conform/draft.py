"""A table's columns while a load finds out what they must be."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import storable
from lakegate.conform.column import Column, Values, match_headers
from lakegate.conform.conforming import Mismatch
from lakegate.conform.dates import FIRST_TWO_DIGIT_YEAR, TWO_DIGIT_YEAR
from lakegate.conform.guess import guess, open_readings
from lakegate.conform.numbers import CODE
from lakegate.contracts.model import ColumnContract
from lakegate.contracts.names import NANOS_SUFFIX
from lakegate.contracts.reader_settings import DecimalMark, ReaderSettings
from lakegate.contracts.types import spell
from lakegate.readers.chunks import Kind

_NUMBER_OR_DATE = r"^\s*([-+]?[0-9][0-9.,]*|[0-9]+[-/][0-9]+[-/][0-9 :T]+|NA|N/A|NULL|#N/A)\s*$"


def _unsettled(column: Column) -> bool:
    if column.guessed or column.format:
        return False
    return bool(open_readings(column))


class Draft:
    def __init__(
        self,
        known: dict[str, ColumnContract],
        reader: ReaderSettings,
        first_load: bool = False,
        blank: Collection[str] = (),
    ) -> None:
        """`blank` are known columns that are text only because they have never had a value."""
        self.blank = blank
        self.known = known
        self._reader = reader
        self._floors = {name: Column.of(name, column, reader) for name, column in known.items()}
        self._floors |= {
            name: replace(c, settling=True) for name, c in self._floors.items() if first_load and _unsettled(c)
        }
        self._floors |= {name: replace(self._floors[name], dtype=pa.null()) for name in blank}
        self._seen: dict[str, list[Values]] = defaultdict(list)
        self._guesses: dict[str, Column] = {}

    def copy(self) -> "Draft":
        twin = copy(self)
        twin._floors, twin._guesses = dict(self._floors), dict(self._guesses)
        twin._seen = defaultdict(list, {name: list(seen) for name, seen in self._seen.items()})
        return twin

    def settles(self, name: str) -> bool:
        return name in self._floors and self._floors[name].settling

    def match(self, headers: Sequence[str]) -> list[str]:
        return match_headers(headers, list(self._floors.values()))

    def learn(self, mismatches: Iterable[Mismatch]) -> None:
        for mismatch in mismatches:
            self.see(mismatch.name, mismatch.header, mismatch.values)

    def see(self, name: str, header: str | None, values: Values) -> None:
        """Takes note of values that the column must be able to hold."""
        if name not in self._floors:
            header, reader = header if header and header != name else None, self._reader
            self._floors[name] = Column(
                name, pa.null(), header=header, date_order=reader.date_order, decimal_mark=reader.decimal_mark
            )
        seen = self._seen[name]
        if seen and (seen[-1].kind, seen[-1].array.type) == (values.kind, values.array.type):
            values = Values(pa.concat_arrays([seen.pop().array, values.array]), values.kind)
        seen.append(values)
        self._guesses.pop(name, None)

    def columns(self) -> tuple[Column, ...]:
        for name, floor in self._floors.items():
            if name not in self._guesses:
                self._guesses[name] = guess(floor, self._seen[name]) if self._seen[name] else floor
        marks = {column.decimal_mark for column in self._guesses.values()} - {None}
        usual = marks.pop() if len(marks) == 1 else None
        return tuple(self._by_usual_mark(self._guesses[name], usual) for name in self._floors)

    def _by_usual_mark(self, column: Column, usual: DecimalMark | None) -> Column:
        open_to_it = column.undecided == "decimal_mark" or (usual == "," and self._unmarked(column))
        return guess(self._floors[column.name], self._seen[column.name], usual) if usual and open_to_it else column

    def _unmarked(self, column: Column) -> bool:
        """Its numbers are all like 1.234, which is a thousand and more where decimals have commas."""
        is_open = (
            column.decimal_mark is None
            and column.dtype == pa.float64()
            and column.dtype != self._floors[column.name].dtype
        )
        return is_open and self._has(column, r"\.")

    def contracts(self, sparse: Iterable[str] = ()) -> dict[str, ColumnContract]:
        """The columns as the contract is to state them."""
        sparse = set(sparse)
        stated = {}
        for column in self.columns():
            old = self.known.get(column.name) or ColumnContract(type="string", guessed=True, header=column.header)
            changes = {
                "type": old.type if old.dtype == storable(column.dtype) else spell(storable(column.dtype)),
                "sparse": old.sparse or column.name in sparse or self.derived(column.name),
                "date_order": old.date_order if self._reader.date_order else column.date_order,
                "decimal_mark": old.decimal_mark if self._reader.decimal_mark else column.decimal_mark,
            }
            stated[column.name] = old.model_copy(update=changes)
        return stated

    def derived(self, name: str) -> bool:
        base = self._guesses.get(name.removesuffix(NANOS_SUFFIX)) if name.endswith(NANOS_SUFFIX) else None
        return base is not None and pa.types.is_temporal(base.dtype)

    def warnings(self, where: str, semicolons: bool) -> list[str]:
        """What a person should know about the guesses. `where` is the contract's path."""
        found = []
        for column in self.columns():
            setting = f"in {where}, then load with --reload"
            if column.undecided == "date_order":
                kind = "timestamp" if self._has(column, "[0-9]:[0-9]") else "date"
                found.append(
                    f"{column.name} stays text: its dates, such as {self._example(column)}, could be day-first or "
                    f"month-first. Give it `type: {kind}` and `date_order: day-first` (or month-first) {setting}."
                )
            elif column.undecided:
                found.append(
                    f"{column.name} stays text: the comma in {self._example(column, ',')} could mark thousands or "
                    f"decimals. Give it `type: double` and `decimal_mark: '.'` (or ',') {setting}."
                )
            elif semicolons and self._unmarked(column):
                found.append(
                    f"{column.name}: the point in {self._example(column, '[.]')} is read as a decimal point. "
                    f"If it marks thousands, give it `decimal_mark: ','` {setting}."
                )
            elif (
                column.name not in self.known
                and pa.types.is_temporal(column.dtype)
                and self._has(column, TWO_DIGIT_YEAR)
            ):
                found.append(
                    f"{column.name}: two-digit years are read as {FIRST_TWO_DIGIT_YEAR} to {FIRST_TWO_DIGIT_YEAR + 99}."
                )
            elif column.name not in self.known and (odd := self._odd_one_out(column)):
                found.append(
                    f"{column.name} stays text: most cells are numbers or dates, but not {odd[:40]!r}. To reject such "
                    f"rows instead, declare its type {setting}."
                )
        return found

    def _odd_one_out(self, column: Column) -> str | None:
        seen = [values.array.drop_null() for values in self._seen[column.name] if values.kind is Kind.CELLS]
        if not seen or not pa.types.is_string(column.dtype) or not pa.types.is_string(seen[0].type):
            return None
        odd = seen[0].filter(pc.invert(pc.match_substring_regex(seen[0], _NUMBER_OR_DATE)))
        return odd[0].as_py() if 0 < len(odd) <= len(seen[0]) // 5 and not self._has(column, CODE) else None

    def _matching(self, column: Column, pattern: str) -> list[pa.Array]:
        text = [values.array for values in self._seen[column.name] if pa.types.is_string(values.array.type)]
        return [found for cells in text if len(found := cells.filter(pc.match_substring_regex(cells, pattern)))]

    def _has(self, column: Column, pattern: str) -> bool:
        return bool(self._matching(column, pattern))

    def _example(self, column: Column, pattern: str = "[0-9]") -> str:
        return str(self._matching(column, pattern)[0][0].as_py())
