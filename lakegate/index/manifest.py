"""The manifest beside an index: its tables' sizes, and each file's hash."""

from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from lakegate.durable import write_atomically
from lakegate.errors import UsageError
from lakegate.index.database import Database

_STAMP = b'"generated_at": "'


def manifest_path(database: Path, stated: Path | None) -> Path:
    path = stated or database.with_suffix(".manifest.json")
    if path.is_dir() or path.resolve() == database.resolve():
        raise UsageError(f"--manifest {path} is a folder or the database itself. Name a JSON file.")
    return path


def write_manifest(database: Database, path: Path, heading: dict[str, Any], sources: list[str]) -> None:
    """It describes the whole index, not the last run, and is left alone while it is true."""
    files = defaultdict(list)
    for source, file, sha256, rows, complete in database.rows("""
        SELECT source_id, file_path, file_sha256, file.row_count, done.ingested_at IS NOT NULL
        FROM _ingest._files file LEFT JOIN _ingest_checkpoints done USING (source_id, file_path, file_sha256)
        ORDER BY source_id, number
    """):
        files[source].append({"path": file, "sha256": sha256, "rows": rows} | ({} if complete else {"partial": True}))
    totals = database.rows("""
        SELECT source_id, sum(row_count), sum(records_read), sum(records_skipped), sum(rejected)
        FROM _ingest._files GROUP BY ALL ORDER BY ALL
    """)
    sums = dict.fromkeys(sources, (0, 0, 0, 0)) | {source: tuple(numbers) for source, *numbers in totals}
    manifest = {
        **heading,
        "generated_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "table_counts": database.table_counts(),
        "sources": [
            {
                "source_id": source,
                "files_ingested": len(files[source]),
                **dict(zip(("rows_emitted", "records_read", "records_skipped", "rejected"), numbers, strict=True)),
                "files": files[source],
            }
            for source, numbers in sums.items()
        ],
    }
    text = orjson.dumps(manifest, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    if not path.exists() or _undated(path.read_bytes()) != _undated(text):
        write_atomically(path, text)


def _undated(text: bytes) -> tuple[bytes, bytes]:
    before, _, after = text.partition(_STAMP)
    return before, after.partition(b'"')[2]
