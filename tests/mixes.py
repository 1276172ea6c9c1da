"""Seeded mixes of deliveries, refusals, acceptances, merges and rollbacks, and what Dagster must show after each."""

import hashlib
import random
from datetime import timedelta

from lakegate import LakegateError

MOVES = ("deliver", "spoil", "merge", "correct", "accept", "roll_back", "shell")


class Mix:
    """`load()` runs all of `days`, and `accept(message)` launches a refusal's run config. Each gives its error."""

    def __init__(self, site, first, load, accept, seed):
        self.site, self._load, self._accept, self.chance = site, load, accept, random.Random(seed)
        self.days = [str(first + timedelta(days)) for days in range(9)]
        self.red, self.error, self.ids = set(), None, iter(range(1000, 9999))
        self.loaded, self.rolled_back = set(), set()
        site.edit(key=["id"], on_duplicate="replace")

    def rows(self):
        if self.site.table() is None:
            return {}
        found = self.site.project.sql("SELECT _source_date::VARCHAR, count(*) FROM raw.shop.orders GROUP BY ALL")
        return dict(found.rows())

    def colours(self):
        """To be asked after each move. A date that has had rows is green without any, unless a rollback took them."""
        rows = self.rows()
        self.rolled_back -= rows.keys()
        self.loaded |= rows.keys()
        return dict.fromkeys(self.loaded, "green") | dict.fromkeys(self.red | self.rolled_back, "red")

    def deliver(self):
        for day in self._free(2):
            self._write(day, [next(self.ids) for _ in range(self.chance.randint(1, 3))])
        self.run()

    def spoil(self):
        for day, quantity in zip(self._free(2), (-1, 1), strict=False):
            self._write(day, [next(self.ids)], quantity)
        self.run()

    def merge(self):
        """A later date takes every key of the earliest."""
        if (rows := self.rows()) and (later := [day for day in self._free(9) if day > min(rows)]):
            keys = self.site.project.sql(f"SELECT id FROM raw.shop.orders WHERE _source_date = '{min(rows)}'")
            self._write(later[0], keys["id"])
        self.run()

    def correct(self):
        for day in sorted(self.rows())[-1:]:
            self._write(day, [next(self.ids)])
        self.run()

    def accept(self):
        if self.error:
            self._accept(self.error)
            self.red, self.error = self.red & self._unanswered(), None

    def roll_back(self):
        before = self.rows()
        try:
            self.site.project.rollback("shop")
            self.rolled_back |= before.keys() - self.rows().keys()
        except LakegateError as error:
            assert "no load" in str(error)

    def shell(self):
        for day in self._free(1):
            self.site.load(self._write(day, [next(self.ids)]))

    def run(self):
        self.error, self.red = self._load(), self._unanswered()
        assert bool(self.error) == bool(self.red), self.error
        assert all(day in self.error for day in self.red)

    def _unanswered(self):
        """The dates whose file the ledger has neither taken nor declined as it is now."""
        from lakegate.automation.table_state import TableState

        entries = TableState(self.site.project.workspace, "raw.shop.orders").ledger.entries
        latest = {entry.unit.name: entry.unit.sha256 for entry in entries if entry.state != "undone"}
        files = (path for day in self.days if (path := self._path(day)).exists())
        return {f.stem[-10:] for f in files if latest.get(f.name) != hashlib.sha256(f.read_bytes()).hexdigest()}

    def _path(self, day):
        return self.site.source / f"orders_{day}.csv"

    def _free(self, most):
        free = [day for day in self.days if not self._path(day).exists()]
        return self.chance.sample(free[: most + 1], min(most, len(free)))

    def _write(self, day, ids, quantity=1):
        return self.site.deliver(self._path(day).name, "id,qty\n" + "".join(f"{id_},{quantity}\n" for id_ in ids))
