"""A table's columns while a load finds out what they must be."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import groupby

import pyarrow as pa

from lakegate.conform.advice import advice, worded
from lakegate.conform.arrow_types import is_number
from lakegate.conform.batches import decoded_bytes
from lakegate.conform.column import READER_DEFAULTS, Column, Habits, Values
from lakegate.conform.conforming import Mismatch, is_padding, match_table
from lakegate.conform.conventions import Conventions, respelled
from lakegate.conform.guess import guess
from lakegate.conform.matching import claimed_by, column_named, match_headers
from lakegate.conform.rules import cleaned
from lakegate.conform.spellings import spelled_twice, with_stated_nulls
from lakegate.contracts.columns import ColumnContract, Reading
from lakegate.contracts.names import NANOS_SUFFIX, fold
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.contracts.types import parse_type, spell
from lakegate.readers.chunks import SAMPLE_ROWS
from lakegate.sources.opening import Sample

_SAMPLED_CELLS = 500_000
_SAMPLED_BYTES = 16 * 2**20


class Draft:
    """Each column is guessed from its floor, which is the narrowest that it may be, and the values seen."""

    def __init__(
        self, known: dict[str, ColumnContract], reader: ReaderSettings, first_load: bool, blank: Collection[str]
    ) -> None:
        """`blank` are known columns that are text only because they have never had a value."""
        self.blank = blank
        self.known = known
        self._reader, self._first_load = reader, first_load
        self._floors: dict[str, Column] = {}
        self._seen: dict[str, list[Values]] = defaultdict(list)
        self._guesses: dict[str, Column] = {}
        """Each from the column's own values."""
        self._second_guesses: dict[tuple[Column, Habits, int], Column] = {}
        self._first_sample: Sample | None = None
        for name, stated in known.items():
            floor = Column.of(name, stated, reader)
            settling = first_load and not (floor.guessed or floor.format) and bool(floor.open_readings())
            self._floors[name] = replace(floor, dtype=pa.null() if name in blank else floor.dtype, settling=settling)

    def copy(self) -> "Draft":
        twin = copy(self)
        twin._floors, twin._guesses = dict(self._floors), dict(self._guesses)
        twin._seen = defaultdict(list, {name: list(seen) for name, seen in self._seen.items()})
        return twin

    def stating(self, columns: Mapping[str, ColumnContract]) -> "Draft":
        """With these of its columns stated otherwise."""
        twin = self.copy()
        twin.known = self.known | dict(columns)
        for name, column in columns.items():
            twin._floors[name] = Column.of(name, column, self._reader)
            twin._guesses.pop(name, None)
        return twin

    def match(self, headers: Sequence[str]) -> list[str]:
        return [column.name for column in match_headers(headers, list(self._floors.values()))]

    def named(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(column_named(name, list(self._floors.values())) for name in names)

    def key_on(self, key: Iterable[str]) -> None:
        for floor in filter(None, map(self._floors.get, self.named(key))):
            # A contract that was drafted before its key was chosen may have guessed a fraction for it.
            afresh = self._first_load and floor.guessed and pa.types.is_floating(floor.dtype)
            self._floors[floor.name] = replace(floor, key=True, dtype=pa.null() if afresh else floor.dtype)
            self._guesses.pop(floor.name, None)

    def open_units(self) -> None:
        """Lets the guessed numbers take the unit that their values show, as those of a new table do."""
        for name, floor in self._floors.items():
            self._floors[name] = replace(floor, settling=floor.settling or (floor.guessed and is_number(floor.dtype)))

    def claim(self, schema: pa.Schema) -> None:
        """Lets the columns that have met no header yet take theirs from a file."""
        if any(floor.unclaimed or floor.fields for floor in self._floors.values()):
            self._floors = {floor.name: floor for floor in claimed_by(list(schema), list(self._floors.values()))}
            self._guesses.clear()

    def settle_names(self, filled: Mapping[str, ColumnContract]) -> None:
        """Columns that were drafted from a file, or `filled` by one, have met their headers and take no look-alike."""
        for name, floor in self._floors.items():
            if name in filled:
                met = {name, *map(fold, filled[name].aliases)}
                self._floors[name] = replace(_settled(floor), unclaimed=floor.unclaimed - met)
            elif floor.guessed:
                self._floors[name] = replace(floor, unclaimed=floor.unclaimed - {name})

    def sample(self, sample: Sample, share: float, conventions: Conventions) -> None:
        """Takes note of a file's first rows. `share` is the file's part of all that is sampled."""
        self.claim(sample.table.schema)
        self._first_sample = self._first_sample or sample
        table = sample.table[: int(min(SAMPLE_ROWS, _SAMPLED_CELLS / max(sample.table.num_columns, 1)) * share) + 1]
        table = table[: int(len(table) * _SAMPLED_BYTES * share / (decoded_bytes(table) + 1)) + 1]
        for match in match_table(table, list(self._floors.values()), sample.unit):
            # Staging tells what a known column cannot hold, with the place.
            floor, new = match.column, match.column.name not in self.known
            if (floor.settling and not floor.expression) or (new and not (self.known and is_padding(match))):
                values, _ = cleaned(with_stated_nulls(match.values, self._reader.nulls)[0], floor)
                # Within one file this shows codes. Two files may just round their numbers in different ways.
                is_codes = new and values.array.type == pa.string() and spelled_twice(values.array)
                self._see(
                    replace(floor, dtype=pa.string(), doubt="version") if is_codes else floor, values, conventions
                )

    def learn(self, mismatches: Iterable[Mismatch]) -> None:
        for headers, of_batch in groupby(mismatches, lambda mismatch: mismatch.headers):
            columns = match_headers(headers, list(self._floors.values()))
            for mismatch in of_batch:
                self._see(columns[mismatch.position], mismatch.values, mismatch.conventions)

    def _see(self, floor: Column, values: Values, conventions: Conventions) -> None:
        name = floor.name
        if name not in self._floors:
            defaults = {setting: getattr(self._reader, setting) for setting in READER_DEFAULTS}
            floor = replace(floor, **defaults)
        if self._first_load and floor.guessed and floor.dtype == pa.timestamp("us") and not floor.format:
            floor = replace(floor, dtype=pa.null())  # an imported contract cannot know whether its times have a zone
        self._floors[name] = floor
        stated = self.known.get(name)  # a column's own settings hold for every sender
        theirs = {setting: value for setting, value in conventions.items() if not (stated and getattr(stated, setting))}
        values = respelled(values, theirs, {setting: getattr(floor, setting) for setting in READER_DEFAULTS})
        seen = self._seen[name]
        if seen and (seen[-1].kind, seen[-1].array.type) == (values.kind, values.array.type):
            values = Values(pa.concat_arrays([seen.pop().array, values.array]), values.kind)
        seen.append(values)
        self._guesses.pop(name, None)

    def columns(self) -> tuple[Column, ...]:
        facts = self._first_sample.notes.facts if self._first_sample else {}
        habits = Habits(semicolons=facts.get("separator", "").startswith("semicolon"))
        for name, floor in self._floors.items():
            if name not in self._guesses:
                self._guesses[name] = guess(floor, self._seen[name], habits) if self._seen[name] else floor
        habits = habits._replace(
            marks=frozenset(column.decimal_mark for column in self._guesses.values() if column.decimal_mark),
            negatives=frozenset(column.negative for column in self._guesses.values() if column.negative),
        )
        return tuple(self._by_habits(self._guesses[name], habits) for name in self._floors)

    def _by_habits(self, column: Column, habits: Habits) -> Column:
        """Guesses again where the other columns can settle a doubt, or raise one."""
        floor, seen = self._floors[column.name], self._seen[column.name]
        has_new_fractions = column.dtype == pa.float64() != floor.dtype
        is_open = (
            column.undecided == "decimal_mark"
            or column.doubt in ("list", "negative")
            or (has_new_fractions and column.decimal_mark is None and "," in habits.marks)
            or (has_new_fractions and column.decimal_mark == "," and "." in habits.marks)
        )
        if not (is_open and seen):
            return column
        if (question := (floor, habits, sum(len(values.array) for values in seen))) not in self._second_guesses:
            self._second_guesses[question] = guess(floor, seen, habits)
        return self._second_guesses[question]

    def contracts(self, sparse: Iterable[str] = ()) -> dict[str, ColumnContract]:
        """The columns as the contract is to state them."""
        sparse = set(sparse)
        stated = {}
        for column in self.columns():
            old = self.known.get(column.name) or ColumnContract(type="string", guessed=True)
            fields = {
                path: Reading(**field.reading(old.fields.get(path) or Reading(), self._reader))
                for path, field in column.descendants()
            }
            changes = column.reading(old, self._reader) | {
                "type": old.type if old.mask or old.dtype == parse_type(spell(column.dtype)) else spell(column.dtype),
                "sparse": old.sparse or column.name in sparse or self.derived(column.name),
                "fields": {path: reading for path, reading in fields.items() if reading != Reading()},
            }
            stated[column.name] = old.model_copy(update=changes)
        return stated

    def derived(self, name: str) -> bool:
        base = self._guesses.get(name.removesuffix(NANOS_SUFFIX)) if name.endswith(NANOS_SUFFIX) else None
        return base is not None and pa.types.is_temporal(base.dtype)

    def warnings(self, where: str) -> list[str]:
        """What a person should know about the guesses. `where` is the contract's path."""
        found = (
            advice(column, self._floors[column.name], self._seen[column.name], column.name not in self.known)
            for column in self.columns()
        )
        sample = self._first_sample
        return worded(filter(None, found), where, *((sample.unit.shown, sample.lines) if sample else ("", ())))


def _settled(column: Column) -> Column:
    kept = column.unclaimed - {column.name}
    return replace(column, unclaimed=kept, fields=tuple(map(_settled, column.fields)))
