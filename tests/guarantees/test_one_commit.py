"""A load of twenty tables is killed again and again. LAKEGATE_TEST_TABLE_KILLS sets how often, on each catalog."""

import gc
import os
import random
import signal
from contextlib import nullcontext
from itertools import count

import pytest
from sqlalchemy import Engine, event

from lakegate.commit.live import LiveFiles
from lakegate.lake.store import Store
from lakegate.lake.workspace import Workspace
from lakegate.load.request import LoadRequest
from lakegate.load.run import run_load
from tests.guarantees.processes import FORKS, At, die, outcome
from tests.servers import new_database

TABLES = [f"t_{letter}" for letter in "abcdefghijklmnopqrst"]
COMMIT_STEP = 2 * len(TABLES)
"""Before it come a metadata file and a row of the catalog for each table, and after it the load's records."""
pytestmark = [pytest.mark.disk_only, pytest.mark.slow]


def rows(catalog):
    return {LiveFiles(catalog.table(f"raw.shop.{name}")).rows for name in TABLES}


def die_at(step):
    steps, write = count(), Store.write

    def take_step(*_):
        if next(steps) == step:
            die()

    Store.write = lambda *arguments: (take_step(), write(*arguments))
    event.listen(Engine, "after_execute", lambda _, query, *__: getattr(query, "is_dml", False) and take_step())
    event.listen(Engine, "commit", take_step)


def load_with_kills(folder, source, steps, pipe):
    """Stages once, and forks at the commit for each kill, until one of the forks has committed before it died."""
    workspace = Workspace.open(folder)

    def fork_victims():
        before = rows(workspace.catalog)
        gc.freeze()
        for step in steps:
            workspace.catalog.iceberg.engine.dispose()  # two processes must not share a connection
            if not (victim := os.fork()):
                return die_at(step)
            status, now = os.waitpid(victim, 0)[1], rows(workspace.catalog)
            pipe.send((os.waitstatus_to_exitcode(status), now))
            if now != before:
                break
        return die()

    run_load(workspace, LoadRequest.of(source=source, dataset="shop"), At("commit", TABLES[0], fork_victims))


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
def test_no_kill_shows_a_reader_some_tables_loaded_and_others_not(site, kind):
    kills, chance, loads = int(os.environ.get("LAKEGATE_TEST_TABLE_KILLS", 200)), random.Random(1), 0
    steps = [
        COMMIT_STEP - 1,
        COMMIT_STEP,
        COMMIT_STEP + 1,
        *(chance.randrange(COMMIT_STEP + 3) for _ in range(kills - 3)),
    ]
    ours, theirs = FORKS.Pipe()
    with new_database() if kind == "postgres" else nullcontext() as uri:
        site.configure(catalog={"uri": uri})
        while steps:
            for name in TABLES:
                site.deliver(f"{name}/{loads}.csv", f"id\n{loads}\n")
            outcome(load_with_kills, site.folder, site.source, steps, theirs)
            assert ours.poll()
            while ours.poll():
                loads += steps.pop(0) > COMMIT_STEP
                assert ours.recv() == (-signal.SIGKILL, {loads})
        site.load()
        assert rows(site.project.workspace.catalog) == {len(list(site.source.glob("t_a/*")))}
        assert site.project.verify().success
