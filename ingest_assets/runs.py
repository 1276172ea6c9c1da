"""Tells live runs from those whose process was killed, which Dagster's default launcher cannot."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from ingest_assets.internals import HIDDEN_TAG_PREFIX, fail_run, tag_run

_HEARTBEAT_TAG = f"{HIDDEN_TAG_PREFIX}lakegate_alive_at"
_BEAT_SECONDS = 5
SILENT_SECONDS = 45
STARTING_SECONDS = 120
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]


@contextmanager
def heartbeat(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    stopped = threading.Event()

    def beat() -> None:
        while not stopped.is_set():
            with suppress(Exception):  # a busy database costs one beat
                tag_run(instance, run_id, {_HEARTBEAT_TAG: str(int(time.time()))})
            stopped.wait(_BEAT_SECONDS)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def is_running(instance: dg.DagsterInstance, tags: dict[str, str]) -> bool:
    return any(map(_is_alive, instance.get_run_records(dg.RunsFilter(tags=tags, statuses=_UNFINISHED))))


def fail_dead_runs(instance: dg.DagsterInstance, tags: dict[str, str]) -> None:
    for record in instance.get_run_records(dg.RunsFilter(tags=tags, statuses=_UNFINISHED)):
        if not _is_alive(record):
            fail_run(instance, record.dagster_run, "Its process has died. The sensor starts the load again.")


def _is_alive(record: dg.RunRecord) -> bool:
    run = record.dagster_run
    patience = SILENT_SECONDS if _HEARTBEAT_TAG in run.tags else STARTING_SECONDS
    return run.status == dg.DagsterRunStatus.QUEUED or time.time() - record.update_timestamp.timestamp() < patience
