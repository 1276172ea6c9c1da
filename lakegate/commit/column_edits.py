"""How a table's columns differ between two of its contracts."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lakegate.conform.column import READER_DEFAULTS, Column
from lakegate.conform.matching import match_headers
from lakegate.contracts.columns import VALUE_SETTINGS, ColumnContract, Reading
from lakegate.contracts.expressions import names_in
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import fold


@dataclass(frozen=True)
class ColumnEdits:
    before: TableContract
    after: TableContract

    def successor(self, name: str) -> str:
        """The name that an earlier column has now. A renamed column has its old name as an alias."""
        return self._renamed.get(name, name)

    @cached_property
    def _renamed(self) -> dict[str, str]:
        aliases = {fold(alias): name for name, column in self.after.columns.items() for alias in column.aliases}
        return {old: aliases[old] for old in self.before.columns if old in aliases and old not in self.after.columns}

    @cached_property
    def _pairs(self) -> list[tuple[str, ColumnContract, ColumnContract]]:
        """Each column that differs, under its new name, with its old and its new settings."""
        successors = ((self.successor(name), old) for name, old in self.before.columns.items())
        return [(name, old, new) for name, old in successors if (new := self.after.columns.get(name, old)) != old]

    @cached_property
    def retyped(self) -> set[str]:
        return {name for name, old, new in self._pairs if (old.dtype, old.guessed) != (new.dtype, new.guessed)}

    @property
    def may_reject(self) -> bool:
        """Whether a row that fitted the old types may not fit the new ones."""
        return any(old.dtype != new.dtype and new.type != "string" for _, old, new in self._pairs)

    @cached_property
    def remasked(self) -> dict[str, tuple[ColumnContract, ColumnContract]]:
        return {name: (old, new) for name, old, new in self._pairs if old.masking != new.masking}

    @property
    def newly_masked(self) -> list[str]:
        """The columns whose earlier values are to be erased. A masked one may take a header from a plain one."""
        masked = [name for name, (old, new) in self.remasked.items() if new.mask not in (None, old.mask)]
        return sorted({*masked, *(name for name in self._refilled if self.after.columns[name].mask)})

    @cached_property
    def moved_to_reader(self) -> dict[str, Any]:
        """The old values of the settings that the columns have left to `reader`, which speaks only of new files."""
        moved = {}
        for setting in (setting for setting in READER_DEFAULTS if getattr(self.after.reader, setting)):
            left = {getattr(old, setting) for _, old, new in self._pairs if not getattr(new, setting)} - {None}
            if len(left) == 1 and getattr(self.before.reader, setting) in (None, *left):
                moved[setting] = left.pop()
        return moved

    @cached_property
    def read_otherwise(self) -> set[str]:
        """The columns that the same files may give other values: by their settings, or from other headers."""

        def settings(column: ColumnContract) -> object:
            return _settings(
                column.model_copy(update={n: getattr(column, n) or old for n, old in self.moved_to_reader.items()})
            )

        def is_used(name: str, column: ColumnContract) -> bool:
            return column.mask != "drop" or name in self.after.names_in_rules or bool(column.rules)

        edited = {name for name, old, new in self._pairs if settings(old) != settings(new) and is_used(name, new)}
        edited |= self._refilled | (set(self.after.computed) - {self.successor(name) for name in self.before.columns})
        reshaped = self.after.unpivot.made if self.after.unpivot and self.is_reshaped else ()
        return self.after.depending_on({*edited, *reshaped, *(self.retyped & self.after.names_in_rules)})

    @property
    def is_reshaped(self) -> bool:
        return self.before.unpivot != self.after.unpivot

    @cached_property
    def choosing_rows(self) -> list[str]:
        """The edited settings, of those that say which rows a record makes."""
        where, changed = self.after.where, self.read_otherwise | self.retyped
        chooses = where != self.before.where or bool(where and changed & names_in(where))
        return ["unpivot"] * self.is_reshaped + ["where"] * chooses

    @cached_property
    def _refilled(self) -> set[str]:
        """Those that get their values from other headers."""
        if self.before.columns == self.after.columns:
            return set()
        joined = {name for name in self._renamed.values() if name in self.before.columns}
        joined |= {name for name, count in Counter(self._renamed.values()).items() if count > 1}
        return joined | self._remapped()

    def _remapped(self) -> set[str]:
        """The columns that gain or lose one of the headers that the files were known to have."""
        old, new = (
            [Column.of(name, column, contract.reader) for name, column in contract.columns.items()]
            for contract in (self.before, self.after)
        )
        layouts = [[column.header or column.name for column in old]]
        layouts += [[alias] for column in old for alias in column.aliases]
        found = set()
        for headers in layouts:
            for then, now in zip(match_headers(headers, old), match_headers(headers, new), strict=True):
                found |= {self.successor(then.name), now.name} if self.successor(then.name) != now.name else set()
        return found & self.after.columns.keys()


def _settings(column: ColumnContract) -> object:
    """A nested field counts with its header too."""
    fields = {path: reading for path, reading in column.fields.items() if reading != Reading()}
    return [getattr(column, name) for name in sorted(VALUE_SETTINGS)], column.rules, fields
