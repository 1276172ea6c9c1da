"""Keeps an API's pages in the store as they arrive, so that a fetch that stops can go on."""

import hashlib
import json
import secrets
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from lakegate.errors import UsageError
from lakegate.lake.layout import DatasetHome
from lakegate.sources.web.address import Address
from lakegate.sources.web.replies import Page

LATEST = "latest"


class Checkpoint:
    def __init__(self, home: DatasetHome, fetch: str, address: Address, writes: bool) -> None:
        """`fetch` tells one fetch of the dataset from another."""
        self._store, self._address, self._writes = home.store, address, writes
        self._folder = home.url("checkpoints", hashlib.sha256(fetch.encode()).hexdigest()[:12])
        self.name = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(2)}"
        self.pages = 0
        self._resumed = False

    def _next_url(self, suffix: str) -> str:
        return f"{self._folder}/{self.name}/{self.pages + 1:06}.{suffix}"

    def add(self, page: Page, path: Path) -> None:
        if not self._writes or (page.next is None and not self._resumed):
            return
        content, link = path.read_bytes(), page.next and self._address.conceal(page.next)
        self._store.write(self._next_url("page"), content)
        record = asdict(page) | {"next": link, "sha256": hashlib.sha256(content).hexdigest()}
        self._store.write(self._next_url("json"), json.dumps(record).encode())
        self.pages += 1

    def resume(self, name: str) -> Iterator[tuple[Page, bytes]]:
        """The pages that were kept, up to the first damaged one."""
        names = sorted(url.split("/")[-2] for url, _ in self._store.find(self._folder) if url.endswith("/000001.json"))
        if not names or name not in (*names, LATEST):
            there = f"It has {', '.join(names)}." if names else "It has none, so leave that out."
            raise UsageError(f"--resume-from {name}: this source has no such checkpoint. {there}")
        self.name, self._resumed = names[-1] if name == LATEST else name, True
        while True:
            try:
                record = json.loads(self._store.read(self._next_url("json")))
                content = self._store.read(self._next_url("page"))
            except (FileNotFoundError, ValueError):
                return
            if record.pop("sha256") != hashlib.sha256(content).hexdigest():
                return
            self.pages += 1
            page = Page(**record)
            yield replace(page, next=page.next and self._address.reveal(page.next)), content

    def finish(self) -> None:
        """A resumed checkpoint stays until the next whole fetch, since a gate may yet refuse this load."""
        if self._writes and not self._resumed:
            self._store.remove(self._folder)
