"""A table with a scope is what each sender's newest delivery says, in whatever order the deliveries came."""

import random
from datetime import date, timedelta

import pytest

from tests.load.test_each_file import each_file
from tests.site import Site

pytestmark = [pytest.mark.disk_only, pytest.mark.slow]

OFFICES = ("north", "south", "west")
GATES = "[{check: deletions, max_share: 1}, {check: rejected_rows, max_share: 1}]"
COLUMNS = "{id: string, n: long, office: string}"


def start(site, mode):
    own = "mode: snapshot, key: [id], history: true" if mode == "snapshot" else "on_changed_file: replace"
    site.state_tables(
        f"orders: {{files: ['{{office}}/*'], scope: [office], {own}, gates: {GATES}, columns: {COLUMNS}}}"
    )


def expected(files, mode):
    """In a snapshot, a key whose row is rejected keeps the row that it had."""
    held = {}
    for (office, _), rows in sorted(files.items()):
        spared = {key: n for key, n in held.get(office, {}).items() if rows.get(key) == "x" and mode == "snapshot"}
        held[office] = spared | {key: int(n) for key, n in rows.items() if n != "x"}
    return sorted((key, n, office) for office, rows in held.items() for key, n in rows.items())


def deliver(site, office, day, rows, remark=""):
    site.deliver(f"{office}/orders_{day}{remark}.csv", "id,n\n" + "".join(f"{key},{n}\n" for key, n in rows.items()))


@pytest.mark.parametrize(("mode", "seed"), [("append", 1), ("snapshot", 2), ("snapshot", 3)])
def test_the_table_equals_the_model_after_every_load(site, mode, seed):
    chance, files, before = random.Random(seed), {}, {}
    start(site, mode)
    for step in range(12):
        for office in chance.sample(OFFICES, chance.randint(1, 2)):
            day = date(2024, 1, 1) + timedelta(chance.randrange(6))
            values = "123" if (office, day) in files else "123x"  # a corrected export's earlier version has a say
            rows = {f"{office}{key}": chance.choice(values) for key in chance.sample(range(5), 3)}
            files[office, day] = rows | {f"{office}_{step}": "1"}
            deliver(site, office, day, files[office, day], f" v{step}")
        site.load()
        assert sorted(site.rows()) == expected(files, mode)
        if before and chance.random() < 0.2:
            site.project.rollback("shop")
            assert sorted(site.rows()) == expected(before, mode)
            site.load()
        before = dict(files)
    site.require_provable()
    (site.root / "fresh").mkdir()
    start(fresh := Site(site.root / "fresh"), mode)
    for (office, day), rows in files.items():
        deliver(fresh, office, day, rows)
    fresh.load()
    for name in ("orders", "orders_history")[: 1 + (mode == "snapshot")]:
        assert sorted(site.rows(name), key=repr) == sorted(fresh.rows(name), key=repr)


def after_waiting(files, mode):
    """The deliveries that are loaded, and those that wait. A faulty one is None."""
    loaded, waiting = {}, set()
    for office in OFFICES:
        days = sorted(day for sender, day in files if sender == office)
        faulty = [day for day in days if files[office, day] is None]
        if mode == "snapshot":
            waiting |= {(office, day) for day in days if faulty and day >= faulty[0]}
        else:
            waiting |= {(office, day) for day in faulty if all(files[office, d] is None for d in days if d > day)}
        loaded |= {(office, d): files[office, d] for d in days if files[office, d] and (office, d) not in waiting}
    return loaded, waiting


@pytest.mark.parametrize(("mode", "seed"), [("append", 1), ("append", 2), ("snapshot", 3), ("snapshot", 4)])
def test_file_by_file_the_table_and_the_list_equal_the_model(site, mode, seed):
    chance, files = random.Random(seed), {}
    start(site, mode)
    site.rewrite("gates: [", "gates: [{check: range, column: n, min: 0}, ")

    def send(office, day, step, is_faulty, remark=""):
        rows = {f"{office}{key}": chance.choice("123") for key in chance.sample(range(5), 3)} | {f"{office}_": step}
        slip = chance.choice([{f"{office}!": "-1"}, {f"{office}!": "-1", f"{office}?": "-2"}]) if is_faulty else {}
        deliver(site, office, day, rows | slip, remark)
        files[office, day] = None if is_faulty else rows

    for step in range(14):
        listed = {(one.sender, one.file.partition("_")[2][:10]): one for one in site.project.waiting()}
        faulty = sorted(key for key, one in listed.items() if not one.behind)
        if faulty and chance.random() < 0.4:
            office, day = key = chance.choice(faulty)
            if chance.random() < 0.5:
                site.project.decline(listed[key].id)
                del files[office, day]
            else:
                send(office, day, step, False, chance.choice(["", " (corrected)"]))
        else:
            for office in chance.sample(OFFICES, chance.randint(1, 3)):
                send(office, str(date(2024, 1, 1) + timedelta(step)), step, step and chance.random() < 0.3)
        listed = each_file(site)
        loaded, waiting = after_waiting(files, mode)
        assert sorted(site.rows()) == expected(loaded, mode)
        assert {(one.sender, one.file.partition("_")[2][:10]) for one in listed.values()} == waiting
    site.require_provable()
