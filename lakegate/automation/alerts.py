"""Tells the project's webhook of a failed load or of doubtful data. A webhook that fails is only logged."""

from collections.abc import Sequence
from logging import Logger
from typing import Any

import httpx
from tenacity import Retrying, stop_after_attempt, wait_exponential

from lakegate.errors import LakegateError
from lakegate.gates.results import counted
from lakegate.lake.secrets import redact, remember
from lakegate.lake.settings import expand
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport

_TIMEOUT_SECONDS = 10


def alert_of_report(workspace: Workspace, dataset: str, report: LoadReport, run_id: str, log: Logger) -> None:
    """For what a load has committed."""
    loaded = [table for table in report.tables if table.status == "loaded"]
    doubts = [f"{t.identifier}: {counted(t.rows_rejected, 'row')} rejected." for t in loaded if t.rows_rejected]
    doubts += [gate.summary for table in loaded for gate in table.gates if not gate.passed]
    if doubts:
        headline = f"{dataset} was loaded, with a data quality alert."
        body = {"event": "data_quality_alert", "dataset": dataset, "run_id": run_id}
        _send(workspace, body | {"rows_rejected": sum(t.rows_rejected for t in loaded)}, headline, doubts, log)


def alert_of_failure(workspace: Workspace, dataset: str, errors: Sequence[str], run_id: str, log: Logger) -> None:
    body = {"event": "load_failed", "dataset": dataset, "run_id": run_id}
    _send(workspace, body, f"The load of {dataset} failed.", errors, log)


def _send(workspace: Workspace, body: dict[str, Any], headline: str, details: Sequence[str], log: Logger) -> None:
    if not workspace.settings.webhook:
        return
    details = list(map(redact, details))
    # Chat services show `text`, and take angle brackets in it for mentions and links.
    body = body | {"text": "\n".join([headline, *details]).replace("<", "&lt;"), "details": details}
    try:
        remember(url := expand(workspace.settings.webhook, workspace.environment))  # a webhook's path is its password
        for attempt in Retrying(stop=stop_after_attempt(3), wait=wait_exponential(0.2), reraise=True):
            with attempt:
                if not (answer := httpx.post(url, json=body, timeout=_TIMEOUT_SECONDS)).is_success:
                    raise httpx.HTTPError(f"HTTP {answer.status_code}")
    except (httpx.HTTPError, httpx.InvalidURL, LakegateError) as error:
        cause = redact(str(error)) or type(error).__name__
        log.warning(f"The webhook was not told ({cause}). Check webhook in lakegate.yaml.")
