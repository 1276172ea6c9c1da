"""Tells the project's webhook of a failed load or of doubtful data."""

from collections.abc import Sequence
from typing import Any

from lakegate.errors import LakegateError
from lakegate.gates.results import counted
from lakegate.lake.secrets import redact, remember
from lakegate.lake.settings import expand
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport

_TIMEOUT_SECONDS = 10


def alert_for(dataset: str, report: LoadReport) -> dict[str, Any] | None:
    if report.dry_run:
        return None
    if not report.success:
        return failure_alert(dataset, report.errors)
    doubts = [f"{t.identifier}: {counted(t.rows_rejected, 'row')} rejected." for t in report.tables if t.rows_rejected]
    doubts += [gate.summary for table in report.tables for gate in table.gates if not gate.passed]
    if not doubts:
        return None
    alert = _alert("data_quality_alert", dataset, f"{dataset} was loaded, with a data quality alert.", doubts)
    return alert | {"rows_rejected": sum(table.rows_rejected for table in report.tables)}


def failure_alert(dataset: str, errors: Sequence[str]) -> dict[str, Any]:
    return _alert("load_failed", dataset, f"The load of {dataset} failed.", errors)


def _alert(event: str, dataset: str, headline: str, details: Sequence[str]) -> dict[str, Any]:
    details = list(map(redact, details))
    # Chat services show `text`, and take angle brackets in it for mentions and links.
    text = "\n".join([headline, *details]).replace("<", "&lt;")
    return {"event": event, "dataset": dataset, "text": text, "details": details}


def send_alert(workspace: Workspace, alert: dict[str, Any]) -> None:
    """Does nothing where the project has no webhook."""
    if not workspace.settings.webhook:
        return
    import httpx
    import stamina

    url = expand(workspace.settings.webhook, workspace.environment)
    remember(url)  # the path of a webhook is its password
    try:
        for attempt in stamina.retry_context(on=httpx.HTTPError, attempts=3):
            with attempt:
                if not (answer := httpx.post(url, json=alert, timeout=_TIMEOUT_SECONDS)).is_success:
                    raise httpx.HTTPError(f"HTTP {answer.status_code}")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = redact(str(error)) or type(error).__name__
        raise LakegateError(f"The webhook was not told ({cause}). Check webhook in lakegate.yaml.") from None
