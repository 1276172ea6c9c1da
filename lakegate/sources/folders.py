"""A source that is a file, a folder or a pattern, on a disk, in an object store or on an SFTP server."""

from lakegate.lake.layout import WORKERS_FOLDER
from lakegate.lake.settings import SETTINGS_FILE
from lakegate.sources.kinds import SourceRequest, is_fetched
from lakegate.sources.listing import Listing, list_source

# What lakegate writes into a project for each dataset, which a load of the project folder must not take for data.
_GENERATED = ("manifests/{}.json", "tests/fixtures/{}")
# Likewise in a dataset's own place in the store, which may be its source.
_RECORDS = (
    "files",
    "ledger",
    "rejects",
    "tombstones",
    "metadata",
    "config",
    "manifests",
    "checkpoints",
    "_ingest_progress.jsonl",
    "_committing.json",
    WORKERS_FOLDER,
)


def list_files(request: SourceRequest) -> Listing:
    workspace, stated = request.workspace, request.dataset.contract.source
    own = request.source if request.own else None
    if stated and not own and not is_fetched(workspace, stated):
        own = workspace.locate(stated)
    generated = [place.format(name) for name in workspace.datasets.names() for place in _GENERATED]
    excluded = [str(workspace.folder / name) for name in (*generated, SETTINGS_FILE)]
    excluded += map(str, workspace.datasets.files())
    excluded += [workspace.store.root, workspace.staging, str(workspace.catalog.file)]
    excluded += map(workspace.home(request.dataset).url, _RECORDS)
    return list_source(workspace.store, request.source, own, excluded)
