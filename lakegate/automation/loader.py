"""The load that a Dagster run makes."""

from collections.abc import Mapping
from dataclasses import dataclass

from lakegate.contracts.files import Dataset
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport
from lakegate.load.request import HeldBack, LoadRequest, Observer
from lakegate.load.run import run_load


@dataclass(frozen=True)
class Loader:
    workspace: Workspace
    dataset: Dataset
    run_id: str

    def load(
        self, request: LoadRequest, observer: Observer, origin: Mapping[str, str], holds_back: HeldBack | None
    ) -> LoadReport:
        request = request.but(by_date=True, holds_back=holds_back, run_id=self.run_id, origin=origin)
        return run_load(self.workspace, request, observer)
