"""All that a table's contract says about how records become its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lakegate.conform.column import Column
from lakegate.contracts.reshaping import Parent, Unpivot


@dataclass(frozen=True)
class Recipe:
    stated_in: str
    """The contract's file and the table's block in it, for messages."""
    columns: tuple[Column, ...]
    unpivot: Unpivot | None = None
    where: str | None = None
    parent: Parent | None = None
    above: "Recipe | None" = None
    """The parent's."""
    inherited: Mapping[str, str] = field(default_factory=dict)
    """The columns that it takes from the parent's rows, each with its name there."""
    conventions: Mapping[str, str] | None = None
    """Where each sender has its own date order and decimal mark: those of these files, as far as they are known."""
    settled: frozenset[str] = frozenset()
    """Guessed columns that must not widen. A value that needs another type rejects its row, and is noted as unfit."""

    @property
    def root(self) -> "Recipe":
        """That of the table which the files are given to."""
        return self.above.root if self.above else self
