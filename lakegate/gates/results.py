"""What a gate answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from lakegate.faults import Fault

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Choice:
    """The values of a policy that would let a refused load through."""

    policy: str
    options: tuple[str, ...]
    recommended: str | None
    advice: str


@dataclass(frozen=True)
class GateResult:
    name: str
    passed: bool
    summary: str
    figures: Mapping[str, int | float] = field(default_factory=dict)
    details: Sequence[str] = ()
    """The difference or the offending rows, a line each."""
    examples: Sequence[Mapping[str, Any]] = ()
    remedy: str = ""
    severity: Literal["fail", "warn", "reject"] = "fail"
    choice: Choice | None = None
    files: Sequence[str] = ()
    """The files at fault, where that is known."""
    faults: Sequence[Fault] = ()
    """The places in them: a few for a whole load, and all for one file."""
    wanted: str = field(default="", metadata={"listed": False})
    """What a file must be to pass, in words for its sender. It is for a gate that names no place in the file."""
    rejects: "tuple[str, pa.Table] | None" = field(default=None, metadata={"listed": False}, compare=False)
    """Under `severity: reject`: the reason, and the lineage of the rows at fault."""

    @property
    def blocks(self) -> bool:
        return not self.passed and self.severity == "fail"

    @property
    def message(self) -> str:
        return "\n".join(filter(None, [self.summary, *(f"  {line}" for line in self.details), self.remedy]))


def listed(lines: Sequence[str], most: int = 10) -> list[str]:
    return [*lines[:most], f"and {len(lines) - most:,} more"] if len(lines) > most + 1 else list(lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"
