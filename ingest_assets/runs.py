"""Tells live runs from those whose process was killed, which Dagster's default launcher cannot."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import dagster as dg

_HEARTBEAT_TAG = ".lakegate/alive_at"  # the dot hides it in the UI
_BEAT_SECONDS = 5
SILENT_SECONDS = 45
STARTING_SECONDS = 120
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


@contextmanager
def heartbeat(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    stopped = threading.Event()

    def beat() -> None:
        while not stopped.wait(_BEAT_SECONDS):
            with suppress(Exception):  # a busy database costs one beat
                instance.add_run_tags(run_id, {_HEARTBEAT_TAG: str(int(time.time()))})

    instance.add_run_tags(run_id, {_HEARTBEAT_TAG: str(int(time.time()))})
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def unfinished_runs(
    instance: dg.DagsterInstance, tags: Mapping[str, str] | None = None, run_id: str | None = None
) -> list[dg.RunRecord]:
    wanted = dg.RunsFilter([run_id] if run_id else None, tags=dict(tags or {}), statuses=_UNFINISHED)
    return list(instance.get_run_records(wanted))


def is_alive(record: dg.RunRecord) -> bool:
    run = record.dagster_run
    patience = SILENT_SECONDS if _HEARTBEAT_TAG in run.tags else STARTING_SECONDS
    return run.status == dg.DagsterRunStatus.QUEUED or time.time() - record.update_timestamp.timestamp() < patience
