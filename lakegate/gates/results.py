"""What a gate is shown, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pyarrow as pa

    from lakegate.commit.changes import Comparison, Duplicates
    from lakegate.commit.entries import Counts, Entry
    from lakegate.commit.ledger import Ledger
    from lakegate.commit.modes.base import WriteMode
    from lakegate.commit.steps import Step
    from lakegate.conform.drift import Drift
    from lakegate.contracts.files import Dataset
    from lakegate.contracts.model import Policies, TableContract
    from lakegate.gates.rows import RowQueries
    from lakegate.readers.chunks import Reject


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
    rejects: "tuple[str, pa.Table] | None" = field(default=None, metadata={"listed": False}, compare=False)
    """Under `severity: reject`: the reason, and the lineage of the rows at fault."""

    @property
    def blocks(self) -> bool:
        return not self.passed and self.severity == "fail"

    @property
    def message(self) -> str:
        return "\n".join(filter(None, [self.summary, *(f"  {line}" for line in self.details), self.remedy]))


@dataclass(frozen=True)
class Evidence:
    """One table's load, staged but not committed."""

    dataset: "Dataset"
    name: str
    contract: "TableContract"
    policies: "Policies"
    mode: "WriteMode"
    steps: Sequence["Step"]
    entries: Sequence["Entry"]
    """Of the files that were read."""
    bad_rows: Mapping[int, Sequence["Reject"]]
    counts: "Counts"
    rows_staged: int
    """Counted apart from `counts`, from the footers of the files to be committed."""
    rows_judged: int
    """Those in `rows.incoming`, among which `nulls` are counted."""
    nulls: Mapping[str, int]
    rejected_by_gates: Mapping[int, int]
    comparisons: Sequence["Comparison"]
    drift: "Drift"
    duplicates: "Duplicates"
    ledger: "Ledger"
    rows: "RowQueries"
    describe: Callable[[int], str]
    """A ledger entry's file, by the entry's number."""

    @property
    def identifier(self) -> str:
        return self.dataset.identifier(self.name)


def listed(lines: Sequence[str], most: int = 10) -> list[str]:
    return [*lines[:most], f"and {len(lines) - most:,} more"] if len(lines) > most + 1 else list(lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
