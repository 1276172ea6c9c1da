"""Keeps an API's pages in the store as they arrive, so that a fetch that stops can go on."""

import hashlib
import json
import re
import secrets
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from lakegate.errors import UsageError
from lakegate.lake.layout import DatasetHome
from lakegate.sources.web.paging import Page

LATEST = "latest"
_TOKEN = "${token}"


class Checkpoint:
    def __init__(self, home: DatasetHome, address: str, token: str, writes: bool) -> None:
        """`address` tells one fetch of the dataset from another. `token` is never written."""
        self._store, self._writes, self._token = home.store, writes, quote(token.strip(), safe="")
        self._folder = home.url("checkpoints", hashlib.sha256(address.encode()).hexdigest()[:12])
        self.name = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(2)}"
        self.pages = 0
        self._resumed = False

    def _url(self, number: int, suffix: str) -> str:
        return f"{self._folder}/{self.name}/{number:06}.{suffix}"

    def _names(self) -> list[str]:
        firsts = (url for url, _ in self._store.find(self._folder) if url.endswith("/000001.json"))
        return sorted(url.split("/")[-2] for url in firsts)

    def add(self, page: Page, path: Path) -> None:
        if not self._writes or (page.next is None and not self._resumed):
            return
        content, number = path.read_bytes(), self.pages + 1
        if page.next and self._token:
            page = replace(page, next=re.sub(f"(?<==){re.escape(self._token)}(?=&|$)", _TOKEN, page.next))
        self._store.write(self._url(number, "page"), content)
        record = asdict(page) | {"sha256": hashlib.sha256(content).hexdigest()}
        self._store.write(self._url(number, "json"), json.dumps(record).encode())
        self.pages = number

    def resume(self, name: str, folder: Path) -> list[tuple[Page, Path]]:
        """The pages kept, as far as they are whole."""
        names = self._names()
        if not names or name not in (*names, LATEST):
            there = f"It has {', '.join(names)}." if names else "It has none, so leave that out."
            raise UsageError(f"--resume-from {name}: this source has no such checkpoint. {there}")
        self.name, self._resumed = names[-1] if name == LATEST else name, True
        pages: list[tuple[Page, Path]] = []
        while True:
            try:
                record = json.loads(self._store.read(self._url(self.pages + 1, "json")))
                content = self._store.read(self._url(self.pages + 1, "page"))
            except (FileNotFoundError, ValueError):
                return pages
            if record.pop("sha256") != hashlib.sha256(content).hexdigest():
                return pages
            self.pages += 1
            page, path = Page(**record), folder / f"page-{self.pages}"
            path.write_bytes(content)
            pages.append((replace(page, next=page.next and page.next.replace(_TOKEN, self._token)), path))

    def finish(self) -> None:
        """A resumed checkpoint stays until the next whole fetch, since a gate may yet refuse this load."""
        if self._writes and not self._resumed:
            self._store.remove(self._folder)
