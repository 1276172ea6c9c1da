"""An index's records of its files: which it holds, with their hashes, counts and rejected rows."""

from collections.abc import Sequence

import pyarrow as pa

from lakegate.index.database import Database
from lakegate.sources.profiles.tasks import CorpusFile

HeldFiles = dict[tuple[str, str], tuple[int, str]]
_COLUMNS = {
    "number": "number",
    "source_id": "source",
    "file_path": "location",
    "file_sha256": "sha256",
    "row_count": "rows",
    "records_read": "records",
    "records_skipped": "skipped",
    "complete": "complete",
}


def held_files(database: Database) -> HeldFiles:
    """The number and hash of each file, by its source and path. A file that was indexed in part has no hash."""
    found = database.rows("""
        SELECT source_id, file_path, number, coalesce(done.file_sha256, '')
        FROM _ingest._files LEFT JOIN _ingest_checkpoints done USING (source_id, file_path)
    """)
    return {(source, path): (number, sha256) for source, path, number, sha256 in found}


def forget_files(database: Database) -> None:
    """Removes the records of the files in `arrived`."""
    for records in ("_ingest._files", "_ingest_checkpoints", "_ingest_rejects"):
        database.sql.execute(f"""
            DELETE FROM {records} old USING arrived
            WHERE old.source_id = arrived.source_id AND old.file_path = arrived.file_path
        """)


def stage_files(database: Database, files: Sequence[CorpusFile], profile_sha256: str) -> None:
    """Makes the files the view `arrived`."""
    columns = {column: [getattr(file, name) for file in files] for column, name in _COLUMNS.items()}
    others = {"rejected": [len(file.rejects) for file in files], "profile_sha256": [profile_sha256] * len(files)}
    database.sql.register("arrived", pa.table(columns | others))


def record_files(database: Database, files: Sequence[CorpusFile]) -> None:
    """A file without a hash is being removed, and gets no record."""
    database.sql.execute("""
        INSERT INTO _ingest._files BY NAME SELECT * EXCLUDE (complete) FROM arrived WHERE file_sha256 != '';
        INSERT INTO _ingest_checkpoints
        SELECT source_id, file_path, file_sha256, row_count, now() FROM arrived WHERE complete AND file_sha256 != ''
    """)
    rejects = [
        {"source_id": file.source, "file_path": file.location, "table_name": table, **vars(reject)}
        for file in files
        for table, reject in file.rejects
    ]
    if rejects:
        database.sql.register("staged", pa.Table.from_pylist(rejects))
        database.sql.execute("INSERT INTO _ingest_rejects BY NAME FROM staged")
