"""One run of a profile over its corpus into an index."""

import os
from pathlib import Path

from lakegate.errors import LakegateError, UsageError
from lakegate.gates.results import counted, listed
from lakegate.index.database import LINEAGE, Database, open_database
from lakegate.index.manifest import manifest_path, write_manifest
from lakegate.index.report import IndexReport, SourceCounts
from lakegate.index.run import IndexRequest, Progress, Run
from lakegate.sources.profiles.corpus import files_of
from lakegate.sources.profiles.profile import Profile, ProfileCode, load_profile


def build_index(request: IndexRequest, progress: Progress = lambda done, total: None) -> IndexReport:
    profile = load_profile(ProfileCode.read(request.profile))
    manifest = manifest_path(request.database, request.manifest)
    report = IndexReport(str(request.database), str(manifest))
    corpus = _corpus(profile, request, manifest, report)
    with open_database(request.database) as database:
        database.forget_dropped_tables()
        for table, columns in profile.tables.items():
            database.declare(database.spelling(table), columns)
        try:
            Run(profile, request, database, report).index(corpus, progress)
        except LakegateError as error:
            report.fail(str(error))
        report.warnings += _warnings(profile, database) + database.finish(profile.indexes)
        for table, rows in database.table_counts().items():
            counts = report.table(table)
            counts.rows_total = rows
            counts.rows_read = counts.rows_written + counts.rows_rejected + counts.rows_duplicate
        heading = {"profile": profile.name, "profile_sha256": profile.code.sha256}
        write_manifest(database, manifest, heading, list(profile.sources))
    return report


def _corpus(profile: Profile, request: IndexRequest, manifest: Path, report: IndexReport) -> dict[str, list[str]]:
    root = request.data_root
    if not root.is_dir():
        raise UsageError(f"--data-root {root} is not a folder. Check the path.")
    if unknown := [name for name in request.sources if name not in profile.sources]:
        raise UsageError(f"--source {unknown[0]}: the profile's sources are {', '.join(profile.sources)}.")
    own = {os.path.relpath(path, root) for path in (manifest, request.database)}
    corpus = {}
    for source in (s for s in profile.sources.values() if not request.sources or s.id in request.sources):
        corpus[source.id] = [file for file in files_of(source, root, request.year) if file not in own]
        report.sources[source.id] = SourceCounts(source.id, len(corpus[source.id]))
        if not corpus[source.id]:
            wanted = "no folder with .xml files" if source.format == "xml_dir" else "no file"
            year = "" if request.year is None else f" for {request.year}"
            report.warnings.append(f"{source.id}: {source.glob} matches {wanted}{year} in {root}.")
    if not any(corpus.values()):
        raise LakegateError("\n".join([*report.warnings, "Nothing was indexed. Check --data-root and the globs."]))
    return corpus


def _warnings(profile: Profile, database: Database) -> list[str]:
    warnings = []
    for table, declared in profile.tables.items():
        known = {name.lower() for name in declared}
        if others := [name for name in database.columns(table) if name not in known and name not in LINEAGE]:
            warnings.append(
                f"{table} has keys that TABLES does not declare, kept as text: {', '.join(listed(others))}."
            )
    for count, file, line, reason in database.rows(
        "SELECT count(*) OVER (), file_path, line, reason FROM _ingest_rejects ORDER BY ALL LIMIT 1"
    ):
        warnings.append(
            f"The table _ingest_rejects has {counted(count, 'rejected row')} (first: {file}, line {line}: {reason})."
        )
    if partial := database.count(
        "SELECT count(*) FROM _ingest._files ANTI JOIN _ingest_checkpoints USING (source_id, file_path)"
    ):
        warnings.append(f"{counted(partial, 'file')} indexed in part. A run without --limit completes the index.")
    if stale := database.count("SELECT count(*) FROM _ingest._files WHERE profile_sha256 != ?", profile.code.sha256):
        warnings.append(
            f"{counted(stale, 'file')} went through an earlier version of the profile. --force maps them again."
        )
    return warnings
