"""The deployment of docs/guides/team.md, with the dagster.yaml that it gives."""

import os
import shutil
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import pytest

from tests.dagster_ui import DagsterUI
from tests.processes import asset_keys, eventually, running
from tests.servers import free_port, new_database, on_services

SETTINGS = Path(__file__).parents[2] / "examples" / "deployment" / "dagster.yaml"
SCRIPTS = Path(sys.executable).parent


@pytest.mark.services
def test_webserver_daemon_and_api_load_a_session_on_postgres_and_s3(site):
    import psycopg2

    home, log, ui, api = site.root / "home", site.root / "servers.log", free_port(), free_port()
    home.mkdir()
    shutil.copy(SETTINGS, home)
    with ExitStack() as stack:
        stack.enter_context(on_services(site))
        database, store = stack.enter_context(new_database()), site.store
        site.configure(staging=store.url("staging"))
        site.run("init", check=True)
        site.deliver("orders/2024.01.01/a.csv", "id,item\n1,a\n")
        site.load()
        store.write(store.url("staging/shop/late/2024.01.02/orders/b.csv"), b"id,item\n2,b\n")

        # SQLAlchemy takes a bare postgresql:// for another driver than Dagster's.
        url = database.replace("postgresql://", "postgresql+psycopg2://")
        options = {"cwd": site.folder, "env": {**os.environ, "DAGSTER_HOME": str(home), "DAGSTER_POSTGRES_URL": url}}
        stack.enter_context(running([SCRIPTS / "dagster-webserver", "-h", "127.0.0.1", "-p", ui], log, **options))
        assert ["raw", "shop", "orders"] in eventually(lambda: asset_keys(ui), log)
        stack.enter_context(running([SCRIPTS / "dagster-daemon", "run"], log, **options))
        serve = site.command("api", "--port", api, "--dagster-url", f"http://127.0.0.1:{ui}")
        stack.enter_context(running(serve, log, **options))

        client = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{api}", timeout=60, trust_env=False))
        assert eventually(lambda: client.post("/ingest", json={"name": "late"}), log).status_code == 200

        def ended(name="late"):
            session = client.get(f"/ingest/{name}").json()
            return session["status"] in ("completed", "errored") and session

        session = eventually(ended, log)
        assert session["status"] == "completed", session
        assert sorted(site.rows()) == [(1, "a"), (2, "b")]

        def shows(colours):
            return eventually(lambda: DagsterUI(f"http://127.0.0.1:{ui}", None).shown().colours == colours, log)

        store.write(store.url("staging/shop/odd/2024.01.03/orders/c.csv"), b"id,item,note\n3,c,x\n")
        client.post("/ingest", json={"name": "odd"})
        assert eventually(lambda: ended("odd"), log)["status"] == "errored"
        assert shows({"2024-01-01": "green", "2024-01-02": "green", "2024-01-03": "red"})
        site.project.rollback("shop")
        assert shows({"2024-01-01": "green", "2024-01-03": "red"})
        with closing(psycopg2.connect(database)) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM runs")
            assert cursor.fetchone()[0] > 0
