"""The results of `verify`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lakegate.load.views import Displayed


@dataclass(frozen=True)
class Finding:
    kind: Literal["source", "bronze", "table", "manifest", "file"]
    subject: str
    problem: str
    severity: Literal["fail", "warn"] = "fail"

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}: {self.problem}."


@dataclass(frozen=True)
class Verification:
    """One dataset's findings, and how much was checked."""

    namespace: str
    success: bool
    sources: int
    bronze_files: int
    tables: int
    rows: int
    rows_compared: int
    """The rows whose values were compared with a fresh reading of bronze."""
    findings: Sequence[Finding]
    receipt_sha256: str | None = None
    """For an export. It stands for the whole folder."""


@dataclass(frozen=True, repr=False)
class VerifyReport(Displayed):
    success: bool
    datasets: Sequence[Verification]

    @property
    def findings(self) -> list[Finding]:
        return [finding for dataset in self.datasets for finding in dataset.findings]

    def __bool__(self) -> bool:
        return self.success
