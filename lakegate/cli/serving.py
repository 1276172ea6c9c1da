"""`lakegate dev` and `api`."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from lakegate.cli.terminal import open_workspace, tell
from lakegate.errors import LakegateError, UsageError

if TYPE_CHECKING:
    from lakegate.automation.serving.dagster_process import Reloader


_LOOPBACK = "127.0.0.1"
_POLL_SECONDS = 2
ApiHost = Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs LAKEGATE_API_TOKEN.")]


def dev(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="P", help="Of Dagster's UI.")] = 3000,
    api_port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="P", help="Of the review page and the ingest API.")
    ] = 3001,
    api_host: ApiHost = _LOOPBACK,
) -> None:
    """Run Dagster's UI and daemon, the review page and the ingest API."""
    from lakegate.automation.serving.api import serving_api
    from lakegate.automation.serving.dagster_process import Reloader, running_dagster
    from lakegate.automation.sessions.folders import StagingFolder
    from lakegate.review.app import review_page

    workspace, ui = open_workspace(), f"http://{_LOOPBACK}:{port}"
    reloader = Reloader(workspace.folder, ui)
    with (
        suppress(KeyboardInterrupt),
        serving_api(workspace, api_host, api_port, "--api-port", review_page) as api,
        running_dagster(workspace.folder, _LOOPBACK, port) as dagster,
    ):
        for name in workspace.datasets.names():
            StagingFolder(workspace, name).create()
        tell(f"Dagster:    {ui}  (ready in a few seconds)\nIngest API: {api}/ingest\nReview:     {api}/review/")
        tell(f"Staging:    {workspace.staging}/<dataset>/\nCtrl-C stops them.")
        while dagster.poll() is None:
            _poll(reloader)
        raise LakegateError("Dagster has stopped; its last messages are above. Start `lakegate dev` again.")


def api(
    host: ApiHost = _LOOPBACK,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="0 takes a free one.")] = 3001,
    dagster_url: Annotated[
        str | None, typer.Option(metavar="URL", help="A Dagster webserver to reload when a contract changes.")
    ] = None,
) -> None:
    """Run the review page and the ingest API, whose sessions a Dagster daemon runs."""
    from lakegate.automation.serving.api import serving_api
    from lakegate.automation.serving.dagster_process import Reloader
    from lakegate.review.app import review_page

    if dagster_url and not dagster_url.startswith(("http://", "https://")):
        raise UsageError("--dagster-url: give the webserver's whole address, such as http://127.0.0.1:3000.")
    workspace = open_workspace()
    reloader = Reloader(workspace.folder, dagster_url) if dagster_url else None
    with suppress(KeyboardInterrupt), serving_api(workspace, host, port, "--port", review_page) as address:
        tell(f"Ingest API: {address}/ingest\nReview:     {address}/review/")
        while True:
            _poll(reloader)


def _poll(reloader: "Reloader | None") -> None:
    if reloader and reloader.reload_if_stale():
        tell("A contract or its dates changed; Dagster has reloaded.")
    time.sleep(_POLL_SECONDS)
