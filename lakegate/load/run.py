"""One load of one dataset, from request to report."""

import random
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from lakegate.errors import LakegateError, StaleCommit, UsageError
from lakegate.interpreter import tuned
from lakegate.interrupts import interruptible
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.load.alerts import Webhook, alerting_of_contracts
from lakegate.load.feed import as_named, find_feed
from lakegate.load.recording import Recorder
from lakegate.load.report import LoadReport, Plan
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.supply import Supply, open_supply
from lakegate.sources.bronze import Bronze

if TYPE_CHECKING:
    from lakegate.load.planning import PlannedLoad

_ATTEMPTS = 50
_PAUSE_SECONDS = 0.02


def new_load_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"


def requests_for(workspace: Workspace, request: LoadRequest) -> list[LoadRequest]:
    """One request a dataset: every dataset, if the request names neither one nor a source."""
    if request.source is not None or request.dataset is not None:
        with alerting_of_contracts(workspace):
            return [as_named(workspace, request)]
    if not (names := workspace.datasets.names()):
        raise UsageError(f"{workspace.folder} has no datasets yet. Make one with `lakegate load SOURCE`.")
    return [replace(request, dataset=name) for name in names]


@tuned()
def run_load(
    workspace: Workspace, request: LoadRequest, observer: Observer | None = None, tried: Supply | None = None
) -> LoadReport:
    """A refusal or failure is in the report; only a fault of lakegate's own is raised.

    A dry run can go on from the files that a trial has just `tried`.
    """
    report = _run_load(workspace, request, observer or Observer(), tried)
    if workspace.settings.webhook and not request.caller.run_id:  # a Dagster run tells it once it has ended
        with suppress(LakegateError), explained():
            dataset = find_feed(workspace, request).dataset
            Webhook(workspace, dataset.name).tell_of_load(dataset, report)
    return report


def _run_load(workspace: Workspace, request: LoadRequest, observer: Observer, tried: Supply | None) -> LoadReport:
    recorder = Recorder(new_load_id(), request.dry_run)
    try:
        with interruptible(), explained(), alerting_of_contracts(workspace), ExitStack() as stack:
            workspace = workspace.noting(request.note)
            supply = tried and tried.for_dry_run(workspace, request, observer)
            for attempt in range(_ATTEMPTS):  # once more whenever a rival commits first
                if supply is None:
                    stack.close()
                    supply = stack.enter_context(open_supply(workspace, request, observer))
                from lakegate.load.stages import run_stages  # not sooner: a first load hashes during this import

                with suppress(StaleCommit):
                    return run_stages(supply, recorder)
                time.sleep(random.uniform(0, _PAUSE_SECONDS * attempt))
                supply = supply.renewed()
        raise LakegateError("Other loads keep changing this dataset first. Run this one again when they are done.")
    except LakegateError as error:
        return recorder.failure(error)
    except BaseException as error:
        recorder.fail(f"Interrupted ({type(error).__name__}).")
        raise


@contextmanager
def open_trial(
    workspace: Workspace, request: LoadRequest, observer: Observer | None = None, keeper: type[Bronze] = Bronze
) -> Iterator["PlannedLoad"]:
    """Plans a load that will write nothing to the lake. What is staged for it lasts until the block ends."""
    trial = replace(request, dry_run=True)
    with explained(), open_supply(workspace, trial, observer or Observer(), keeper) as supply:
        from lakegate.conform.staged_once import StagedOnce
        from lakegate.load.planning import plan_load

        yield plan_load(replace(supply, staged_once=StagedOnce()), "trial")


def preview(workspace: Workspace, request: LoadRequest) -> Plan:
    with open_trial(workspace, request) as planned:
        return replace(planned.plan, dry_run=request.dry_run)
