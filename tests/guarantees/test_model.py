"""Seeded random histories. After each step the table must equal the model."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from lakegate.errors import LakegateError
from lakegate.upkeep.maintain import maintain
from lakegate.upkeep.rollback import rollback
from tests.guarantees.model import Delivery, Row, State
from tests.guarantees.processes import load

STEPS = {"deliver": 6, "correct": 4, "overwrite": 2, "reload": 2, "undo": 3, "return_to": 1, "maintain": 2, "expire": 1}


class History:
    def __init__(self, site, seed):
        self.site, self.chance, self.partitioned = site, random.Random(seed), seed % 2 == 1
        self.state, self.serial = State(), 0
        self.loads = {}
        self.unexpired = set()

    def new_delivery(self, name=None):
        chance = self.chance
        self.serial += 1
        name = name or f"orders/{self.serial}.csv"
        extras = [column for column in self.state.columns[4:] if chance.random() < 0.85]
        columns = ["id", "region", "amount", "tag", *extras, *[f"extra{self.serial}"] * (chance.random() < 0.2)]
        if self.state.columns:
            chance.shuffle(columns)
        form = chance.choices(["{}", "{}.5", "x{}"], [16, 2, 1])[0]
        rows = []
        for line in range(2, chance.randint(5, 9)):
            cells = {"id": str(chance.randrange(25)), "region": chance.choice(["north", "south", "west"])}
            cells["amount"] = form.format(chance.randrange(1, 99))
            rows.append(Row(name, line, dict.fromkeys(columns, f"v{self.serial}") | cells))
        return Delivery(name, tuple(columns), tuple(rows), ragged=bool(self.state.columns) and chance.random() < 0.2)

    def give(self, delivery, staying, on_changed_file="fail", mode="append"):
        """First with each policy that the model says is needed left at `fail`, which must be refused."""
        site, state, on_duplicate = self.site, self.state, self.chance.choice(["skip", "replace"])
        path = site.deliver(delivery.name, delivery.text)
        counts, after = state.given(delivery, staying, on_duplicate)
        needed = {"on_changed_file": on_changed_file} if delivery.name in state.files else {}
        needed |= {"on_drift": "evolve"} if state.drifts(delivery) else {}
        needed |= {"on_duplicate": on_duplicate} if len(after.rows) < len(staying) + len(delivery.rows) else {}
        source = path if mode == "overwrite" else site.source
        options = {"mode": mode, "key": "id", "partition_by": "region" if self.partitioned else None}
        if needed:
            site.refused(source, **options, **needed | {self.chance.choice(list(needed)): "fail"})
        report = site.load(source, **options, **needed)
        assert {name: getattr(report.tables[0], name) for name in counts} == counts
        self.committed(report, after)

    def committed(self, report, state):
        self.state = self.loads[report.datasets[0].load_id] = state
        self.unexpired.add(state)

    def deliver(self):
        self.give(self.new_delivery(), self.state.rows)

    def correct(self):
        name, policy = self.chance.choice(sorted(self.state.files)), self.chance.choice(["replace"] * 3 + ["append"])
        staying = [row for row in self.state.rows if row.file != name or policy == "append"]
        self.give(self.new_delivery(name), staying, on_changed_file=policy)

    def overwrite(self):
        delivery = self.new_delivery()
        regions = {row.cells["region"] for row in delivery.rows}
        staying = [row for row in self.state.rows if self.partitioned and row.cells["region"] not in regions]
        self.give(delivery, staying, mode="overwrite")

    def reload(self):
        report = self.site.load(reload=self.chance.choice(["*", self.chance.choice(self.state.rows).file]))
        self.committed(report, replace(self.state, previous=self.state))

    def undo(self):
        self.go_back(self.state.undone(), None)

    def return_to(self):
        load_id = self.chance.choice(list(self.loads))
        self.go_back(self.loads[load_id], load_id)

    def go_back(self, state, load_id):
        site = self.site
        if state.previous and state not in self.unexpired:
            with pytest.raises(LakegateError, match="expired"):
                rollback(site.project.workspace, "shop", load_id)
            return
        rollback(site.project.workspace, "shop", load_id)
        for name, delivery in state.files.items():
            if name not in self.state.files:
                site.deliver(name, delivery.text)
        before = site.state()
        assert load(site.folder, None, automatic=True).errors == []
        assert site.state() == before
        for name in self.state.files:
            (site.source / name).unlink()
        for name, delivery in state.files.items():
            site.deliver(name, delivery.text)
        self.state = state

    def maintain(self):
        maintain(self.site.project.workspace, now=datetime.now(UTC) + timedelta(days=4))

    def expire(self):
        maintain(self.site.project.workspace, now=datetime.now(UTC) + timedelta(days=40))
        self.unexpired = {self.state}

    def step(self):
        name = self.chance.choices(list(STEPS), list(STEPS.values()))[0] if self.state.files else "deliver"
        print(name)  # shown when the test fails
        getattr(self, name)()

    def check(self):
        state, rows = self.state, self.site.table().scan().to_arrow()
        assert tuple(self.site.types()) == state.columns
        assert self.site.types()["amount"] == state.amount_type
        found = [
            tuple(row.values()) for row in rows.select(["_source_file", "_source_row", *state.columns]).to_pylist()
        ]
        assert (set(found), len(found)) == (state.expected(), len(state.rows))


@pytest.mark.slow
@pytest.mark.disk_only
@pytest.mark.parametrize("seed", range(4, 10))
def test_more_long_histories(site, seed):
    test_the_table_equals_the_model_after_every_step(site, seed, 40)


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 10), (1, 10), *(pytest.param(seed, 40, marks=pytest.mark.slow) for seed in (2, 3))]
)
def test_the_table_equals_the_model_after_every_step(site, seed, steps):
    history = History(site, seed)
    for number in range(1, steps + 1):
        history.step()
        history.check()
        if number % 10 == 0:
            assert not site.project.verify().findings
