"""The settings by which one record makes several rows."""

from typing import Self

from pydantic import Field, model_validator

from lakegate.contracts.columns import Texts
from lakegate.contracts.gate_specs import Names
from lakegate.contracts.mistakes import Misplaced
from lakegate.contracts.names import fold
from lakegate.contracts.yaml_files import Strict


class Unpivot(Strict):
    keep: Texts = ()
    """The columns that stay columns, by their names or headers. Every other one gives a row."""
    name: Names = Field(("name",), min_length=1)
    """The column for the former header, or one for each row of a header of several."""
    value: str = "value"
    """The column for the cell."""

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        for name in self.made:
            setting = "value" if name == self.value else "name"
            if not name or name != fold(name):
                raise Misplaced(f"names are lower-case letters, digits and _; write {fold(name) or 'a name'}", setting)
            if [*self.made, *map(fold, self.keep)].count(name) > 1:
                raise Misplaced(f"{name} is used twice; give each column its own name", setting)
        return self

    @property
    def made(self) -> tuple[str, ...]:
        """The columns that differ between the rows of one line."""
        return *self.name, self.value


class Parent(Strict):
    table: str
    """The table that has the list."""
    list: str = Field(min_length=1)
    """One of its columns, or a dotted path into one."""

    @property
    def column(self) -> str:
        return fold(self.list.partition(".")[0])

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.list.split(".")[1:])
