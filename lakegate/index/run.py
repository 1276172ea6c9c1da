"""Sends a corpus through the workers, judges each file that comes back, and writes them in rounds."""

import os
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lakegate.contracts.gate_specs import RejectedRows
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.gates.results import counted
from lakegate.index.database import Database
from lakegate.index.merging import write_round
from lakegate.index.report import IndexReport
from lakegate.index.rounds import ArrivedFile, Round
from lakegate.index.task import Rejected, TypedResult, map_and_type
from lakegate.readers.json import lines as json_lines
from lakegate.sources.bronze import copy_hashing
from lakegate.sources.profiles.mapping import Item, MapTask, input_for
from lakegate.sources.profiles.pool import TASK_BYTES, batched, run_in_order
from lakegate.sources.profiles.profile import Profile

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


class Run:
    def __init__(self, profile: Profile, request: IndexRequest, database: Database, report: IndexReport) -> None:
        self._profile, self._request, self._database, self._report = profile, request, database, report
        self._task = MapTask(profile.code, profile.declared(), request.data_root.absolute(), database.folder)
        known = database.rows("""
            SELECT source_id, file_path, number, coalesce(done.file_sha256, '')
            FROM _ingest._files LEFT JOIN _ingest_checkpoints done USING (source_id, file_path)
        """)
        self._known = {(source, path): (number, sha256) for source, path, number, sha256 in known}
        self._next_number = max((number for number, _ in self._known.values()), default=-1) + 1
        self._round = Round()
        self._gate = RejectedRows(check="rejected_rows")

    def index(self, corpus: dict[str, list[str]], progress: Progress) -> None:
        total, done = sum(map(len, corpus.values())), 0
        with closing(self._results(corpus)) as results:
            for task, result in results:
                # A large file's stretches are written together or not at all.
                full = self._round.rows >= ROUND_ROWS or len(self._round.files) >= _ROUND_FILES
                if full and not task.items[0].continues:
                    self._write()
                if fault := self._take(task, result):
                    self._write()
                    raise LakegateError(f"{fault} The files before it are indexed.")
                done += sum(not item.continues for item in task.items)
                progress(done, total)
        self._write()

    def _results(self, corpus: dict[str, list[str]]) -> Generator[tuple[MapTask, TypedResult], None, None]:
        if self._request.limit is None:
            tasks = (task for source, files in corpus.items() for task in self._tasks(source, files))
            yield from run_in_order(map_and_type, tasks, self._request.workers)
            return
        for source, files in corpus.items():
            allowance = self._request.limit
            for task in self._tasks(source, files):
                result = map_and_type(replace(task, limit=allowance))
                yield task, result
                if not (allowance := allowance - sum(file.records for file in result.files)):
                    break

    def _tasks(self, source: str, files: list[str]) -> Iterator[MapTask]:
        items = (sized for file in files for sized in self._items(source, file))
        return (replace(self._task, items=batch) for batch in batched(items))

    def _items(self, source: str, location: str) -> Iterator[tuple[Item, int]]:
        item = Item(source, location, "" if self._request.force else self._known.get((source, location), (0, ""))[1])
        size = 0
        with suppress(OSError, UnreadableFile):  # the worker meets it too, and reports it
            size = os.stat(f"{self._task.root}/{location}").st_size  # noqa: PTH116
            if size > 2 * TASK_BYTES and self._profile.sources[source].format == "jsonl" and not self._request.limit:
                yield from ((stretch, TASK_BYTES) for stretch in self._stretches(item))
                return
        yield item, size

    def _stretches(self, item: Item) -> list[Item]:
        """Of a large JSON Lines file, so that all cores share it."""
        copy = self._task.folder / uuid.uuid4().hex
        item = item._replace(copy=str(copy), sha256=copy_hashing(self._task.root / item.location, copy))
        if item.sha256 == item.known:
            copy.unlink()
            return [item]
        opened = input_for(self._profile.sources[item.source], item.location, copy, item.sha256, self._task.folder)
        return [item._replace(span=span) for span in json_lines.split(opened, TASK_BYTES)]

    def _take(self, task: MapTask, result: TypedResult) -> str:
        """Adds a task's files to the round, as far as a mapper's fault, which it returns."""
        files, places = self._round.files, np.full(len(task.items), -1)
        self._round.pieces += [(table, path, places) for table, path in result.pieces]
        for place, (item, mapped) in enumerate(zip(task.items, result.files, strict=False)):
            if mapped.fault:
                if item.continues:  # a piece's place past the last file stands for none
                    files.pop()
                return mapped.fault
            if mapped.unchanged:
                self._report.sources[item.source].files_unchanged += 1
                continue
            if not item.continues:
                files.append(ArrivedFile(item.source, item.location, mapped.sha256, copy=item.copy))
            file, places[place] = files[-1], len(files) - 1
            file.row_count += mapped.rows
            file.records_read += mapped.records
            file.records_skipped += mapped.skipped
            file.complete, file.unreadable = mapped.complete, file.unreadable or mapped.unreadable
            if mapped.rejects or place in result.rejected:
                file.rejected += [Rejected(row.line, None, row.reason, row.raw) for row in mapped.rejects]
                file.rejected += result.rejected.get(place, ())
            self._round.rows += mapped.rows
        return ""

    def _write(self) -> None:
        round_, self._round = self._round, Round()
        accepted = [file for file in round_.files if self._accepts(file)]
        self._database.with_room(lambda: write_round(self._database, round_, self._profile.code.sha256, self._report))
        for file in accepted:
            counts = self._report.sources[file.source_id]
            counts.files_ingested += 1
            counts.files_replaced += file.replaces
            counts.records_read += file.records_read
            counts.records_skipped += file.records_skipped
            counts.rows_emitted += file.row_count
            for row in file.rejected:
                if row.table:
                    self._report.table(self._database.spelling(row.table)).rows_rejected += 1
                else:
                    counts.records_rejected += 1
        for path in [path for _, path, _ in round_.pieces] + [Path(file.copy) for file in round_.files if file.copy]:
            path.unlink()

    def _accepts(self, file: ArrivedFile) -> bool:
        problem = file.unreadable
        if file.rejected and not problem:
            read, first = file.row_count + sum(not row.table for row in file.rejected), file.rejected[0]
            if self._gate.exceeded(len(file.rejected), read + file.records_skipped):
                problem = (
                    f"{file.file_path}: {len(file.rejected):,} of {counted(read, 'row')} are rejected (line or record "
                    f"{first.line}: {first.reason}), so it is not indexed. Mend the file, the mapper or the type."
                )
        if problem:
            self._report.sources[file.source_id].files_failed += 1
            self._report.fail(problem)
            return False
        file.replaces = (file.source_id, file.file_path) in self._known
        file.number = self._known[file.source_id, file.file_path][0] if file.replaces else self._next_number
        self._next_number += not file.replaces
        return True
