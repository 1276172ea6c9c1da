"""A kdb Insights user's batch ingest, through the installed command and its API."""

import pytest

from tests.dev_server import DevServer
from tests.kdb_writer import write_splayed

pytestmark = pytest.mark.slow

SCHEMA = """\
tables:
  trade:
    type: partitioned
    columns: [{name: sym, type: symbol}, {name: size, type: long}]
"""


def test_a_backfill_a_merge_a_mistake_and_its_correction(site, lakegate):
    def session(name, days, table="trade", **more):
        folder = site.folder / "staging" / "market" / name
        for day, size in days.items():
            write_splayed(folder / f"2023.01.0{day}" / table, {"sym": ["AAPL"], "size": [size], **more}, folder / "sym")
        return folder

    def ingest(name, **body):
        assert dev.post(name, **body) == 200
        return dev.ending(name)

    def sizes():
        return [size for (size,) in lakegate.sql("SELECT size FROM raw.market.trade ORDER BY 1")]

    (site.root / "schema.yaml").write_text(SCHEMA)
    lakegate("import", site.root / "schema.yaml", "--dataset", "market")
    for name in ("resources.py", "definitions.py"):
        (site.folder / name).write_text("raise SystemExit('a file of the same name was imported')")
    with DevServer(site, lakegate.command) as dev:
        folder = session("backfill", {1: 10, 2: 20})
        assert dev.post("missing") == 404 and ingest("backfill")["status"] == "completed"
        assert sizes() == [10, 20] and not folder.exists() and dev.post("backfill") == 409

        session("more", {2: 20, 3: 999})
        (skipped,) = ingest("more", mode="merge")["skipped"]
        assert "more/2023.01.02/trade: same content as" in skipped and sizes() == [10, 20, 999]

        folder = session("fix", {3: 30})
        session("fix", {3: 1}, table="quote")
        ending = ingest("fix")
        assert ending["status"] == "errored" and "2023.01.03/quote" in ending["error"]
        assert (folder / "2023.01.03/quote/size").exists() and sizes() == [10, 20, 999]

        (folder / "2023.01.03/quote").rename(site.root / "quote")
        assert ingest("fix")["status"] == "completed" and sizes() == [10, 20, 30]

        session("again", {1: 10})
        assert ingest("again", mode="merge", append_copies=True)["skipped"] == [] and sizes() == [10, 10, 20, 30]
        dev.wait_for(
            lambda: dev.ui.shown("trade", "market").rows == {"2023-01-01": 2, "2023-01-02": 1, "2023-01-03": 1}
        )
    lakegate("verify")
