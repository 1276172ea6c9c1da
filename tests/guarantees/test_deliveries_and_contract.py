"""A table is what its deliveries and its contract say.

Seeded random histories of deliveries, policies, edits, drops, rollbacks and rebuilds. After each step the table must
equal a plain model, and a fresh load of the surviving deliveries under the present contract.
"""

import random
import shutil
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from types import MappingProxyType
from typing import NamedTuple

import pytest
from ruamel.yaml import YAML

from lakegate import LoadRefused
from lakegate.upkeep.maintain import maintain
from tests.site import Site

pytestmark = pytest.mark.disk_only

HEADERS = ("id", "region", "left", "right", "size", "seq", "op")
SETTINGS = {
    "key": [["id"], ["id", "region"], []],
    "on_duplicate": ["skip", "replace"],
    "latest_by": [None, "seq"],
    "deleted_when": [None, "op = 'D'"],
    "history": [False, True],
    "mode": ["append", "snapshot"],
    "size": ["long", "string"],
    "swapped": [False, True],
    "renamed": [False, True],
    "nulls": [[], ["n2"]],
    "rejects": [False, True],
    "sort_by": [[], ["seq"]],
    "partition_by": [[], ["region"], ["_source_date"]],
    "trim": [False, True],
    "map": [{}, {"n0": "zero", "s1": None}],
    "factor": [2, 3],
    "where": [None, "scaled <> 6"],
    "unpivot": [False, True],
    "lists": [False, True],
}
ONE_WAY = ("history", "mode", "renamed", "unpivot", "lists")
"""A table that no longer follows another is not kept up, an export stays whole, and a column is never removed."""
NEED_A_RELOAD = {"on_duplicate", "nulls", "rejects"}
STEPS = {"deliver": 7, "repeat": 1, "correct": 3, "edit": 7, "drop": 3, "roll_back": 2, "rebuild": 1, "expire": 1}


class File(NamedTuple):
    day: date
    rows: tuple[dict[str, str], ...]
    flag: str | None

    @property
    def name(self):
        return f"orders_{self.day}.csv"

    @property
    def text(self):
        return "".join(",".join(line) + "\n" for line in (HEADERS, *(row.values() for row in self.rows)))


def updates(settings):
    return settings["latest_by"] or settings["deleted_when"] or settings["history"]


def is_sound(settings):
    needs_key = updates(settings) or settings["mode"] == "snapshot"
    skips = settings["on_duplicate"] == "skip" and settings["mode"] == "append"
    is_one_shape = not (settings["unpivot"] and settings["lists"])
    return (settings["key"] or not needs_key) and not (skips and updates(settings)) and is_one_shape


def contract_of(settings):
    first, second = ("right", "left") if settings["swapped"] else ("left", "right")
    renamed = {"b": {"type": "string", "header": second}}
    if settings["renamed"]:
        renamed = {"c": renamed["b"] | {"aliases": ["b"]}}
    rules = {"type": "string", "trim": settings["trim"], "map": settings["map"]}
    texts = {"a": rules | {"header": first}, **renamed}
    if settings["unpivot"]:
        texts = {"side": "string", "text": rules}
    columns = {"id": "long", "region": "string", **texts, "size": settings["size"], "seq": "long", "op": "string"}
    columns["scaled"] = {"type": "long", "expression": f"seq * {settings['factor']}"}
    columns["steps"] = {"type": "list<list<long>>", "expression": "[range(n) for n in range(scaled % 4)]"}
    gates = [{"check": "deletions", "max_share": 1}, {"check": "rejected_rows", "max_share": 1}]
    gates += [{"check": "range", "column": "seq", "max": 7, "severity": "reject"}] * settings["rejects"]
    names = ("key", "on_duplicate", "latest_by", "deleted_when", "history", "mode", "sort_by", "partition_by", "where")
    table = {name: settings[name] for name in names if settings[name]}
    table |= {"files": ["*"], "reader": {"nulls": settings["nulls"]}, "gates": gates, "columns": columns}
    if settings["unpivot"]:
        table["unpivot"] = {"keep": ["id", "region", "size", "seq", "op"], "name": "side", "value": "text"}
        table["key"] = [*settings["key"], "side"] if settings["key"] else []
    tables = {"orders": table}
    if settings["lists"]:
        tables["steps"] = {"parent": {"table": "orders", "list": "steps"}, "columns": {"value": "list<long>"}}
        tables["parts"] = {"parent": {"table": "steps", "list": "value"}, "columns": {"value": "long"}}
        tables["parts"]["where"] = "value <> 1"
    return {"source": "../source", "tables": tables}


def expected(files, settings):
    """The table's rows. `files` are in the order in which they were first loaded."""

    def is_rejected(row):
        return (row["size"] == "x" and settings["size"] == "long") or (
            settings["rejects"] and int(row["seq"]) > 7 and not deletes(row)
        )

    def is_unmatched(row):
        return settings["where"] and int(row["seq"]) * settings["factor"] == 6

    def deletes(row):
        return bool(settings["deleted_when"]) and row["op"] == "D"

    def key_of(file, line, row):
        return tuple(row[name] for name in settings["key"]) or (file.day, line)

    def merge(held, file):
        skips = (file.flag or settings["on_duplicate"]) == "skip" and not settings["latest_by"]
        for line, row in enumerate(file.rows):
            key, age = key_of(file, line, row), (int(row["seq"]) * bool(settings["latest_by"]), file.day, line)
            if not (is_rejected(row) or is_unmatched(row)) and (key not in held or (not skips and age > held[key][0])):
                held[key] = age, row
        return held

    held = {}
    if settings["mode"] == "snapshot":
        for file in sorted(files):
            rejected = {key_of(file, line, row) for line, row in enumerate(file.rows) if is_rejected(row)}
            held = {key: held[key] for key in rejected & held.keys()} | merge({}, file)
    else:
        for by_contract, run in groupby(files, lambda file: settings["on_duplicate"] == "skip" and not file.flag):
            for file in sorted(run) if by_contract else run:
                merge(held, file)
    return sorted((one for _, row in held.values() if not deletes(row) for one in typed(row, settings)), key=repr)


def typed(row, settings):
    def cleaned(text):
        text = text and (text.strip() if settings["trim"] else text)
        return settings["map"].get(text, text)

    texts = {name: None if row[name].strip() in settings["nulls"] else row[name] for name in ("left", "right")}
    first, second = list(texts.values())[:: -1 if settings["swapped"] else 1]
    pairs = (
        [(side, cleaned(text)) for side, text in texts.items()] if settings["unpivot"] else [(cleaned(first), second)]
    )
    size, scaled = int(row["size"]) if settings["size"] == "long" else row["size"], int(row["seq"]) * settings["factor"]
    rest = size, int(row["seq"]), row["op"], scaled, [list(range(n)) for n in range(scaled % 4)]
    return [(int(row["id"]), row["region"], *pair, *rest) for pair in pairs]


def check_lists(site, key):
    """Each has the items of the rows that its parent holds, with their key, file and line."""

    def scanned(name, *columns):
        rows = site.table(name).scan().to_arrow().select([*key, "_source_file", "_source_row", *columns]).to_pylist()
        return sorted((tuple(row.values()) for row in rows), key=repr)

    steps = [(*row, at, step) for *row, steps in scanned("orders", "steps") for at, step in enumerate(steps, 1)]
    parts = [(*row, at, part) for *row, step in steps for at, part in enumerate(step, 1) if part != 1]
    assert scanned("steps", "_position", "value") == sorted(steps, key=repr)
    assert scanned("parts", "steps_position", "_position", "value") == sorted(parts, key=repr)


def rows_of(site, name="orders"):
    return sorted(site.rows(name), key=repr)


class Story:
    fixed = MappingProxyType({})
    """The settings that it never changes."""

    def __init__(self, site, seed):
        self.site, self.chance = site, random.Random(seed)
        self.days = [date(2024, 1, 1) + timedelta(day) for day in self.chance.sample(range(300), 300)]
        self.files, self.commits = [], {}
        self.settings = {name: values[0] for name, values in SETTINGS.items()}
        for _ in range(seed % 4):
            self.draw_a_setting()
        self.settings |= [{}, {"lists": True, "unpivot": False}, {"lists": False, "unpivot": True}][seed % 3]
        self.settings |= self.fixed
        site.configure(delete_files="large" if seed % 5 in (1, 3) else "always")
        site.contract.parent.mkdir()

    def draw_a_setting(self):
        name = self.chance.choice(list(SETTINGS))
        others = [value for value in SETTINGS[name] if value != self.settings[name]]
        edited = (
            self.settings | {name: SETTINGS[name][-1] if name in ONE_WAY else self.chance.choice(others)} | self.fixed
        )
        if is_sound(edited) and (name not in ("history", "mode") or self.chance.random() < 0.5):
            self.settings = edited
        return name

    def new_rows(self, rejectable):
        """A corrected export is the one delivery whose earlier version has a say, so it gets no rejected row."""
        chance = self.chance
        return tuple(
            {
                "id": str(chance.randrange(6)),
                "region": chance.choice(["north", "south"]),
                "left": chance.choice(["n0", "n1", "n2", " n0", "n1 "]),
                "right": f"s{chance.randrange(99)}",
                "size": chance.choice("1234x" if rejectable else "1234"),
                "seq": str(chance.randrange(10 if rejectable else 8)),
                "op": chance.choice("UUUD"),
            }
            for _ in range(chance.randint(3, 6))
        )

    def new_flag(self):
        flags = [None, None, "replace", *["skip"] * (not updates(self.settings))]
        return self.chance.choice(flags) if self.settings["key"] else None

    def load(self, needs_reload=(), **options):
        """An edit reaches the held rows in this load, or else the load names --reload."""
        site = self.site
        for path in site.source.iterdir():
            path.unlink()
        for file in self.files:
            site.deliver(file.name, file.text)
        YAML().dump(contract_of(self.settings), site.contract)
        if updates(self.settings) and self.settings["mode"] == "append":
            self.files = [file._replace(flag=file.flag and "replace") for file in self.files]
        try:
            report = site.project.load("shop", **options)
            said = "".join(report.tables[0].warnings)
        except LoadRefused as refusal:
            said = str(refusal)
            assert "--reload" in said
        if "--reload" in said:
            assert needs_reload, said
            report = site.project.load("shop", reload=True, **options)
        for table in report.tables:
            assert table.rows_read == table.rows_written + table.rows_rejected + table.rows_duplicate
        if any(table.status == "loaded" for table in report.tables):
            self.commits[report.datasets[0].load_id] = self.files

    def deliver(self, rows=None):
        self.files = [*self.files, File(self.days.pop(), rows or self.new_rows(True), flag := self.new_flag())]
        self.load(on_duplicate=flag)

    def repeat(self):
        self.deliver(self.chance.choice(self.files).rows)

    def correct(self):
        old, flag = self.chance.choice(self.files), self.new_flag()
        self.files = [File(old.day, self.new_rows(False), flag) if file == old else file for file in self.files]
        self.load(on_duplicate=flag, on_changed_file="replace")

    def edit(self):
        print(name := self.draw_a_setting(), self.settings[name])
        self.load(name in NEED_A_RELOAD or (name, self.settings[name]) == ("size", "long"))

    def drop(self):
        if len(self.files) > 1:
            old = self.chance.choice(self.files)
            self.site.project.drop("orders", file=old.name)
            self.files = [file for file in self.files if file != old]

    def roll_back(self):
        load_id = self.chance.choice(list(self.commits))
        self.site.project.rollback("shop", load_id)
        self.files = self.commits[load_id]
        self.load(needs_reload=True)

    def rebuild(self):
        shutil.rmtree(self.site.folder / "lake/warehouse")
        (self.site.folder / "lake/catalog.db").unlink()
        assert self.site.project.rebuild().success

    def expire(self):
        maintain(self.site.project.workspace, now=datetime.now(UTC) + timedelta(days=40))

    def fresh(self):
        """Files that came without a flag are loaded together."""
        shutil.rmtree(folder := self.site.root / "fresh", ignore_errors=True)
        folder.mkdir()
        site = Site(folder)
        site.contract.parent.mkdir()
        YAML().dump(contract_of(self.settings), site.contract)
        for _, run in groupby(self.files, lambda file: file.flag and file):
            for file in run:
                site.deliver(file.name, file.text)
            site.project.load("shop", on_duplicate=file.flag)
        return site

    def check(self):
        fresh = self.fresh()
        assert rows_of(self.site) == expected(self.files, self.settings) == rows_of(fresh)
        assert self.site.types() == fresh.types()
        if self.settings["lists"]:
            check_lists(self.site, self.settings["key"])
        if self.settings["history"]:
            assert rows_of(self.site, "orders_history") == rows_of(fresh, "orders_history")
        if self.settings["mode"] == "append":  # a snapshot's unchanged row stays that of the export that brought it
            lineage = ["_source_file", "_source_row"]
            assert (
                len(
                    {
                        repr(sorted(s.table().scan().to_arrow().select(lineage).to_pylist(), key=repr))
                        for s in (self.site, fresh)
                    }
                )
                == 1
            )


@pytest.mark.parametrize(
    ("seed", "steps"),
    [
        (0, 8),
        *(pytest.param(seed, 30, marks=pytest.mark.slow) for seed in (*range(1, 5), 17, 29, 35, 79)),
    ],
)
def test_the_table_equals_the_model_and_a_fresh_load_after_every_step(site, seed, steps):
    story = Story(site, seed)
    for _ in range(steps):
        name = story.chance.choices(list(STEPS), list(STEPS.values()))[0] if story.files else "deliver"
        print(name)  # shown when the test fails
        getattr(story, name)()
        story.check()
    assert [finding for finding in site.project.verify().findings if finding.kind != "source"] == []
