"""Asks for a load's listing and plan, in the little time that a sensor has."""

from collections.abc import Sequence
from contextlib import suppress

from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import find_feed, list_files
from lakegate.load.report import Plan
from lakegate.load.request import LoadRequest
from lakegate.load.run import preview
from lakegate.sources.listing import SourceFile

_MOST_BYTES, _MOST_FILES = 256 * 2**20, 20_000


def listed_files(workspace: Workspace, request: LoadRequest) -> Sequence[SourceFile]:
    return list_files(workspace, find_feed(workspace, request), request, workspace.folder).files


def forecast(
    workspace: Workspace, dataset: Dataset, request: LoadRequest, files: Sequence[SourceFile] | None = None
) -> Plan | None:
    """None if planning would be slow, would run a profile's mappers, or fails. The load itself then finds out."""
    with suppress(LakegateError):
        files = listed_files(workspace, request) if files is None else files
        small = len(files) <= _MOST_FILES and sum(file.size for file in files) <= _MOST_BYTES
        if small and not dataset.contract.profile:
            return preview(workspace, request)
    return None
