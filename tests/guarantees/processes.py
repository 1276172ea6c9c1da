"""Loads in processes of their own, to be killed, raced or starved. They are forked from one that has the imports."""

import multiprocessing
import os
import resource
import signal
from contextlib import contextmanager

from lakegate.lake.catalog import Catalog
from lakegate.lake.workspace import Workspace
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.run import run_load
from lakegate.upkeep.rollback import rollback

PATIENCE = 300
FORKS = multiprocessing.get_context("forkserver")
# A module that is not installed is passed over; pyarrow imports pandas wherever it finds it.
_LIBRARIES = ["pytest", "duckdb", "pandas", "s3fs", "pyarrow.acero", "pyiceberg.catalog.sql", "pyiceberg.io.pyarrow"]
FORKS.set_forkserver_preload([*_LIBRARIES, "lakegate.readers.delimited.reader", __name__])


class At(Observer):
    """Does something the first time that the load enters a stage."""

    def __init__(self, stage, table, action):
        self.point, self.action = (stage, table), action

    def stage(self, stage, table=None):
        if (stage, table) == self.point:
            self.point = None
            self.action()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def load(folder, source, observer=None, **options):
    return run_load(Workspace.open(folder), LoadRequest.of(source=source, dataset="shop", **options), observer)


def load_within(file_bytes, *arguments, **options):
    """No file can grow past the limit, as on a full disk."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    return load(*arguments, **options)


def roll_back_until(folder, committed):
    """Dies just before the catalog's step, or just after it."""
    commit = Catalog.commit
    Catalog.commit = lambda *arguments: (committed and commit(*arguments), die())
    rollback(Workspace.open(folder), "shop")


class Child:
    def __init__(self, function, *arguments, **options):
        self._answers, theirs = FORKS.Pipe(duplex=False)
        self.process = FORKS.Process(target=_answer, args=(theirs, function, arguments, options))
        self.process.start()
        theirs.close()

    def result(self):
        """What the function returned, or None if the process was killed."""
        assert self._answers.poll(PATIENCE)
        try:
            answer = self._answers.recv()
        except (EOFError, OSError):
            answer = None
        self.process.join(PATIENCE)
        assert self.process.exitcode in (0, -signal.SIGKILL)
        return answer


def _answer(pipe, function, arguments, options):
    pipe.send(function(*arguments, **options))


@contextmanager
def child(function, *arguments, **options):
    started = Child(function, *arguments, **options)
    try:
        yield started
    finally:
        started.process.kill()


def outcome(function, *arguments, **options):
    with child(function, *arguments, **options) as started:
        return started.result()
