"""Shares the mapping of a corpus among processes, since mappers are Python and hold the interpreter's lock."""

import gc
import os
import signal
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path

from lakegate.cores import core_count, run_ahead
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.sources.archives import is_zip
from lakegate.sources.profiles.mapping import CorpusFile, MapJob, Mapped, map_files
from lakegate.sources.profiles.profile import load_profile
from lakegate.sources.receiving import copy_hashing

TASK_BYTES = 8 * 2**20
_TASK_FILES = 1_000
_AHEAD_A_WORKER = 16
_SPLIT = ".split"
_WORKER_VARIABLES = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1"),
    # An XML tree is thousands of small allocations. Keeping a whole tree's worth at hand takes a quarter off parsing.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=8192",
}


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
    import loky

    variables = {name: value for name, value in _WORKER_VARIABLES.items() if name not in os.environ}
    pool = loky.ProcessPoolExecutor(workers, initializer=_begin_worker, initargs=(os.getpid(),), env=variables)
    waited_for: list[CorpusFile] | None = first[0]
    try:
        for waited_for, mapped in run_ahead(pool, partial(map_files, job), tasks, workers * _AHEAD_A_WORKER):
            yield waited_for, mapped.result()
        waited_for = None
    except BrokenExecutor:
        where = f" at or after {waited_for[0].location}" if waited_for else ""
        raise LakegateError(
            f"A mapper's process died{where}: it ran out of memory or was ended. Run this again with fewer workers."
        ) from None
    finally:
        pool.shutdown(kill_workers=waited_for is not None)


def _begin_worker(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.freeze()
    gc.set_threshold(100_000)  # rows are kept, not garbage; the default would scan them again and again
