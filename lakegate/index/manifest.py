"""The manifest beside an index: its tables' sizes, and each file's hash."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from lakegate.durable import write_atomically
from lakegate.errors import UsageError
from lakegate.index.database import Database
from lakegate.index.report import IndexReport

_TIME = re.compile(rb'"generated_at": "[^"]*"')
_COUNTS = ("files_ingested", "rows_emitted", "records_read", "records_skipped", "rejected")


def manifest_path(database: Path, stated: Path | None) -> Path:
    path = stated or database.with_suffix(".manifest.json")
    if path.is_dir() or path.resolve() == database.resolve():
        raise UsageError(f"--manifest {path} is a folder or the database itself. Name a JSON file.")
    return path


def write_manifest(database: Database, report: IndexReport, heading: dict[str, Any], names: list[str]) -> None:
    """Describes the whole index, not the last run, and adds its totals to the report. A true manifest is left alone."""
    totals = dict.fromkeys(names, (0,) * len(_COUNTS))
    for name, *counts in database.rows("""
        SELECT source_id, count(*), sum(row_count), sum(records_read), sum(records_skipped), sum(rejected)
        FROM _ingest._files GROUP BY ALL ORDER BY ALL
    """):
        totals[name] = tuple(counts)
    files: dict[str, list[Any]] = {name: [] for name in totals}
    for name, path, sha256, rows, partial in database.rows("""
        SELECT source_id, file_path, file_sha256, file.row_count, done.ingested_at IS NULL
        FROM _ingest._files file LEFT JOIN _ingest_checkpoints done USING (source_id, file_path, file_sha256)
        ORDER BY source_id, number
    """):
        files[name].append({"path": path, "sha256": sha256, "rows": rows} | ({"partial": True} if partial else {}))
    table_counts = database.table_counts()
    for table, rows in table_counts.items():
        report.table(table).rows_total = rows
    manifest = heading | {
        "generated_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "table_counts": table_counts,
        "sources": [
            {"source_id": name, **dict(zip(_COUNTS, counts, strict=True)), "files": files[name]}
            for name, counts in totals.items()
        ],
    }
    path, text = Path(report.manifest), orjson.dumps(manifest, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    if not path.exists() or _TIME.sub(b"", path.read_bytes(), 1) != _TIME.sub(b"", text, 1):
        write_atomically(path, text)
