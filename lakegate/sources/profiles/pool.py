"""Shares the mapping of a corpus among processes, since mappers are Python and hold the interpreter's lock."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path

from lakegate.cores import core_count, run_ahead
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.processes import worker_processes
from lakegate.sources.archives import is_zip
from lakegate.sources.profiles.mapping import CorpusFile, MapJob, Mapped, map_files
from lakegate.sources.profiles.profile import load_profile
from lakegate.sources.receiving import copy_hashing

TASK_BYTES = 8 * 2**20
_TASK_FILES = 1_000
_AHEAD_A_WORKER = 16
_SPLIT = ".split"
# An XML tree is thousands of small allocations. Keeping a whole tree's worth at hand takes a quarter off parsing.
_WORKER_VARIABLES = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=8192"}


def map_corpus(job: MapJob, files: Iterable[CorpusFile], workers: int | None = None) -> Generator[Mapped, None, None]:
    """Maps files for a load or an index. Whole files come back in their order, up to a mapper's first fault."""
    with closing(_run_in_order(job, _tasks(job, files), workers)) as results:
        # The tasks for the spans of one file all begin with that file.
        for _, group in groupby(results, lambda done: done[0][0].number):
            mapped, *spans = (result for _, result in group)
            if fault := next((span.fault for span in spans if span.fault), ""):
                mapped = Mapped(fault=mapped.fault or fault)
            for span in () if mapped.fault else spans:
                mapped = Mapped([mapped.files[0].joined(span.files[0])], mapped.pieces + span.pieces)
            for copy in (Path(file.path) for file in mapped.files if file.span and file.path.endswith(_SPLIT)):
                copy.unlink()
            yield mapped
            if mapped.fault:
                return


def _tasks(job: MapJob, files: Iterable[CorpusFile]) -> Iterator[list[CorpusFile]]:
    """Groups files by their sizes, and never by the number of workers, which must not show in a result."""
    if job.limit:  # one worker counts all the records of a source
        yield from (list(group) for _, group in groupby(files, lambda file: file.source))
        return
    task, size, sources = list[CorpusFile](), 0, load_profile(job.code).sources
    for file in files:
        large = file.size > 2 * TASK_BYTES and sources[file.source].file_format.line_based and not is_zip(file.location)
        if task and (large or size >= TASK_BYTES or len(task) >= _TASK_FILES):
            yield task
            task, size = [], 0
        if large:
            yield from ([span] for span in _spans(job, file))
        else:
            task.append(file)
            size += file.size
    if task:
        yield task


def _spans(job: MapJob, file: CorpusFile) -> list[CorpusFile]:
    """Splits a large file of lines, so that all cores share it."""
    copy = job.folder / f"{file.number}{_SPLIT}"
    with suppress(OSError, UnreadableFile):  # the worker meets the same error, and reports it
        if not file.sha256:
            file = replace(file, sha256=copy_hashing(Path(file.path), copy), path=str(copy))
        if not file.unchanged:
            source = load_profile(job.code).sources[file.source]
            opener, unit = job.opening(source, file)
            spans = source.file_format.split(opener.input(unit, Path(file.path)), TASK_BYTES)
            return [replace(file, span=span) for span in spans]
        copy.unlink()
    return [file]


def _run_in_order(
    job: MapJob, tasks: Iterator[list[CorpusFile]], workers: int | None
) -> Generator[tuple[list[CorpusFile], Mapped], None, None]:
    """Each task with its result. The workers run ahead while the caller deals with one; closing this ends them."""
    first = list(islice(tasks, 2))
    tasks, workers = chain(first, tasks), workers or core_count()
    if workers == 1 or len(first) < 2 or job.limit:
        yield from ((task, map_files(job, task)) for task in tasks)
        return
    waited_for = first[0]
    try:
        with worker_processes(workers, _WORKER_VARIABLES) as pool:
            for waited_for, mapped in run_ahead(pool, partial(map_files, job), tasks, workers * _AHEAD_A_WORKER):
                yield waited_for, mapped.result()
    except BrokenExecutor:
        raise LakegateError(
            f"A mapper's process died at or after {waited_for[0].location}: it ran out of memory or was ended. "
            "Run this again with fewer workers."
        ) from None
