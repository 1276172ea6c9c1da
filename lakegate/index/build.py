"""One run of a profile over its corpus into an index: list, map, judge each file, and write in rounds."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from lakegate.contracts.gate_specs import RejectedRows
from lakegate.errors import LakegateError, UsageError
from lakegate.gates.results import counted, listed
from lakegate.index.database import LINEAGE, HeldFiles, IndexDatabase, open_database
from lakegate.index.manifest import CorpusDrift, describe, manifest_path, seen_from, write_manifest
from lakegate.index.merging import write_round
from lakegate.index.report import IndexReport, SourceCounts, TableCounts
from lakegate.index.rows import index_rows
from lakegate.sources.archives import unpacking
from lakegate.sources.profiles.mapping import CorpusFile, MapJob, Mapped
from lakegate.sources.profiles.pool import map_corpus
from lakegate.sources.profiles.profile import MappingProfile, ProfileCode, claim, list_corpus, load_profile
from lakegate.sources.profiles.rows import PART

ROUND_ROWS = 250_000
_ROUND_FILES = 25_000
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class IndexRequest:
    profile: Path
    data_root: Path
    database: Path
    manifest: Path | None = None
    sources: tuple[str, ...] = ()
    year: int | None = None
    limit: int | None = None
    force: bool = False
    workers: int | None = None
    prune: bool = False


def build_index(request: IndexRequest, progress: Progress = lambda done, total: None) -> IndexReport:
    profile = load_profile(ProfileCode.read(request.profile))
    report = IndexReport(str(request.database), str(manifest_path(request.database, request.manifest)))
    corpus = _corpus(profile, request, report)
    with open_database(request.database) as database, unpacking(database.folder):
        root = request.data_root.absolute()
        drift = CorpusDrift(database, report, (file[:2] for file in corpus), root)
        database.forget_dropped_tables()
        for table, columns in profile.tables.items():
            database.declare(database.spelling(table), columns)
        files = _numbered(corpus, database.held_files(), request.force)
        job = MapJob(profile.code, profile.declared, root, database.folder, request.limit, index_rows)
        try:
            with closing(map_corpus(job, files, request.workers)) as results:
                for round_ in _rounds(results, lambda done: progress(done, len(corpus))):
                    _write(database, round_, profile, report)
            gone = drift.removals(database, (request.sources or profile.sources) if request.prune else ())
            # A file is removed by writing a new version of it that has no rows and no hash.
            if empty := [CorpusFile(n, *file, "", 0, known_sha256=sha256) for file, (n, sha256) in gone.items()]:
                report.add(database.with_room(write_round, database, empty, (), profile.code.sha256))
            if request.force and report.success and not (request.sources or request.year or request.limit):
                drift.edited.clear()
        except LakegateError as error:
            report.fail(str(error))
        report.warnings += _warnings(profile, database) + database.finish(profile.indexes)
        sources = {source.id: source.model_dump(include={"format", "glob"}) for source in profile.sources.values()}
        contents = describe(database, sources, drift.gone)
        heading = {
            "profile": profile.name,
            "profile_sha256": profile.code.sha256,
            "data_root": seen_from(report.manifest, root),
        }
        write_manifest(report, heading, contents, keep_earlier=drift.compare(contents))
    return report


def _corpus(profile: MappingProfile, request: IndexRequest, report: IndexReport) -> list[tuple[str, str, str, int]]:
    """The source, location, path and size of each file to map."""
    root = request.data_root.absolute()
    if not root.is_dir():
        raise UsageError(f"--data-root {request.data_root} is not a folder. Check the path.")
    if unknown := [name for name in request.sources if name not in profile.sources]:
        raise UsageError(f"--source {unknown[0]}: the profile's sources are {', '.join(profile.sources)}.")
    sources = [source for source in profile.sources.values() if source.id in (request.sources or profile.sources)]
    files, passed_over = list_corpus(sources, root, request.year)
    own = {os.path.relpath(path, root) for path in (report.manifest, report.database)}
    claimed = claim(sources, (location for location in files if location not in own), request.year)
    matched = Counter(source for source, _ in claimed)
    for source in sources:
        report.sources[source.id] = SourceCounts(source.id, matched[source.id])
        if not matched[source.id]:
            wanted = "no folder with .xml files" if source.record_per_file else "no file"
            year = "" if request.year is None else f" for {request.year}"
            report.warnings.append(f"{source.id}: {source.glob} matches {wanted}{year} in {request.data_root}.")
    left = [path for _, path in claim(sources, passed_over, request.year) if passed_over[path] != "hidden"]
    report.warnings += listed([f"{path} is not indexed: its name says it is {passed_over[path]}." for path in left])
    if not claimed:
        raise LakegateError("\n".join([*report.warnings, "Nothing was indexed. Check --data-root and the globs."]))
    return [(source, location, files[location].url, files[location].size) for source, location in claimed]


def _numbered(corpus: Iterable[tuple[str, str, str, int]], held: HeldFiles, force: bool) -> Iterator[CorpusFile]:
    """A file keeps its number when it changes, since the lowest number wins a key."""
    numbers = count(max((number for number, _ in held.values()), default=-1) + 1)
    for source, location, path, size in corpus:
        number, sha256 = held.get((source, location)) or (next(numbers), None)
        yield CorpusFile(number, source, location, path, size, known_sha256="" if force and sha256 else sha256)


def _rounds(results: Iterable[Mapped], progress: Callable[[int], None]) -> Iterator[Mapped]:
    """Gathers the workers' results into rounds, each of which is worth a transaction."""
    round_, rows, done = Mapped(), 0, 0
    for mapped in results:
        round_ = Mapped(round_.files + mapped.files, round_.pieces + mapped.pieces, mapped.fault)
        rows += sum(file.rows for file in mapped.files)
        progress(done := done + len(mapped.files))
        if rows >= ROUND_ROWS or len(round_.files) >= _ROUND_FILES:
            yield round_
            round_, rows = Mapped(), 0
    yield round_


def _write(database: IndexDatabase, round_: Mapped, profile: MappingProfile, report: IndexReport) -> None:
    accepted = []
    for file in round_.files:
        if file.unchanged:
            report.sources[file.source].files_unchanged += 1
        elif problem := file.unreadable or _too_many_rejects(file):
            report.sources[file.source].files_failed += 1
            report.fail(problem)
        else:
            accepted.append(file)
    if accepted:
        report.add(database.with_room(write_round, database, accepted, round_.pieces, profile.code.sha256))
    for file in accepted:
        counts = report.sources[file.source]
        counts.files_ingested += 1
        counts.files_replaced += file.known_sha256 is not None
        counts.records_read += file.records
        counts.records_skipped += file.skipped
        counts.records_rejected += sum(table is None for table, _ in file.rejects)
        counts.lines_skipped += len(file.skipped_lines)
        counts.rows_emitted += file.rows
        report.add(TableCounts(database.spelling(table), rows_rejected=1) for table, _ in file.rejects if table)
    report.warnings += listed(list(dict.fromkeys(warning for file in accepted for warning in file.warnings)))
    for _, path in round_.pieces:
        path.unlink()
    if round_.fault:
        raise LakegateError(f"{round_.fault} The files before it are indexed.")


def _too_many_rejects(file: CorpusFile) -> str | None:
    read = file.rows + sum(table is None for table, _ in file.rejects)
    if not file.rejects or not RejectedRows(check="rejected_rows").exceeded(len(file.rejects), read + file.skipped):
        return None
    first = file.rejects[0][1]
    return (
        f"{file.location}: {len(file.rejects):,} of {counted(read, 'row')} are rejected (line or record "
        f"{first.line}: {first.reason}), so it is not indexed. Mend the file, the mapper or the type."
    )


def _warnings(profile: MappingProfile, database: IndexDatabase) -> list[str]:
    warnings = []
    for table, declared in profile.tables.items():
        known = {name.lower() for name in declared}
        if others := [name for name in database.columns(table) if name not in (*known, *LINEAGE, PART)]:
            warnings.append(
                f"{table} has keys that TABLES does not declare, kept as text: {', '.join(listed(others))}."
            )
    for rejected, file, line, reason in database.rows(
        "SELECT count(*) OVER (), file_path, line, reason FROM _ingest_rejects ORDER BY ALL LIMIT 1"
    ):
        warnings.append(
            f"The table _ingest_rejects has {counted(rejected, 'rejected row')} (first: {file}, line {line}: {reason})."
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
