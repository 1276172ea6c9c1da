"""Asks for a download only if it has changed, by the ETag or date that the ledger has for its address."""

import json
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

import httpx

from lakegate.sources.kinds import SourceRequest
from lakegate.sources.receiving import sha256_of
from lakegate.sources.web.pages import Page
from lakegate.sources.web.styles import header_fields


class Validators:
    def __init__(self, request: SourceRequest, series: str) -> None:
        """`series` stands for the address."""
        self._home, self._series = request.workspace.home(request.dataset), series
        units = (unit for table in request.dataset.contract.tables for unit in reversed(request.loaded(table)))
        self._unit = next((unit for unit in units if series in unit.bookmark), None)
        self.bookmark = ""
        """For the ledger, once a reply has come."""

    @property
    def conditions(self) -> dict[str, str]:
        return dict(json.loads(self._unit.bookmark)["conditions"]) if self._unit else {}

    def restore(self, reply: httpx.Response, path: Path) -> Page | None:
        """After a 304, bronze has what the server would send. None if it lacks that, or if further pages may exist."""
        if self._unit and not header_fields(reply.headers):
            with suppress(FileNotFoundError):
                self._home.store.download(self._home.bronze(self._unit.sha256, self._unit.name), path)
                if sha256_of(self._home.store, str(path)) == self._unit.sha256:
                    self.bookmark = self._unit.bookmark
                    return Page(self._unit.name, self._unit.encoding)
        return None

    def note(self, headers: httpx.Headers) -> None:
        conditions = {"if-none-match": headers["etag"]} if "etag" in headers else {}
        with suppress(KeyError, ValueError, TypeError):
            # A file that was written in the second of the reply can change again under the same date.
            if parsedate_to_datetime(modified := headers["last-modified"]) < parsedate_to_datetime(headers["date"]):
                conditions = conditions or {"if-modified-since": modified}
        if conditions and str(conditions).isascii() and not header_fields(headers):
            self.bookmark = json.dumps({"series": self._series, "conditions": conditions})
