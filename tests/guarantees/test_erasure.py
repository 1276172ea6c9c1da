"""A marked value goes through a seeded random history, and is then erased in one of each way.

No byte may have it afterwards, while all other rows are as the model of test_deliveries_and_contract.py has them.
"""

from itertools import count
from types import MappingProxyType

import pytest

from lakegate.commit.snapshot import commit_all
from lakegate.commit.sweep import Sweep
from lakegate.upkeep import compaction
from lakegate.upkeep.maintain import maintain
from lakegate.upkeep.revisions import Revisions
from tests.guarantees.processes import outcome
from tests.guarantees.test_deliveries_and_contract import STEPS, Story, expected, rows_of
from tests.traces import SECRET, places_of
from tests.upkeep.test_interruptions import call_until

MARKED_ID = "3"


class MarkedStory(Story):
    """One person has the marked value in `left`, in all of their rows."""

    fixed = MappingProxyType({"unpivot": False})

    def __init__(self, site, seed):
        super().__init__(site, seed)
        site.configure({"LAKEGATE_MASK_KEY": "a key"})
        self.marked_files = set()

    def new_rows(self, rejectable):
        rows = super().new_rows(rejectable)
        rows = rows if self.marked_files else (*rows, rows[0] | {"id": MARKED_ID})
        return tuple(row | {"left": SECRET} if row["id"] == MARKED_ID else row for row in rows)

    def load(self, *arguments, **options):
        self.marked_files |= {file.name for file in self.files if SECRET in file.text}
        super().load(*arguments, **options)

    def rebuild(self):
        catalog = self.site.project.workspace.catalog
        for identifier in catalog.identifiers():
            catalog.drop(identifier)
        assert self.site.project.rebuild().success

    def expire(self):
        maintain(self.site.project.workspace, keep_days=0)

    def draw(self, steps):
        for _ in range(steps):
            name = self.chance.choices(list(STEPS), list(STEPS.values()))[0] if self.files else "deliver"
            print(name)  # shown when the test fails
            getattr(self, name)()
        return self

    @property
    def column(self):
        """The place and name of the column that has the marked value."""
        return (3, "c" if self.settings["renamed"] else "b") if self.settings["swapped"] else (2, "a")

    def others(self):
        files = [file._replace(rows=tuple(row for row in file.rows if row["id"] != MARKED_ID)) for file in self.files]
        return expected(files, self.settings)


def without(place, rows):
    return sorted((row[:place] + row[place + 1 :] for row in rows), key=repr)


def by_rows(story, where):
    story.site.project.drop("orders", where=where, purge=True)
    assert rows_of(story.site) == story.others()
    for _ in range(2):
        story.deliver()
    return story.others()


def by_key(story):
    return by_rows(story, f"id = {MARKED_ID}")


def by_value(story):
    """Without the person's own column in the key, later rows are held off under the keys that they had."""
    if story.settings["key"] == ["id", "region"]:
        story.site.project.drop("orders", where=f"{story.column[1]} = '{SECRET}'", purge=True)
        return story.others()
    return by_rows(story, f"{story.column[1]} = '{SECRET}'")


def by_files(story):
    for name in sorted(story.marked_files):
        story.site.project.drop("orders", file=name, purge=True)
    return expected([file for file in story.files if file.name not in story.marked_files], story.settings)


def by_column(story):
    story.site.project.drop("orders", column=story.column[1], purge=True)
    return without(story.column[0], expected(story.files, story.settings))


def by_mask(story):
    header = {"type": "string", "header": "left", "mask": "drop", "aliases": ["b"] * (story.column[1] == "c")}
    story.site.edit(columns={story.column[1]: header})
    story.site.project.load("shop")
    return without(story.column[0], expected(story.files, story.settings))


def by_table(story):
    story.site.project.drop("orders", purge=True)


WAYS = (by_key, by_value, by_files, by_column, by_mask, by_table)


@pytest.mark.parametrize(
    ("way", "seed", "steps"),
    [
        (by_value, 2, 4),
        *(pytest.param(way, seed, 12, marks=pytest.mark.slow) for seed, way in enumerate((*WAYS, by_key, by_value))),
    ],
)
def test_an_erased_value_is_in_no_byte_and_the_other_rows_stay(site, way, seed, steps):
    story = MarkedStory(site, seed).draw(steps)
    assert places_of(site)
    rows = way(story)
    for step in (lambda: None, story.rebuild, lambda: site.project.load("shop")):
        step()
        assert places_of(site, outside_bronze=way is by_mask) == []
        assert (site.table() and rows_of(site)) == rows
    assert [finding for finding in site.project.verify().findings if finding.kind != "source"] == []


@pytest.fixture
def marked(site):
    site.configure({"LAKEGATE_MASK_KEY": "a key"})
    site.deliver("orders/1.csv", f"id,who\n1,ann\n2,{SECRET}\n")
    site.load(key="id")
    site.edit(history=True, on_duplicate="replace")
    site.deliver("orders/2.csv", f"id,who\n3,cy\n2,{SECRET}\n4,di\n2,{SECRET},broken\n")
    site.load()
    return site


FORGETTING = {"name": "orders", "where": "id = 2", "purge": True}


def assert_forgotten(site):
    assert places_of(site) == [] and site.project.verify()
    assert sorted(site.rows()) == [(1, "ann"), (3, "cy"), (4, "di")] and len(site.rows("orders_history")) == 3


@pytest.mark.slow
def test_a_purge_that_is_killed_a_little_later_each_time_ends_the_same(marked):
    for writes in count(0, 5):
        if outcome(call_until, marked.folder, "drop", FORGETTING, writes):
            break
        assert {(1, "ann"), (3, "cy"), (4, "di")} <= set(marked.rows())
    assert writes > 10
    assert_forgotten(marked)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "step"), [(Revisions, "locked"), (Sweep, "finish"), (Sweep, "_sweep_files"), (Sweep, "_sweep_records")]
)
def test_upkeep_in_the_midst_of_a_purge(marked, monkeypatch, owner, step):
    def after_upkeep(*arguments):
        monkeypatch.setattr(owner, step, original)
        maintain(marked.project.workspace, keep_days=0)
        return original(*arguments)

    original = getattr(owner, step)
    monkeypatch.setattr(owner, step, after_upkeep)
    marked.project.drop(**FORGETTING)
    assert_forgotten(marked)


@pytest.mark.slow
def test_a_purge_in_the_midst_of_a_compaction(marked, monkeypatch):
    def after_a_purge(commits):
        monkeypatch.setattr(compaction, "commit_all", commit_all)
        marked.project.drop(**FORGETTING)
        return commit_all(commits)

    monkeypatch.setattr(compaction, "commit_all", after_a_purge)
    maintain(marked.project.workspace, keep_days=0)
    assert_forgotten(marked)
