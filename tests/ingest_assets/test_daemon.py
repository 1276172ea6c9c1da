import pytest

from lakegate.lake.scratch import locked
from tests.dev_server import DevServer
from tests.in_process import stage, write_contract
from tests.kdb_writer import write_splayed

pytestmark = pytest.mark.slow


def stage_kdb(site, name, days, **more):
    folder = site.folder / "staging" / "shop" / name
    for day, number in days.items():
        write_splayed(folder / day / "orders", {"id": [number], "qty": [1], **more}, folder / "sym")
    return folder


def load_three_days(site):
    write_contract(site)
    for day in (1, 2, 3):
        site.deliver(f"orders_2023-01-0{day}.csv", f"id,qty\n{day},0\n")
    site.load()


def ids(site):
    return sorted(row[0] for row in site.rows())


def test_sessions_loose_files_and_new_contracts(site):
    load_three_days(site)
    for name in ("resources.py", "definitions.py"):
        (site.folder / name).write_text("raise SystemExit('a file of the same name was imported')")
    with DevServer(site) as dev:
        folder = stage_kdb(site, "backfill", {"2023.01.01": 11, "2023.01.03": 13})
        assert [dev.post("missing"), dev.post("backfill"), dev.post("backfill")] == [404, 200, 409]
        assert dev.ending("backfill")["status"] == "completed" and not folder.exists()
        assert ids(site) == [2, 11, 13] and dev.post("backfill") == 409

        stage_kdb(site, "more", {"2023.01.02": 22, "2022.12.30": 30})
        assert dev.post("more", mode="merge") == 200 and dev.ending("more")["status"] == "completed"
        assert ids(site) == [2, 11, 13, 22, 30]

        folder, before = stage_kdb(site, "drifted", {"2023.01.01": 99}, venue=["x"]), site.state()
        dev.post("drifted")
        ending = dev.ending("drifted")
        assert ending["status"] == "errored" and "+ venue" in ending["error"]
        assert (folder / "2023.01.01/orders/venue").exists() and site.state() == before

        stage(site, "orders_2023-01-05.csv", "id,qty\n55,1\n")
        site.deliver("orders_2023-01-06.csv", "id,qty\n66,1\n")
        site.project.load(site.source / "orders_2023-01-01.csv", dataset="other", table="first")
        dev.wait_for(lambda: ids(site) == [2, 11, 13, 22, 30, 55, 66])
        # The drifted session's date shows as failed, unless the first load, from the shell, is reported after it.
        dev.wait_for(lambda: "raw/other/first" in dev.assets() and sum((dev.dates() or {}).values()) == 6)


def test_a_session_outlives_a_kill_and_a_rollback_stays_undone(site):
    load_three_days(site)
    stage_kdb(site, "s", {"2023.01.02": 22})
    with DevServer(site) as dev:
        with locked(site.folder):  # the load waits for this just before it commits
            dev.post("s", mode="merge")
            dev.wait_for(lambda: dev.status("s")["stage"] == "bronze")
            dev.kill()
        dev.start()
        assert dev.status("s")["status"] == "processing"
        assert dev.ending("s")["status"] == "completed" and ids(site) == [1, 2, 3, 22]

        site.deliver("orders_2023-01-04.csv", "id,qty\n4,0\n")
        dev.wait_for(lambda: dev.runs() == ["SUCCESS", "SUCCESS", "FAILURE"])
        assert site.run("rollback", "shop", "--yes").returncode == 0
        site.deliver("orders_2023-01-05.csv", "id,qty\n5,0\n")
        dev.wait_for(lambda: 5 in ids(site))
        assert ids(site) == [1, 2, 3, 5, 22]
