"""What the importers share: blocks that tolerate unknown keys, and the result."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict


class Foreign(BaseModel):
    """A block of another tool's file. A key that it does not name is reported, not refused."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, hide_input_in_errors=True)

    def unknown(self, place: str) -> Iterator[str]:
        if self.model_extra:
            yield f"{place}: {', '.join(self.model_extra)}: lakegate has no such setting."


@dataclass
class Imported:
    dataset: str
    settings: dict[str, Any]
    """Of the contract, still to be checked."""
    left_out: list[str] = field(default_factory=list)
    """What could not be carried over."""
    differences: list[str] = field(default_factory=list)
    """What was carried over, but works otherwise here."""
