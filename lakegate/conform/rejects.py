"""Rejected rows and skipped lines, kept together as Parquet with their file, line, reason and raw text."""

import json
import uuid
from collections.abc import Mapping
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.conform.arrow_types import as_text
from lakegate.lake.store import Store
from lakegate.readers.chunks import Reject

REJECTS_SCHEMA = pa.schema(
    {"file": pa.string(), "sha256": pa.string(), "line": pa.int64(), "reason": pa.string(), "raw": pa.string()}
)
_STORED_SCHEMA = pa.schema([*REJECTS_SCHEMA, ("key", pa.string()), ("skipped", pa.bool_()), ("item", pa.int32())])
_WAITING_CHARACTERS = 4 * 2**20


def keys_of(rows: pa.Table, labels: Mapping[str, str]) -> list[str]:
    """Each row's key as the table would store it, in JSON. A value that is missing or did not fit is left out."""
    cells = {label: as_text(rows[name].combine_chunks()).to_pylist() for name, label in labels.items()}
    found = (
        {label: texts[row] for label, texts in cells.items() if texts[row] is not None} for row in range(len(rows))
    )
    return list(map(json.dumps, found))


class RejectWriter:
    def __init__(self, store: Store, folder: str) -> None:
        self._store = store
        self._url = f"{folder}/{uuid.uuid4().hex}.parquet"
        self._open = ExitStack()
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[tuple[str, str, int, str, str, str, bool, int]] = []
        self._characters = 0

    def add(self, label: str, sha256: str, reject: Reject, key: str = "{}", skipped: bool = False) -> None:
        self._waiting.append((label, sha256, reject.line, reject.reason, reject.raw, key, skipped, reject.item))
        self._characters += len(reject.raw) + 200
        if self._characters > _WAITING_CHARACTERS:
            self._flush()

    def skip(self, label: str, sha256: str, reason: str, lines: pa.Array, items: pa.Array, raws: pa.Array) -> None:
        """Many lines of one file at once."""
        alike = {"file": label, "sha256": sha256, "reason": reason, "key": "{}", "skipped": True}
        columns = {name: pa.repeat(value, len(lines)) for name, value in alike.items()}
        self._write(pa.table(columns | {"line": lines, "item": items, "raw": raws}, schema=_STORED_SCHEMA))

    def finish(self) -> str | None:
        """The file's URL, if it has any line."""
        with self._open:
            self._flush()
        return self._url if self._writer else None

    def _flush(self) -> None:
        if self._waiting:
            self._write(pa.table(list(map(list, zip(*self._waiting, strict=True))), schema=_STORED_SCHEMA))
        self._waiting, self._characters = [], 0

    def _write(self, rows: pa.Table) -> None:
        if self._writer is None:
            sink = self._open.enter_context(self._store.open(self._url, "wb"))
            self._writer = self._open.enter_context(pq.ParquetWriter(sink, _STORED_SCHEMA, compression="zstd"))
        self._writer.write_table(rows)
