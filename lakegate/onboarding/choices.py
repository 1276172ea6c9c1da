"""What a person decides about a table, and the contract that follows from it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.mistakes import validating
from lakegate.contracts.model import Contract, TableContract
from lakegate.contracts.names import LINEAGE, fold
from lakegate.contracts.types import parse_type, spell
from lakegate.errors import UsageError


class NoSuchColumn(UsageError):
    """A flag or an answer names a column that the table lacks."""


def name_from(text: str) -> str:
    if not fold(text):
        raise UsageError(f"{text!r} has no letter or digit to make a name of.")
    return fold(text)


def type_from(text: str) -> str:
    """Takes a type as a contract or SQL spells it."""
    try:
        return spell(parse_type(text))
    except ValueError as error:
        from lakegate.readers.sql.types import contract_type  # slow to import

        if found := contract_type(text, "duckdb"):
            return found
        raise UsageError(f"{error}.") from None


def with_settings(contract: Contract, settings: Mapping[str, Any]) -> Contract:
    """The contract with those settings changed that have a value, checked as a whole."""
    given = {name: value for name, value in settings.items() if value}
    with validating():
        return Contract.model_validate(contract.model_dump(exclude_defaults=True) | given)


@dataclass(frozen=True)
class Choices:
    """Each `with_` method takes a flag's value or an answer. Columns go by their names before the renames."""

    table: TableContract
    name: str
    key: tuple[str, ...]
    renames: Mapping[str, str] = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)
    readings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The settings for columns whose dates or numbers are ambiguous."""
    description: str | None = None

    def with_name(self, text: str) -> Self:
        return replace(self, name=name_from(text))

    def with_key(self, text: str) -> Self:
        none = text.strip().lower() == "none" and "none" not in self.table.columns
        names = [] if none else filter(str.strip, text.split(","))
        return replace(self, key=tuple(dict.fromkeys(map(self._column, names))))

    def with_renames(self, text: str) -> Self:
        renames = {**self.renames, **{self._column(old): name_from(new) for old, new in _pairs(text, "old=new")}}
        names = [renames.get(name, name) for name in self.table.columns]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"Two columns would be called {twice[0]}. Choose another name.")
        if used := [name for name in self.table.names_in_rules if renames.get(name, name) != name]:
            raise UsageError(f"An `expression` or `where` reads {min(used)}. Rename it in the contract, and there too.")
        return replace(self, renames=renames)

    def with_types(self, text: str) -> Self:
        types = {self._column(name): type_from(kind) for name, kind in _pairs(text, "column=type")}
        return replace(self, types={**self.types, **types})

    def contract(self) -> TableContract:
        table = self.table
        changes: dict[str, object] = {
            "columns": {self.renames.get(name, name): self._chosen_column(name) for name in table.columns},
            "key": self._renamed(self.key),
            "sort_by": self._renamed(table.sort_by),
            "partition_by": tuple(
                str(p._replace(column=self.renames.get(p.column, p.column))) for p in table.partition_fields
            ),
            "gates": tuple(gate.model_copy(update=self._moved(gate)) for gate in table.gates),
            "description": self.description or table.description,
        }
        if unpivot := table.unpivot:
            names = {"keep": self._renamed(unpivot.keep), "name": self._renamed(unpivot.name)}
            changes["unpivot"] = unpivot.model_copy(update={**names, "value": self._renamed([unpivot.value])[0]})
        return table.model_copy(update=changes)

    def _column(self, text: str) -> str:
        """The column that has this name or header, or is about to get this name."""
        columns, text = self.table.columns, text.strip()
        if text in columns:
            return text
        known = {fold(column.header): name for name, column in columns.items() if column.header}
        known |= {new: old for old, new in self.renames.items()} | {name: name for name in (*columns, *LINEAGE)}
        exact = [name for name, column in columns.items() if column.header == text]  # `A+` and `A-` fold alike
        if found := exact or [known[name] for name in (text, fold(text)) if name in known]:
            return found[0]
        raise NoSuchColumn(f"There is no column {text}. The columns are {', '.join(columns)}.")

    def _renamed(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(self.renames.get(name, name) for name in names)

    def _moved(self, gate: Any) -> dict[str, Any]:
        subjects = self._renamed(gate.subjects)
        return {"column": subjects[0]} if hasattr(gate, "column") else {"columns": subjects} if subjects else {}

    def _chosen_column(self, name: str) -> ColumnContract:
        column, changes = self.table.columns[name], dict[str, Any](self.readings.get(name, {}))
        made = self.table.unpivot.made if self.table.unpivot else ()
        if self.renames.get(name, name) != name and self.table.is_read(name) and name not in made:
            changes["header"] = column.header or name
        if kind := self.types.get(name) or changes.get("type"):
            changes |= {"type": kind, "guessed": False}
        if (name in self.key) != (name in self.table.key):
            changes["required"] = name in self.key
        return column.model_copy(update=changes)


def _pairs(text: str, form: str) -> list[tuple[str, str]]:
    # Only a comma before `name=` separates: decimal(9,2) has one of its own.
    items = [item.strip() for item in re.split(r",(?=[^,=()<>]+=)", text) if item.strip()]
    if wrong := [item for item in items if "=" not in item]:
        raise UsageError(f"{wrong[0]!r}: write it as {form}.")
    return [(item.rpartition("=")[0].strip(), item.rpartition("=")[2].strip()) for item in items]
