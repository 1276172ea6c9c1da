"""Seeded random feeds of snapshots and change files. After each step, table and history must equal a plain model."""

import random
import shutil
from datetime import UTC, date, datetime, timedelta

import pytest

from lakegate.proof.receipt import make_receipt
from lakegate.upkeep.maintain import maintain

KINDS = {
    "dated snapshots": "mode: snapshot",
    "snapshots of one name": "mode: snapshot",
    "changes by column": "latest_by: seq\n    deleted_when: op = 'D'",
    "changes by file": "deleted_when: op = 'D'",
    "merges": "on_duplicate: replace",
}
STEPS = {
    "deliver": 8,
    "correct": 3,
    "repeat": 2,
    "reload": 1,
    "undo": 2,
    "widen": 1,
    "maintain": 1,
    "drop": 2,
    "rebuild": 1,
    "move": 1,
    "switch_history": 1,
}


def versions_of(kind, files):
    """Each version as (id, value, from, to), where `files` has (time, rows) from oldest to newest."""
    if "snapshots" in kind:
        keys = {row["id"] for _, rows in files for row in rows}
        events = [
            (key, time, next((row["value"] for row in rows if row["id"] == key), None))
            for time, rows in files
            for key in keys
        ]
    else:
        events = [
            (row["id"], row["seq"] if "column" in kind else time, None if row["op"] == "D" else row["value"])
            for time, rows in files
            for row in rows
        ]
    versions, latest = [], {(key, time): value for key, time, value in events}
    for (key, time), value in sorted(latest.items(), key=lambda item: item[0]):
        last = versions[-1] if versions and versions[-1][0] == key and versions[-1][3] is None else None
        if last and last[1] == value and "column" not in kind:
            continue
        if last:
            last[3] = time
        if value is not None:
            versions.append([key, value, time, None])
    return sorted(map(tuple, versions), key=lambda version: (version[0], version[2]))


class Feed:
    def __init__(self, site, kind, seed):
        self.site, self.kind, self.chance = site, kind, random.Random(f"{kind}{seed}")
        self.named = "one name" not in kind
        self.days = self.chance.sample(range(300), 300) if self.named else list(range(300))[::-1]
        self.files, self.before, self.history, self.text = {}, [], seed % 2 == 0, False
        site.configure(delete_files="large" if seed % 3 == 1 else "always")
        site.contract.parent.mkdir()
        site.contract.write_text(
            f"source: ../source\ntables:\n  orders:\n    files: ['*']\n    key: [id]\n    {KINDS[kind]}\n"
            f"    history: {self.history}\n    on_drift: evolve\n    gates: [{{check: deletions, max_share: 1}}]\n"
            "    columns: {id: long, value: {type: long, guessed: true}, seq: long, op: string}\n"
        )

    def new_rows(self):
        chance, whole = self.chance, "snapshots" in self.kind
        keys = chance.sample(range(6), chance.randint(3, 6)) if whole else chance.choices(range(6), k=4)
        ops = "U" if whole or self.kind == "merges" else "UUD"
        by_column = "column" in self.kind
        return [
            {"id": key, "value": chance.randrange(3), "seq": chance.randrange(12) * by_column, "op": chance.choice(ops)}
            for key in keys
        ]

    def path(self, day):
        return f"orders_{date(2024, 1, 1) + timedelta(day)}.csv" if self.named else "orders.csv"

    def write(self):
        for path in self.site.source.iterdir():
            path.unlink()
        for day, rows in sorted(self.files.items()):
            lines = "".join(",".join(map(str, row.values())) + "\n" for row in rows)
            # The day makes each named file's bytes its own, so that none is skipped as a copy.
            self.site.deliver(self.path(day), "id,value,seq,op\n" + lines + "\n" * day * self.named)

    def load(self, changed=None, **options):
        before = self.files
        self.files = self.files | (changed or {})
        self.write()
        report = self.site.project.load("shop", **options)
        for table in report.tables:
            assert table.rows_read == table.rows_written + table.rows_rejected + table.rows_duplicate
            assert table.rows_total == len(self.site.rows(table.name))
        if report.tables[0].status == "loaded":
            self.before.append(before)

    def deliver(self, rows=None):
        changed = {}
        for _ in range(self.chance.choice([1, 1, 2]) if self.named else 1):
            changed[self.days.pop()] = rows or self.new_rows()
        if self.named or not self.files or [self.files[max(self.files)]] != list(changed.values()):
            self.load(changed)

    def repeat(self):
        self.deliver(self.chance.choice(list(self.files.values())))

    def widen(self):
        self.deliver([row | {"value": "x", "op": "U"} for row in self.new_rows()])

    def correct(self):
        if self.named:
            self.load({self.chance.choice(list(self.files)): self.new_rows()}, on_changed_file="replace")

    def reload(self):
        self.load(reload=True)

    def undo(self):
        if len(self.before) > 1:
            self.site.project.rollback("shop")
            self.files = self.before.pop()
            self.check(with_history=False)
            self.load()

    def maintain(self):
        maintain(self.site.project.workspace, now=datetime.now(UTC) + timedelta(days=4))

    def drop(self):
        stale_history = not self.history and self.site.table("orders_history")
        if self.named and len(self.files) > 1 and not stale_history:
            day, purge = self.chance.choice(list(self.files)), self.chance.random() < 0.4
            self.site.project.drop("orders", file=self.path(day), purge=purge)
            self.before = [] if purge else [*self.before, self.files]
            self.files = {other: rows for other, rows in self.files.items() if other != day}
            assert self.site.project.load("shop").tables[0].status == "unchanged"

    def rebuild(self):
        before = make_receipt(self.site.project.workspace, "shop")
        shutil.rmtree(self.site.folder / "lake/warehouse")
        self.site.project.rebuild()
        assert make_receipt(self.site.project.workspace, "shop") == before

    def move(self):
        self.site.move(keep_original=self.chance.random() < 0.5)

    def switch_history(self):
        self.history = not self.history
        self.site.edit(history=self.history)
        self.load()

    def check(self, with_history=True):
        expected = versions_of(self.kind, sorted(self.files.items()))
        held = sorted((key, str(value)) for key, value, *_ in self.site.rows())
        assert held == [(key, str(value)) for key, value, _, end in expected if end is None]
        if not (self.history and with_history):
            return
        found = sorted(
            (key, start, str(value), end) for key, value, _, _, start, end in self.site.rows("orders_history")
        )
        if "column" in self.kind:
            times = {time: time for row in found for time in row[1::2]}
        elif self.named:
            times = {time: time and (time.date() - date(2024, 1, 1)).days for row in found for time in row[1::2]}
        else:  # the times of arrival are in the order of the deliveries that changed something
            days = sorted({time for version in expected for time in version[2:]} - {None})
            times = dict(zip(sorted({time for row in found for time in row[1::2]} - {None}), days, strict=True))
        assert [(key, value, times[start], times.get(end)) for key, start, value, end in found] == [
            (key, str(value), start, end) for key, value, start, end in expected
        ]


@pytest.mark.slow
@pytest.mark.disk_only
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 6), *(pytest.param(seed, 25, marks=pytest.mark.slow) for seed in (1, 2, 3))]
)
def test_table_and_history_equal_the_model_after_every_step(site, kind, seed, steps):
    feed = Feed(site, kind, seed)
    for _ in range(steps):
        name = feed.chance.choices(list(STEPS), list(STEPS.values()))[0] if feed.files else "deliver"
        print(name)  # shown when the test fails
        getattr(feed, name)()
        feed.check()
    feed.write()
    assert [finding for finding in site.project.verify().findings if finding.kind != "source"] == []
