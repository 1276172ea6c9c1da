"""The manifest beside an index: a receipt with its tables' sizes and checksums, and each file's hash."""

import hashlib
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
import orjson

from lakegate.durable import write_atomically
from lakegate.errors import UsageError
from lakegate.index.database import Database, main_table
from lakegate.index.report import IndexReport

Manifest = dict[str, Any]
_TIME = re.compile(rb'"generated_at": "[^"]*"')
_COUNTS = ("files_ingested", "rows_emitted", "records_read", "records_skipped", "rejected")


def manifest_path(database: Path, stated: Path | None) -> Path:
    path = stated or database.with_suffix(".manifest.json")
    if path.is_dir() or path.resolve() == database.resolve():
        raise UsageError(f"--manifest {path} is a folder or the database itself. Name a JSON file.")
    return path


def read_manifest(path: Path) -> Manifest | None:
    """None unless the file is an index's manifest."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        manifest: Manifest = orjson.loads(path.read_text("utf-8-sig"))
        listed_hashes(manifest)
        return manifest if isinstance(manifest["table_counts"], dict) else None
    return None


def listed_hashes(manifest: Manifest) -> dict[tuple[str, str], str]:
    """By source and path."""
    sources = manifest["sources"]
    return {
        (source["source_id"], file["path"]): file["sha256"]
        for source in sources
        for file in dict(source).get("files", ())
    }


def seen_from(manifest: str, path: Path) -> str:
    """Paths are relative to the manifest, so that it can be committed and its folder moved."""
    return os.path.relpath(path.resolve(), Path(manifest).resolve().parent)


def checksums(database: Database) -> dict[str, str]:
    """By DuckDB's own hash, which costs a run next to nothing, but may change with its version."""
    return {name: _checksum(database, main_table(name)) for name in sorted(database.tables())}


def records_checksum(database: Database) -> str:
    """It changes with every commit of lakegate's, and so tells whether a manifest is of this state of this index."""
    return _checksum(database, "(FROM _ingest._files LEFT JOIN _ingest_checkpoints USING (source_id, file_path))")


def _checksum(database: Database, rows: str) -> str:
    return f"{database.count(f'SELECT coalesce(sum(hash(*COLUMNS(*))), 0) FROM {rows}'):x}"


def describe(database: Database, sources: Mapping[str, Mapping[str, str]], gone: Collection[str] = ()) -> Manifest:
    """The whole index as it is now. `sources` has further facts for each source."""
    totals = dict.fromkeys(sources, (0,) * len(_COUNTS))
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
        file = {"path": path, "sha256": sha256, "rows": rows}
        files[name].append(file | ({"partial": True} if partial else {}) | ({"gone": True} if path in gone else {}))
    return {
        "table_counts": database.table_counts(),
        "duckdb": duckdb.__version__,
        "table_checksums": checksums(database),
        "records_checksum": records_checksum(database),
        "sources": [
            {
                "source_id": name,
                **sources.get(name, {}),
                **dict(zip(_COUNTS, counts, strict=True)),
                "files": files[name],
            }
            for name, counts in totals.items()
        ],
    }


def write_manifest(report: IndexReport, heading: Manifest, contents: Manifest, keep_earlier: bool = False) -> None:
    """A manifest that is still true is left alone."""
    path, now = Path(report.manifest), datetime.now(UTC).isoformat(timespec="seconds")
    for table, rows in contents["table_counts"].items():
        report.table(table).rows_total = rows
    manifest = heading | {"database": seen_from(report.manifest, Path(report.database)), "generated_at": now} | contents
    text = orjson.dumps(manifest, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    earlier = path.read_bytes() if path.exists() else b""
    if _TIME.sub(b"", earlier, 1) == _TIME.sub(b"", text, 1):
        return
    if earlier and keep_earlier:
        report.earlier_manifest = str(path.with_stem(f"{path.stem}.{hashlib.sha256(earlier).hexdigest()[:8]}"))
        write_atomically(Path(report.earlier_manifest), earlier)
    write_atomically(path, text)
