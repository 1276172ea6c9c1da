import pytest

from lakegate.lake.scratch import locked
from tests.dev_server import DevServer
from tests.in_process import write_contract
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
        dev.wait_for(lambda: [run["status"] for run in dev.ui.runs()] == ["SUCCESS", "SUCCESS", "FAILURE"])
        assert site.run("rollback", "shop", "--yes").returncode == 0
        site.deliver("orders_2023-01-05.csv", "id,qty\n5,0\n")
        dev.wait_for(lambda: 5 in ids(site))
        assert ids(site) == [1, 2, 3, 5, 22]
