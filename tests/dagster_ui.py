"""Asks a real webserver's GraphQL what its UI displays, and launches what its buttons launch."""

from datetime import date, timedelta

import httpx
from ruamel.yaml import YAML

COLOURS = {"MATERIALIZED": "green", "FAILED": "red"}
_RANGES = "ranges {startKey endKey status}"
_ENTRIES = "metadataEntries {label ... on IntMetadataEntry {intValue}}"
_SHOWN = f"""query($key: AssetKeyInput!) {{assetNodeOrError(assetKey: $key) {{... on AssetNode {{
    partitionKeys
    assetPartitionStatuses {{... on TimePartitionStatuses {{{_RANGES}}}}}
    assetMaterializations(limit: 1000) {{partition {_ENTRIES}}}
    assetChecksOrError {{... on AssetChecks {{checks {{
        name
        executionForLatestMaterialization {{status}}
    }}}}}}
}}}}}}"""


def by_date(statuses):
    found = {}
    for span in (statuses or {}).get("ranges", ()):
        first, last = date.fromisoformat(span["startKey"]), date.fromisoformat(span["endKey"])
        found |= {str(first + timedelta(days)): span["status"] for days in range((last - first).days + 1)}
    return found


def pasted(message):
    return YAML(typ="safe").load(message.partition("run config:\n\n")[2])


class Shown:
    """One table, as the UI shows it."""

    def __init__(self, node):
        statuses = by_date(node["assetPartitionStatuses"])
        self.colours = {day: COLOURS.get(s, s) for day, s in statuses.items() if day in node["partitionKeys"]}
        checks = node["assetChecksOrError"]["checks"]
        self.failing = {c["name"] for c in checks if c["executionForLatestMaterialization"] != {"status": "SUCCEEDED"}}
        events = [
            (event["partition"], {entry["label"]: entry.get("intValue") for entry in event["metadataEntries"]})
            for event in node["assetMaterializations"]
        ]
        self.materializations = len(events)
        self.row_count = events[0][1].get("dagster/row_count") if events else 0
        self.rows = {day: figures.get("dagster/partition_row_count") for day, figures in reversed(events)}


class DagsterUI:
    def __init__(self, url, wait_for):
        self.url, self.wait_for = url, wait_for

    def query(self, query, **variables):
        body = {"query": query, "variables": variables}
        answer = httpx.post(f"{self.url}/graphql", json=body, timeout=120, trust_env=False).json()
        assert "errors" not in answer, answer
        return answer["data"]

    def assets(self):
        nodes = self.query("{assetNodes {assetKey {path}}}")["assetNodes"]
        return {"/".join(node["assetKey"]["path"]) for node in nodes}

    def shown(self, table="orders", dataset="shop"):
        return Shown(self.query(_SHOWN, key={"path": ["raw", dataset, table]})["assetNodeOrError"])

    def runs(self, **tags):
        """Newest first."""
        query = "query($f: RunsFilter) {runsOrError(filter: $f) {... on Runs {results {id status tags {key}}}}}"
        wanted = [{"key": key.replace("__", "/"), "value": value} for key, value in tags.items()]
        return self.query(query, f={"tags": wanted})["runsOrError"]["results"]

    def launch(self, job, config, tags=None):
        query = """mutation($p: ExecutionParams!) {launchRun(executionParams: $p) {
            __typename ... on LaunchRunSuccess {run {id}} ... on PythonError {message}}}"""
        selector = {"repositoryLocationName": "lakegate", "repositoryName": "__repository__", "jobName": job}
        metadata = {"tags": [{"key": key, "value": value} for key, value in (tags or {}).items()]}
        answer = self.query(query, p={"selector": selector, "runConfigData": config, "executionMetadata": metadata})
        assert "run" in answer["launchRun"], answer
        return answer["launchRun"]["run"]["id"]

    def status(self, run_id):
        query = "query($id: ID!) {runOrError(runId: $id) {... on Run {status}}}"
        return self.query(query, id=run_id)["runOrError"]["status"]

    def error(self, run_id):
        """Waits for the run, and gives the message that it failed with, if it did."""
        self.wait_for(lambda: self.status(run_id) in ("SUCCESS", "FAILURE", "CANCELED"))
        query = """query($id: ID!) {logsForRun(runId: $id) {... on EventConnection {
            events {... on ExecutionStepFailureEvent {error {message}}}}}}"""
        events = self.query(query, id=run_id)["logsForRun"]["events"]
        return next((event["error"]["message"] for event in events if event), None)

    def cancel(self, run_id):
        self.query("mutation($id: String!) {terminateRun(runId: $id) {__typename}}", id=run_id)

    def backfills(self):
        """Newest first."""
        query = "{partitionBackfillsOrError {... on PartitionBackfills {results {id status}}}}"
        return self.query(query)["partitionBackfillsOrError"]["results"]
