"""What the launchpad offers for a load."""

from datetime import date
from typing import Literal

import dagster as dg
from pydantic import Field

from lakegate.contracts.model import Mode, OnChangedFile, OnDrift, OnDuplicate, Policies
from lakegate.errors import UsageError

AsContracted = Literal["contract"]


class LoadConfig(dg.Config):
    """Each policy holds for this run alone; `contract` leaves it to the contract."""

    dry_run: bool = Field(False, description="Run the gates and write nothing.")
    mode: Literal[AsContracted, Mode] = Field("contract", description="Add rows, or replace the supplied partitions.")
    on_drift: Literal[AsContracted, OnDrift] = Field("contract", description="When columns differ from the contract.")
    on_duplicate: Literal[AsContracted, OnDuplicate] = Field("contract", description="When rows share the key.")
    on_changed_file: Literal[AsContracted, OnChangedFile] = Field(
        "contract", description="When a known path has new content."
    )
    tables: list[str] = Field([], description="Load these tables, whichever assets are selected.")
    dates: list[str] = Field([], description="Load these dates, such as 2024-01-31, whichever partitions are selected.")
    reload: str | None = Field(None, description="A pattern of held files to read again from bronze.")
    skip: list[str] = Field([], description="Patterns of files to decline until they change.")
    session: str | None = Field(None, description="A folder in the dataset's staging folder, to load as a session.")
    watch: Literal["none", "source", "staging", "schedule"] = Field(
        "none", description="Set by sensors and schedules: load what they found there."
    )

    @property
    def days(self) -> set[date]:
        try:
            return set(map(date.fromisoformat, self.dates))
        except ValueError:
            raise UsageError(f"dates: write each as 2024-01-31, not as {', '.join(self.dates)}.") from None

    @property
    def policies(self) -> Policies:
        stated = {name: getattr(self, name) for name in Policies.model_fields}
        return Policies(**{name: value for name, value in stated.items() if value != "contract"})
