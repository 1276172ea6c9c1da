"""A load as its stages. Each takes the frozen result of the one before it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from lakegate.commit.rivals import require_current
from lakegate.errors import LakegateError
from lakegate.interpreter import importing
from lakegate.load.ending import with_waiting
from lakegate.load.holding_back import HoldingBack, TryAgain
from lakegate.load.judged import JudgedLoad
from lakegate.load.judging import judge
from lakegate.load.planning import PlannedCommit, plan_load
from lakegate.load.publishing import publish
from lakegate.load.recording import Recorder
from lakegate.load.report import CANCELLED, LoadReport
from lakegate.load.staging import stage
from lakegate.load.supply import Supply
from lakegate.load.workers import open_stager


def run_stages(supply: Supply, recorder: Recorder) -> LoadReport:
    """Raises StaleCommit if a rival commits first; the stages can then be run again."""
    holding = HoldingBack(supply)
    while not (report := _try_once(holding, recorder)):  # once more whenever files are found that must wait
        recorder.start_again()
    if not supply.request.dry_run and (report.success or recorder.loaded):
        supply.save_fingerprints(has_committed=bool(recorder.loaded))
    return with_waiting(holding, report)


def _try_once(holding: HoldingBack, recorder: Recorder) -> LoadReport | None:
    try:
        planned = plan_load(holding.rest(), recorder.load_id, committed=recorder.loaded)
        holding.review_plan(planned)
        if not recorder.begin(planned):
            return recorder.report([CANCELLED])
        if planned.plan.has_work and not recorder.dry_run:
            planned.supply.bronze.flush_copies()
        return carry_out(planned, recorder, holding.reviewed)
    except TryAgain:
        return None
    except LakegateError as error:
        return None if holding.goes_on_after(error) else recorder.failure(error)


def carry_out(
    planned: PlannedCommit, recorder: Recorder, reviewed: Callable[[JudgedLoad], JudgedLoad] = lambda judged: judged
) -> LoadReport:
    """Stages, judges and publishes."""
    staging = open_stager(planned.opened.bronze, planned.observer, not recorder.dry_run, planned.staged_once)
    with _blaming_rivals(planned, recorder), staging as stager:
        commits = stager.commits and any(load.reads for load in planned.tables)
        with importing([planned.opened.workspace.catalog.module] if commits else []):  # the workers go on meanwhile
            staged = stage(planned, stager)
        recorder.note(judged := reviewed(judge(planned, staged)))
        held_back = replace(judged, tables=[table for table in judged.tables if table.held_back])
        if held_back.tables:  # the other tables' gates must see those as they stay
            judged = reviewed(judge(planned, [table.staged for table in judged.tables if not table.held_back]))
            recorder.note(judged)
        if refusals := [*held_back.refusals, *judged.refusals]:
            _require_current(planned)  # what a rival did meanwhile may be the cause, or the cure
        if not (judged.refusals or planned.observer.approve(judged)):
            return recorder.report([CANCELLED])
        if not (judged.refusals or recorder.dry_run):
            publish(judged, recorder)
    return recorder.refusal(refusals) if refusals else recorder.report()


@contextmanager
def _blaming_rivals(planned: PlannedCommit, recorder: Recorder) -> Iterator[None]:
    """Upkeep can remove a data file that the plan counted on, once a rival's commit has replaced it."""
    try:
        yield
    except Exception as error:
        is_missing = isinstance(error, FileNotFoundError) or "duckdb" in type(error).__module__
        if is_missing and not recorder.loaded:
            _require_current(planned)
        raise


def _require_current(planned: PlannedCommit) -> None:
    require_current(planned.opened.workspace.catalog, planned.dataset, planned.seen)
