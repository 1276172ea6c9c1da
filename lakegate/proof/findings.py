"""What a verification answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    kind: Literal["source", "bronze", "table", "manifest"]
    subject: str
    problem: str
    severity: Literal["fail", "warn"] = "fail"


@dataclass(frozen=True)
class Verification:
    namespace: str
    success: bool
    sources: int
    """How many were hashed; likewise `bronze_files`."""
    bronze_files: int
    tables: int
    rows: int
    rows_compared: int
    """With a fresh reading of bronze."""
    findings: Sequence[Finding]
