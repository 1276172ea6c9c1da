"""`verify` reports no difference where there is none."""

from datetime import UTC, datetime, timedelta

import pytest

from lakegate.commit.row_sets import RowSet
from lakegate.proof.receipt import make_receipt
from lakegate.upkeep.maintain import maintain


@pytest.mark.slow
def test_a_field_of_100_megabytes(site):
    site.deliver("orders.csv", f"id,note\n1,{'x' * 100_000_000}\n2,y\n")
    site.load()
    (result,) = site.project.verify().datasets
    assert (result.findings, result.rows_compared) == ([], 2)


def test_upkeep_removes_the_files_that_are_about_to_be_read(site, monkeypatch):
    stream = RowSet.stream

    def overtaken(*arguments):
        monkeypatch.undo()
        (done,) = maintain(site.project.workspace, keep_days=0, now=datetime.now(UTC) + timedelta(days=4)).tables
        assert done.files_compacted and done.orphans_removed
        return stream(*arguments)

    def load_twice(first):
        for number in (first, first + 1):
            site.deliver(f"orders/{number}.csv", f"id,amount\n{number},0\n")
            site.load()
        monkeypatch.setattr(RowSet, "stream", overtaken)

    load_twice(1)
    (result,) = site.project.verify().datasets
    assert (result.findings, result.rows_compared) == ([], 2)
    load_twice(3)
    assert make_receipt(site.project.workspace, "shop").tables["orders"].rows == 4
