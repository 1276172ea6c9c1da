"""Rejected rows, kept as Parquet with their file, line, reason and raw text."""

import uuid
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.lake.store import Store
from lakegate.readers.chunks import Reject

REJECTS_SCHEMA = pa.schema(
    {"file": pa.string(), "sha256": pa.string(), "line": pa.int64(), "reason": pa.string(), "raw": pa.string()}
)
_WAITING_CHARACTERS = 4 * 2**20


class RejectWriter:
    def __init__(self, store: Store, folder: str) -> None:
        self._store = store
        self._url = f"{folder}/{uuid.uuid4().hex}.parquet"
        self._open = ExitStack()
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[tuple[str, str, int, str, str]] = []
        self._characters = 0

    def add(self, label: str, sha256: str, reject: Reject) -> None:
        self._waiting.append((label, sha256, reject.line, reject.reason, reject.raw))
        self._characters += len(reject.raw) + 200
        if self._characters > _WAITING_CHARACTERS:
            self._flush()

    def finish(self) -> str | None:
        """The file's URL, if any row was rejected."""
        with self._open:
            self._flush()
        return self._url if self._writer else None

    def _flush(self) -> None:
        if not self._waiting:
            return
        if self._writer is None:
            sink = self._open.enter_context(self._store.open(self._url, "wb"))
            self._writer = self._open.enter_context(pq.ParquetWriter(sink, REJECTS_SCHEMA, compression="zstd"))
        self._writer.write_table(pa.table(list(map(list, zip(*self._waiting, strict=True))), schema=REJECTS_SCHEMA))
        self._waiting, self._characters = [], 0
