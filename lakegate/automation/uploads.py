"""A file that is handed over on the review page. It lies in the staging folder until it is loaded or given up."""

import re
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO

from lakegate.automation.sessions.folders import StagingFolder, is_session_name
from lakegate.contracts.files import Dataset
from lakegate.contracts.names import CAPTURE
from lakegate.errors import UsageError
from lakegate.lake.layout import UPLOADS
from lakegate.lake.store import is_local
from lakegate.lake.workspace import Workspace
from lakegate.load.refusals import Refusal
from lakegate.load.request import LoadRequest
from lakegate.load.waiting import Refusals
from lakegate.sources.paths import may_match

_TOKEN = re.compile(r"u(?P<time>\d{10})x[0-9a-f]{12}(?:-(?P<answers>[0-9a-f]{8}))?")
_KEPT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Upload:
    token: str
    folder: str
    path: str
    """Inside that folder."""
    request: LoadRequest
    """Its load, in which it waits if it is refused."""


class Uploads:
    def __init__(self, workspace: Workspace, dataset: Dataset) -> None:
        self._workspace, self._dataset, self._store = workspace, dataset, workspace.store
        self._url = f"{StagingFolder(workspace, dataset.name).url}/{UPLOADS}"

    def add(self, name: str, content: IO[bytes], values: Mapping[str, str], answers: Refusal | None) -> Upload:
        """It gets the folders of the file that it `answers`, or else those of a pattern, filled with the `values`."""
        self.tidy()
        folder = answers.relative.rpartition("/")[0] if answers else self._folder_for(_plain(name), values)
        path = "/".join(map(_plain, [*filter(None, folder.split("/")), name]))
        token = f"u{int(time.time())}x{secrets.token_hex(6)}" + (f"-{answers.id}" if answers else "")
        with self._store.scratch() as scratch:
            with (scratch / "upload").open("wb") as copy:
                shutil.copyfileobj(content, copy)
            self._store.place([(copy.name, f"{self._url}/{token}/{path}")])
        return self.get(token)

    def get(self, token: str) -> Upload:
        folder, parts = f"{self._url}/{token}", _TOKEN.fullmatch(token)
        if not (parts and (files := [url for url, _ in self._store.find(f"{folder}/")])):
            raise UsageError("This upload is no longer here. It was loaded or discarded, or it is over a day old.")
        request = LoadRequest(folder, self._dataset.name, each_file=True).but(answers=parts["answers"] or "")
        return Upload(token, folder, files[0][len(folder) + 1 :], request)

    def tidy(self, *ended: str) -> None:
        """Removes the uploads with these tokens or folders, and old ones. One that waits stays."""
        waiting = {one.options.get("source") for one in Refusals(self._workspace, self._dataset).all()}
        for url, _ in list(self._store.find(f"{self._url}/")):
            token = url[len(self._url) + 1 :].partition("/")[0]
            folder, parts = f"{self._url}/{token}", _TOKEN.fullmatch(token)
            is_over = parts and (token in ended or folder in ended or int(parts["time"]) < time.time() - _KEPT_SECONDS)
            if is_over and folder not in waiting:
                self._store.remove(url)
                if is_local(folder):
                    shutil.rmtree(folder, ignore_errors=True)

    def _folder_for(self, name: str, values: Mapping[str, str]) -> str:
        """Nothing, unless exactly one folder lets a table's `files` match the name."""

        def filled(capture: re.Match[str]) -> str:
            if not (value := values.get(capture[1], "").strip()):
                raise UsageError(f"Say which {capture[1]} {name} is for. Nothing was uploaded.")
            return _plain(value)

        patterns = [one for one in _with_folders(self._dataset) if may_match(name, one.rpartition("/")[2])]
        folders = {CAPTURE.sub(filled, pattern.rpartition("/")[0]) for pattern in patterns}
        return folders.pop() if len(folders) == 1 else ""


def without_upload_folders(text: str) -> str:
    """For people to read: each upload by its own path."""
    return re.sub(rf"(?<![^\s'\"(])[^\s'\"(]*/\{UPLOADS}/{_TOKEN.pattern}/", "", text) if UPLOADS in text else text


def asked_of_uploads(dataset: Dataset) -> list[str]:
    """The columns that its tables take from folders, which an upload does not have."""
    return sorted({name for one in _with_folders(dataset) for name in CAPTURE.findall(one.rpartition("/")[0])})


def _with_folders(dataset: Dataset) -> Iterator[str]:
    patterns = (pattern for table in dataset.contract.tables.values() for pattern in table.files)
    return (one for one in patterns if "/" in one and not re.search(r"[*?\[]", one.rpartition("/")[0]))


def _plain(name: str) -> str:
    if not is_session_name(name):
        raise UsageError(f"{name[:80]!r} is no plain name. Use one without / or \\ that does not start with a dot.")
    return name
