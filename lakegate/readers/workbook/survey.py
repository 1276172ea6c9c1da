"""What a sheet's own markup says that calamine does not."""

from dataclasses import dataclass, field

Place = tuple[int, int]
"""A row and a column, from 0."""


@dataclass
class Survey:
    height: int = 0
    width: int = 0
    """Of the rectangle around the values."""
    is_solid: bool = False
    """That rectangle has no blank row or column, so it holds one table."""
    merges: list[tuple[Place, Place]] | None = None
    """None where calamine is to find them."""
    corrections: dict[int, dict[int, str]] = field(default_factory=dict)
    """By row and column, the text of each cell that calamine would misread; empty for no value."""
    warnings: list[str] = field(default_factory=list)

    def correct(self, row: int, column: int, text: str) -> None:
        self.corrections.setdefault(row, {})[column] = text
