"""A marker that stands from just before a load's commit until its records are written.

If the load is killed in between, the next one finds the marker and writes those records.
"""

import json
from collections.abc import Sequence

from lakegate.commit.journal import Journal
from lakegate.commit.ledger import Ledger
from lakegate.contracts.files import Dataset
from lakegate.lake.layout import DatasetHome
from lakegate.lake.scratch import locked
from lakegate.lake.workspace import Workspace

_MARKER = "_committing.json"


def mark(home: DatasetHome, load_id: str, tables: Sequence[str]) -> None:
    home.store.write(home.url(_MARKER), json.dumps({"load_id": load_id, "tables": tables}).encode())


def unmark(home: DatasetHome) -> None:
    home.store.remove(home.url(_MARKER))


def finish_records(workspace: Workspace, dataset: Dataset) -> None:
    home = workspace.home(dataset)
    if home.store.size(home.url(_MARKER)) is None:
        return
    with locked(workspace.folder):  # a load that is still running holds this until it has removed its marker
        try:
            marker = json.loads(home.store.read(home.url(_MARKER)))
        except FileNotFoundError:
            return
        journal = Journal(home, dataset, marker["load_id"], workspace.user)
        for name in marker["tables"]:
            commit = Ledger.of(home.store, workspace.catalog.table(dataset.identifier(name))).commit
            if commit and commit.load_id == marker["load_id"]:
                journal.recover(name, commit)
        unmark(home)
