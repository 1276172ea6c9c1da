"""Tells live runs from those whose process was killed, which Dagster's default launcher cannot, and ends runs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile

import dagster as dg

from ingest_assets.internals import HIDDEN_TAG_PREFIX, fail_run, tag_run
from lakegate.errors import LakegateError

_HEARTBEAT_TAG = f"{HIDDEN_TAG_PREFIX}lakegate_alive_at"
_TURN_TAG = f"{HIDDEN_TAG_PREFIX}lakegate_asked_at"
_BEAT_SECONDS, _POLL_SECONDS = 5, 0.25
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


def await_turn(instance: dg.DagsterInstance, run_id: str, tags: dict[str, str]) -> bool:
    """Waits for the runs with these tags that asked before this one, on any machine, and says whether any did."""
    tag_run(instance, run_id, {_TURN_TAG: repr(time.time()), **tags})
    while True:
        asked = instance.get_run_records(dg.RunsFilter(tags=tags))
        queue = sorted(asked, key=lambda record: (float(record.dagster_run.tags.get(_TURN_TAG, 0)), record.storage_id))
        ahead = list(takewhile(lambda record: record.dagster_run.run_id != run_id, queue))
        if not any(not record.dagster_run.is_finished and _is_alive(record) for record in ahead):
            return bool(ahead)
        time.sleep(_POLL_SECONDS)


def plain_failure(message: str) -> Exception:
    """The UI shows no stack trace for this error, as long as its cause has none. Nor does Dagster retry the step."""
    failure = dg.Failure(message, allow_retries=False)
    error = dg.DagsterUserCodeExecutionError(  # type: ignore[no-untyped-call]
        message, user_exception=failure, original_exc_info=(dg.Failure, failure, None)
    )
    error.__cause__ = LakegateError("See the message above.")
    return error


def fail_dead_runs(instance: dg.DagsterInstance, tags: dict[str, str]) -> None:
    for record in instance.get_run_records(dg.RunsFilter(tags=tags, statuses=_UNFINISHED)):
        if not _is_alive(record):
            fail_run(instance, record.dagster_run, "Its process has died. Its load can be run again.")


def _is_alive(record: dg.RunRecord) -> bool:
    run = record.dagster_run
    patience = SILENT_SECONDS if _HEARTBEAT_TAG in run.tags else STARTING_SECONDS
    return run.status == dg.DagsterRunStatus.QUEUED or time.time() - record.update_timestamp.timestamp() < patience
