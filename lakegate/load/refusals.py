"""A refusal: one file that waits, with all its faults."""

import datetime
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from lakegate.faults import Fault
from lakegate.gates.results import Choice, GateResult
from lakegate.load.views import UNLISTED, to_plain
from lakegate.sources.units import Unit


def refusal_id(namespace: str, location: str, sha256: str) -> str:
    """Other content has another id, so nobody can accept what they have not seen."""
    return hashlib.sha256(ascii((namespace, location, sha256)).encode()).hexdigest()[:8]


def _gate(stored: Any) -> GateResult:
    return GateResult(**stored | {"choice": stored["choice"] and Choice(**stored["choice"]), "faults": ()})


@dataclass(frozen=True)
class Part:
    """What one table was offered of a file, and what its gates said of that alone."""

    table: str
    unit: Annotated[Unit, PlainSerializer(Unit._asdict)]
    day: datetime.date | None = None
    """In a table that is dated by its paths."""
    gates: Sequence[Annotated[Any, PlainValidator(_gate), PlainSerializer(to_plain)]] = ()
    """Each a GateResult without its faults, which the refusal has."""


@dataclass(frozen=True, kw_only=True)
class Refusal:
    id: str
    dataset: str
    file: str
    """Its location, or that of its archive followed by its path in that."""
    sha256: str = ""
    """Empty where it was not read, or is fetched anew for each load."""
    sender: str | None = None
    reason: str
    faults: Sequence[Fault] = ()
    policies: Mapping[str, str] = field(default_factory=dict)
    """Those that `accept` applies. Empty if none can accept it."""
    behind: str | None = None
    """The file that it waits for, where it has no fault of its own."""
    is_later: bool = field(default=False, metadata=UNLISTED)
    """It comes after that file, and is no part of the same delivery."""
    since: str
    """When a file first waited at this location. UTC to the microsecond, like a ledger entry's `read_at`."""
    at: str = field(metadata=UNLISTED)
    """When this content first did."""
    parts: Sequence[Part] = field(default=(), metadata=UNLISTED)
    is_stray: bool = field(default=False, metadata=UNLISTED)
    """No table takes it."""
    beside: Sequence[str] = field(default=(), metadata=UNLISTED)
    """The ids of the other new files of its scope at that time, none of which is known to be newer."""
    corrects: str = field(default="", metadata=UNLISTED)
    """For a returned feedback workbook: the waiting file from which it comes, at whatever remove."""
    archive: str = field(default="", metadata=UNLISTED)
    relative: str = field(default="", metadata=UNLISTED)
    url: str = field(default="", metadata=UNLISTED)
    """Where it lies, if that can be said without a secret."""
    options: Mapping[str, Any] = field(default_factory=dict, metadata=UNLISTED)
    """Those of the load that refused it, by which another finds it again."""
    project: str = field(default="", metadata=UNLISTED)
    """The project's folder, while the dataset has no contract to show whose it is."""
    run_id: str = field(default="", metadata=UNLISTED)
    """The last Dagster run that refused it."""
    run_at: str = field(default="", metadata=UNLISTED)
    origin: Mapping[str, str] = field(default_factory=dict, metadata=UNLISTED)

    @property
    def location(self) -> str:
        return self.archive or self.file

    @property
    def name(self) -> str:
        return (self.relative or self.file).rpartition("/")[2]

    @property
    def failed(self) -> list[GateResult]:
        return [gate for part in self.parts for gate in part.gates if gate.blocks]

    @property
    def headline(self) -> str:
        """Its reason in one line."""
        first, *rest = self.reason.splitlines()
        return " ".join(" ".join([first, *(line for line in rest[:2] if line.startswith(" "))]).split())
