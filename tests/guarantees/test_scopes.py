"""A table with a scope is what each sender's newest delivery says, in whatever order the deliveries came."""

import random
from datetime import date, timedelta

import pytest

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
