"""One load of one dataset, from request to report."""

import random
import secrets
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from lakegate.errors import LakegateError, StaleCommit, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.load.delivery import open_delivery
from lakegate.load.feed import as_named, find_feed
from lakegate.load.report import LoadReport, Plan
from lakegate.load.request import LoadRequest, Observer

if TYPE_CHECKING:
    from lakegate.load.stages import Load

_ATTEMPTS = 50
_PAUSE_SECONDS = 0.02


def new_load_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"


def requests_for(workspace: Workspace, request: LoadRequest) -> list[LoadRequest]:
    """One request a dataset: every dataset, if the request names neither one nor a source."""
    if request.source is not None or request.dataset is not None:
        return [as_named(workspace, request)]
    if not (names := workspace.datasets.names()):
        raise UsageError(f"{workspace.folder} has no datasets yet. Make one with `lakegate load SOURCE`.")
    return [replace(request, dataset=name) for name in names]


def run_load(workspace: Workspace, request: LoadRequest, observer: Observer | None = None) -> LoadReport:
    """A refusal or failure is in the report; only a fault of lakegate's own is raised."""
    observer, started_at, load = observer or Observer(), datetime.now(UTC), None
    try:
        with explained(), ExitStack() as stack:
            delivery = None
            for attempt in range(_ATTEMPTS):  # once more whenever a rival commits first
                if delivery is None or not delivery.listed_for(find_feed(workspace, request)):
                    stack.close()
                    observer.stage("fingerprint")
                    delivery = stack.enter_context(open_delivery(workspace, request))
                load = load or _load(workspace, request, observer, started_at)
                with suppress(StaleCommit):
                    return load.run(delivery)
                time.sleep(random.uniform(0, _PAUSE_SECONDS * attempt))
        raise LakegateError("Other loads keep changing this dataset first. Run this one again when they are done.")
    except LakegateError as error:
        return (load or _load(workspace, request, observer, started_at)).report([str(error)], error.exit_code)
    except BaseException as error:
        if load:
            load.record_failure(f"Interrupted ({type(error).__name__}).")
        raise


def preview(workspace: Workspace, request: LoadRequest) -> Plan:
    trial = replace(request, dry_run=True)
    while True:
        with suppress(StaleCommit), explained(), open_delivery(workspace, trial) as delivery:
            planned = _load(workspace, trial, Observer(), datetime.now(UTC)).plan(delivery)
            return replace(planned.plan, dry_run=request.dry_run)


def _load(workspace: Workspace, request: LoadRequest, observer: Observer, started_at: datetime) -> "Load":
    from lakegate.load.stages import Load  # not sooner: a first load hashes its files while this is imported

    return Load(workspace, request, observer, new_load_id(), started_at)
