"""A project under Dagster, in this process: materializing, and standing in for the daemon."""

import json
import threading
import warnings
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest

from ingest_assets import build_definitions
from ingest_assets.names import RANGE_TAGS
from lakegate.automation import settling
from tests.dagster_ui import COLOURS, pasted

CUSTOMERS = "id,name\n1,Ana\n2,Bo\n"
DAYS = ("2023-01-01", "2023-01-03")
CONTRACT = """\
source: {source}
owner: Ada <ada@example.org>
frequency: {frequency}
tables:
  orders:
    description: One row an order.
    partition_by: [_source_date]
    gates: [{{check: range, column: qty, min: 0}}]
    columns: {{id: long, qty: long}}
  customers:
    columns: {{id: {{type: long, required: true}}, name: string}}
"""


def write_contract(site, frequency="on-arrival", extra=""):
    site.contract.parent.mkdir(exist_ok=True)
    site.contract.write_text(extra + CONTRACT.format(source=site.source, frequency=frequency))


def stage(site, path, text=""):
    file = site.folder / "staging" / "shop" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


class InProcessDagster:
    def __init__(self, site, instance):
        self.site, self.instance = site, instance
        self.cursors = {}
        self.resources = {}

    @property
    def defs(self):
        return build_definitions(self.site.folder, **self.resources)

    def materialize(self, *tables, days=None, tags=None, **config):
        """A range is cut to the partitions that there are, as the UI's dialog does."""
        defs, keys = self.defs, [dg.AssetKey(["raw", "shop", table]) for table in tables]
        if isinstance(days, tuple):
            known = defs.resolve_assets_def(keys[0]).partitions_def.get_partition_keys()
            within = [day for day in known if days[0] <= day <= days[1]] or known
            tags = (tags or {}) | dict(zip(RANGE_TAGS, (within[0], within[-1]), strict=True))
        return defs.resolve_implicit_global_asset_job_def().execute_in_process(
            {"ops": {"load_shop": {"config": config}}},
            self.instance,
            partition_key=days if isinstance(days, str) else None,
            asset_selection=keys,
            tags=tags,
            raise_on_error=False,
        )

    def execute_checks(self, table="orders"):
        """As the button Execute all does."""
        defs, key = self.defs, dg.AssetKey(["raw", "shop", table])
        checks = {check for check in defs.resolve_assets_def(key).check_keys if check.asset_key == key}
        job = defs.resolve_implicit_global_asset_job_def().get_subset(
            asset_selection=set(), asset_check_selection=checks
        )
        return job.execute_in_process(instance=self.instance, raise_on_error=False)

    def checks(self, table="orders"):
        """The result that heads each check, or None."""
        key = dg.AssetKey(["raw", "shop", table])
        keys = [check for check in self.defs.resolve_assets_def(key).check_keys if check.asset_key == key]
        records = {check.name: self.instance.get_latest_asset_check_evaluation_record(check) for check in keys}
        return {name: one.evaluation if one and one.status.name != "PLANNED" else None for name, one in records.items()}

    def failing(self, table="orders"):
        return {name for name, result in self.checks(table).items() if not (result and result.passed)}

    def history(self, table="orders"):
        """Each materialization's partition and metadata, oldest first."""
        records = self.instance.fetch_materializations(
            dg.AssetKey(["raw", "shop", table]), 1000, ascending=True
        ).records
        return [(record.partition_key, plain(record.asset_materialization.metadata)) for record in records]

    def banner(self, day, table="orders"):
        """The message of the failed run that the UI names on a date."""
        planned = self.instance.get_latest_planned_materialization_info(dg.AssetKey(["raw", "shop", table]), day)
        logs = self.instance.all_logs(planned.run_id, dg.DagsterEventType.STEP_FAILURE) if planned else []
        return logs[0].dagster_event.event_specific_data.error.message if logs else None

    def evaluate(self, sensor):
        defs = self.defs
        with dg.build_sensor_context(self.instance, self.cursors.get(sensor), resources=defs.resources) as context:
            tick = defs.resolve_sensor_def(sensor).evaluate_tick(context)
        self.cursors[sensor] = tick.cursor
        return tick

    def requests(self, sensor):
        return self.evaluate(sensor).run_requests

    def skip_reason(self, place):
        return self.evaluate(f"shop_{place}").skip_message

    def run(self, request):
        return self.defs.resolve_job_def("shop_load").execute_in_process(
            request.run_config,
            self.instance,
            asset_selection=request.asset_selection,
            tags=request.tags,
            raise_on_error=False,
        )

    def tick(self, place):
        """The result of the run that a sensor asks for, or None."""
        requests = self.requests(f"shop_{place}")
        return self.run(*requests) if requests else None

    def colours(self, table="orders"):
        """By day of the month, after the sensor that compares Dagster with the lake."""
        self.requests("outside_loads")
        return self.shown(table)

    def shown(self, table="orders"):
        key = dg.AssetKey(["raw", "shop", table])
        days = self.defs.resolve_assets_def(key).specs_by_key[key].partitions_def
        statuses = self.instance.get_status_by_partition(key, days.get_partition_keys(), days) or {}
        return {int(day[-2:]): COLOURS[status.name] for day, status in statuses.items() if status}

    def paste(self, failed):
        """Launches the run config of a failed run, or of its message."""
        config = pasted(failed if isinstance(failed, str) else error_of(failed))
        return self.defs.resolve_job_def("shop_accept").execute_in_process(config, self.instance, raise_on_error=False)

    def partitions(self):
        return sorted(self.instance.get_materialized_partitions(dg.AssetKey(["raw", "shop", "orders"])))


def error_of(result):
    return None if result.success else result.failure_data_for_node("load_shop").error.message


def order(site, day, *rows, columns="id,qty"):
    return site.deliver(f"orders_2023-01-{day:02}.csv", "\n".join([columns, *rows, ""]))


def plain(metadata):
    return {name: value.value for name, value in metadata.items()}


def manifests(result, table="orders"):
    """By partition."""
    events = [event.materialization for event in result.get_asset_materialization_events()]
    return {event.partition: plain(event.metadata) for event in events if event.asset_key.path[-1] == table}


def failed_checks(result):
    return {(c.asset_key.path[-1], c.check_name): c for c in result.get_asset_check_evaluations() if not c.passed}


@pytest.fixture
def dagster(site, monkeypatch):
    warnings.filterwarnings("ignore", module=r"dagster\._core")
    monkeypatch.setattr(settling, "QUIET_SECONDS", 0)
    write_contract(site)
    with dg.DagsterInstance.ephemeral() as instance:
        yield InProcessDagster(site, instance)


@pytest.fixture
def listener():
    with recording_server() as server:
        yield server


@contextmanager
def recording_server():
    """A server's address, and the JSON bodies that were posted to it."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(404 if "gone" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def start(api, name, **body):
    return api.post("/ingest", json={"name": name, **body}).status_code


def deliver_three_days(site):
    site.deliver("customers.csv", CUSTOMERS)
    site.deliver("orders_2023-01-01.csv", "id,qty\n1,5\n")
    site.deliver("orders_2023-01-03.csv", "id,qty\n2,6\n3,7\n")
    site.deliver("orders_2023-01-04.csv", "id,qty\n4,8\n")
