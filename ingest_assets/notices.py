"""Failed runs that only give a reason. Dagster shows an asset as red only for a run that has failed."""

from typing import Any

import dagster as dg

from ingest_assets.names import digest
from ingest_assets.runs import plain_failure

_TAG = "lakegate/notice"


def notice_given(instance: dg.DagsterInstance, reason: str) -> str | None:
    """The id of the run that gave this reason."""
    given = dg.RunsFilter(tags={_TAG: digest(reason)}, statuses=[dg.DagsterRunStatus.FAILURE])
    return next((record.dagster_run.run_id for record in instance.get_run_records(given, limit=1)), None)


def give_notice(instance: dg.DagsterInstance, reason: str) -> str:
    """The same, after making that run if there is none. It takes no time, so it runs here and not in the queue."""

    @dg.op
    def notice() -> Any:
        raise plain_failure(reason)

    @dg.job(description="Says why an asset is red, where no load has failed.")
    def lakegate_notice() -> None:
        notice()

    if run_id := notice_given(instance, reason):
        return run_id
    tags = {_TAG: digest(reason), "dagster/max_retries": "0"}
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    return lakegate_notice.execute_in_process(quiet, instance, raise_on_error=False, tags=tags).run_id


def withdrawal(identifier: str, why: str) -> str:
    return f"{identifier} no longer holds these rows. {why}"
