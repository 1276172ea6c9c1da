"""Profiles a source, by a trial load in a temporary folder."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lakegate.contracts.model import Contract, Policies
from lakegate.lake.catalog import Catalog
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import as_named
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.run import open_trial
from lakegate.load.supply import Supply
from lakegate.onboarding.inspection.profile import Profile
from lakegate.sources.bronze import Bronze
from lakegate.sources.listing import SourceFile

_IN_PLACE_BYTES = 32 * 2**20
_AS_THEY_ARE = Policies(on_drift="evolve", on_duplicate="fail")


class InPlace(Bronze):
    """Reads a large local file where it lies: a look at its first rows is not worth a copy and a hash."""

    def _receive_local(self, file: SourceFile, copy: Path | None) -> str:
        if Path(file.url).stat().st_size < _IN_PLACE_BYTES:
            return super()._receive_local(file, copy)
        stand_in = hashlib.sha256(file.url.encode(errors="surrogateescape")).hexdigest()
        self._copies[stand_in, file.name] = Path(file.url)
        return stand_in


def inspect_source(
    workspace: Workspace,
    request: LoadRequest,
    everything: bool = False,
    first_rows: int = 5,
    observer: Observer | None = None,
) -> Profile:
    """Only temporary files are written. Unless `everything` is asked for, only each table's first rows are read."""
    with open_inspection(workspace, request, everything, first_rows, observer) as (profile, _):
        return profile


@contextmanager
def open_inspection(
    workspace: Workspace,
    request: LoadRequest,
    everything: bool,
    first_rows: int = 5,
    observer: Observer | None = None,
    contract: Contract | None = None,
) -> Iterator[tuple[Profile, Supply]]:
    """With the files that were tried, which last until the block ends. A `contract` stands in for the dataset's own."""
    request = replace(as_named(workspace, request), policies=_AS_THEY_ARE, contract=contract)
    with scratch_folder() as folder:
        # With an empty catalog, files that the real one holds are read too.
        empty = replace(workspace, catalog=Catalog.embedded(folder, workspace.store))
        with open_trial(empty, request, observer, Bronze if everything else InPlace) as planned:
            from lakegate.onboarding.inspection.staged import profile_of  # not sooner: files are hashed meanwhile

            yield profile_of(planned, everything, first_rows), planned.supply
