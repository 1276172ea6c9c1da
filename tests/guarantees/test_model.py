"""Seeded random histories. After each step the table must equal the model."""

import random
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from lakegate.proof.receipt import make_receipt
from lakegate.upkeep.maintain import maintain
from lakegate.upkeep.rollback import rollback
from tests.guarantees.model import Delivery, Row, State
from tests.guarantees.processes import load

STEPS = {"deliver": 6, "archive": 2, "copy": 3, "correct": 6, "overwrite": 2, "reload": 2, "undo": 3, "return_to": 1}
STEPS |= {"maintain": 2, "expire": 1, "drop": 2, "rebuild": 1, "move": 1}
LOOK_ALIKES = ("A+", "A-", "A#", "Price ($)", "Price (€)", "Price (%)")


class History:
    def __init__(self, site, seed):
        self.site, self.chance, self.partitioned = site, random.Random(seed), seed % 2 == 1
        self.state, self.serial = State(), 0
        site.configure(delete_files="always" if seed % 3 else "large")
        self.loads, self.exports = {}, {}
        # Dated names come in any order. Their own order as text is not that of their dates.
        days = [f"{month:02}-{day}-{year}" for year in (2023, 2024) for month in range(1, 13) for day in range(13, 29)]
        self.days = self.chance.sample(days, len(days)) if seed % 4 == 1 else None

    def new_name(self, suffix=".csv"):
        self.serial += 1
        return f"orders/{f'o_{self.days.pop()}' if self.days else self.serial}{suffix}"

    def new_delivery(self, name):
        chance, packed = self.chance, name.endswith(".zip")
        self.serial += 1
        extras = [column for column in self.state.columns[4:] if packed or chance.random() < 0.85]
        unused = [header for header in LOOK_ALIKES if header not in self.state.columns]
        columns = ["id", "region", "amount", "tag", *extras, *unused[: chance.random() < 0.25]]
        if self.state.columns:
            chance.shuffle(columns)
        form = chance.choices(["{}", "{}.5", "x{}"], [16, 2, 1])[0]
        members = sorted(chance.sample(["/a.csv", "/b.csv", "/c.csv"], chance.randint(1, 3))) if packed else [""]
        rows = []
        for member in members:
            for line in range(2, chance.randint(5, 9)):
                cells = {"id": str(chance.randrange(25)), "region": chance.choice(["north", "south", "west"])}
                cells["amount"] = form.format(chance.randrange(1, 99))
                rows.append(
                    Row(
                        name + member,
                        line,
                        {column: f"{column[-2:]}v{self.serial}" for column in columns} | cells,
                        self.serial,
                    )
                )
        ragged = bool(self.state.columns) and not packed and chance.random() < 0.2
        return Delivery(name, tuple(columns), tuple(rows), ragged)

    def give(self, delivery, staying, on_changed_file="fail", mode="append"):
        """First with each policy that the model says is needed left at `fail`, which must be refused."""
        site, state, on_duplicate = self.site, self.state, self.chance.choice(["skip", "replace"])
        path, corrects = site.deliver(delivery.name, delivery.content), on_changed_file == "replace"
        needed = {"on_changed_file": on_changed_file} if delivery.name in state.files else {}
        needed |= {"on_drift": "evolve"} if state.drifts(delivery, corrects) else {}
        needed |= {"on_duplicate": on_duplicate} if state.has_duplicates(delivery, staying, corrects) else {}
        counts, after = state.given(delivery, staying, needed.get("on_duplicate"), corrects)
        if mode == "overwrite":
            after = replace(after, delivered=(*state.overwritten(staying), *after.delivered[-len(delivery.rows) :]))
        source = path if mode == "overwrite" else site.source
        options = {"mode": mode, "key": "id", "partition_by": "region" if self.partitioned else None}
        if needed:
            site.refused(source, **options, **needed | {self.chance.choice(list(needed)): "fail"})
        report = site.load(source, **options, **needed)
        assert {name: getattr(report.tables[0], name) for name in counts} == counts
        self.committed(report, after)

    def committed(self, report, state):
        self.state = self.loads[report.datasets[0].load_id] = state

    def deliver(self):
        self.give(self.new_delivery(self.new_name()), self.state.rows)

    def archive(self):
        self.give(self.new_delivery(self.new_name(".zip")), self.state.rows)

    def copy(self):
        state = self.state
        taken = [old.name for old in state.copies.values()]
        held = [one for one in state.files.values() if one.name.endswith(".csv") and state.holds(one)]
        if originals := [one for one in held if one.name not in taken]:
            original = self.chance.choice(originals)
            self.serial += 1
            name = original.name.replace(".csv", f" ({self.serial}).csv") if self.days else self.new_name()
            copy = original.copied(name, self.serial)
            self.site.deliver(copy.name, copy.content)
            files, copies = state.files | {copy.name: copy}, state.copies | {copy.name: original}
            self.committed(self.site.load(), replace(state, files=files, copies=copies, previous=state))

    def correct(self):
        originals = [old.name for old in self.state.copies.values()]
        name = self.chance.choice([*sorted(self.state.files), *originals * 5])
        policy = self.chance.choice(["replace"] * 3 + ["append"])
        staying = [row for row in self.state.rows if not row.is_from(name) or policy == "append"]
        self.give(self.new_delivery(name), staying, on_changed_file=policy)

    def overwrite(self):
        delivery = self.new_delivery(self.new_name())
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
        rollback(site.project.workspace, "shop", load_id)
        for name, delivery in state.files.items():
            if name not in self.state.files:
                site.deliver(name, delivery.content)
        before = site.state()
        assert load(site.folder, None, automatic=True).errors == []
        assert site.state() == before
        for name in self.state.files:
            (site.source / name).unlink()
        for name, delivery in state.files.items():
            site.deliver(name, delivery.content)
        self.state = state

    def drop(self):
        """It stays out of the next load, and is then undone. test_following_model.py goes on from drops that stand."""
        site, file = self.site, self.chance.choice(sorted(self.state.files))
        arguments = self.chance.choice([{}, {"column": "tag"}, {"file": f"{file}*"}])
        site.project.drop("orders", **arguments)
        assert load(site.folder, None, automatic=True).errors == []
        rows = site.table().scan().to_arrow() if arguments else None
        if "file" in arguments:
            assert not any(name.startswith(file) for name in rows["_source_file"].to_pylist())
        elif arguments:
            assert "tag" not in rows.column_names and len(rows) == len(self.state.rows)
        else:
            assert site.table() is None
        if self.chance.random() < 0.5:
            self.rebuild()
        site.project.rollback("shop")

    def rebuild(self):
        workspace, lake = self.site.project.workspace, self.site.folder / "lake"
        before = self.site.table() and make_receipt(workspace, "shop")
        if workspace.store.local:
            shutil.rmtree(lake / "warehouse")
            (lake / "catalog.db").unlink()
        self.site.project.rebuild()
        assert (self.site.table() and make_receipt(self.site.project.workspace, "shop")) == before

    def move(self):
        if self.site.store.local:
            self.site.move(keep_original=self.chance.random() < 0.5)

    def maintain(self):
        maintain(self.site.project.workspace, now=datetime.now(UTC) + timedelta(days=4))

    def expire(self):
        maintain(self.site.project.workspace, now=datetime.now(UTC) + timedelta(days=40))

    def tag(self):
        """Each earlier tag must still give the bytes that it gave."""
        self.site.project.tag("shop", f"v{len(self.exports)}")
        for name in (*self.exports, f"v{len(self.exports)}"):
            self.site.project.export("orders", path := self.site.root / "tagged.csv", as_of=name, force=True)
            assert self.exports.setdefault(name, path.read_bytes()) == path.read_bytes()

    def step(self):
        name = self.chance.choices(list(STEPS), list(STEPS.values()))[0] if self.state.files else "deliver"
        print(name)  # shown when the test fails
        getattr(self, name)()

    def check(self):
        state, rows = self.state, self.site.table().scan().to_arrow()
        columns = self.site.project.workspace.datasets.get("shop").contract.tables["orders"].columns
        assert tuple(self.site.types()) == tuple(columns)
        assert tuple(column.header or name for name, column in columns.items()) == state.columns
        assert self.site.types()["amount"] == state.amount_type
        found = [tuple(row.values()) for row in rows.select(["_source_file", "_source_row", *columns]).to_pylist()]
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
            history.tag()
            assert not site.project.verify().findings
