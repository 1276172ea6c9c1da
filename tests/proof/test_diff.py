"""`diff` and `sql --as-of`."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from lakegate import LakegateError
from lakegate.upkeep.maintain import maintain


def delivered(site, number, text, **options):
    site.deliver(f"orders/{number}.csv", text)
    return site.load(**options).datasets[0].load_id


def counts(diff):
    return diff.added, diff.changed, diff.removed


@pytest.fixture
def loads(site):
    """A first load, a merge with a rejected row, and a correction that also retypes a column and adds one."""
    first = delivered(site, 1, "id,amount,town\n1,10,Ely\n2,20,Rye\n3,30,Ely\n", key="id")
    second = delivered(site, 2, "id,amount,town\n2,21,Rye\n3,30,Ely\n4,40,Looe\n5\n", on_duplicate="replace")
    site.deliver("items.csv", "sku,name\n1,pen\n")
    text = "id,amount,town,note\n2,21.5,Bath,late\n3,30,Ely,\n"
    return first, second, delivered(site, 2, text, on_duplicate="replace", on_changed_file="replace", on_drift="evolve")


@pytest.mark.parametrize("expired", [False, True])
def test_the_past_is_compared_and_queried_even_after_its_snapshots_expired(site, loads, expired):
    first, second, third = loads
    if expired:
        maintain(site.project.workspace, now=datetime.now(UTC) + timedelta(days=40))
    project = site.project
    last = project.diff("orders")
    assert (counts(last), last.from_load, last.to_load) == ((0, 1, 1), second, third)
    assert last.columns == {"amount": 1, "town": 1, "note": 1}
    assert last.schema_changes == ["~ amount (long) -> amount (double)", "+ note (string)"]
    assert "~ id=2" in repr(last) and "town: 'Rye' -> 'Bath'" in repr(last)
    assert counts(project.diff("shop.orders", to_load=second[-6:])) == (1, 1, 0)
    assert counts(project.diff("orders", to_load=first)) == (3, 0, 0)
    assert counts(project.diff("orders", first)) == (0, 1, 0)
    assert counts(project.diff("orders", third, second)) == (1, 1, 0)
    assert counts(project.diff("items", to_load=second)) == (0, 0, 0)

    query = "SELECT id, amount FROM orders ORDER BY id"
    assert project.sql(query, as_of=first).rows() == [(1, 10), (2, 20), (3, 30)]
    assert project.sql(query, as_of=second).rows() == [(1, 10), (2, 21), (3, 30), (4, 40)]
    assert project.sql("SELECT count(*) FROM orders", as_of=second).item() == 4
    assert [project.sql("SELECT count(*) FROM _rejects", as_of=load).item() for load in loads] == [0, 1, 0]
    with pytest.raises(LakegateError, match=r"raw\.shop\.items did not exist at"):
        project.sql("FROM items", as_of=second)


def test_a_time_names_the_loads_up_to_it(site):
    delivered(site, 1, "id,amount\n1,10\n")
    between = datetime.now(UTC)
    delivered(site, 2, "id,amount\n2,20\n")
    shown = site.project.history()[0].at
    for when, rows in {between: 1, between.isoformat(): 1, shown: 2, between.date() + timedelta(1): 2}.items():
        assert site.project.sql("SELECT count(*) FROM orders", as_of=when).item() == rows
    for when, message in {"2020-01-01": "did not exist", "2020-13-01": "write a time as", "zz": "not a load"}.items():
        with pytest.raises(LakegateError, match=message):
            site.project.sql("FROM orders", as_of=when)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ('{"n": 1}\n{"n": 1}\n{"n": 2}', '{"n": 2}\n{"n": 1}\n{"n": 3}', (1, 0, 1)),
        ('{"n": 1, "s": {"a": [1]}}', '{"n": 1, "s": {"a": [1]}}\n{"n": 2, "s": {"b": 1}}', (1, 0, 0)),
        (
            '{"n": 1, "d": "2024-01-31"}',
            '{"n": 1, "d": "2024-01-31T00:00:00"}\n{"n": 2, "d": "2024-01-31T01:00:00"}',
            (1, 0, 0),
        ),
        ('{"n": 10}', '{"n": 10}\n{"n": "x"}', (1, 0, 0)),
    ],
    ids=["repeats", "new field", "date to timestamp", "number to text"],
)
def test_without_a_key_rows_are_compared_whole(site, before, after, expected):
    for text in (before, after):
        site.deliver("orders.jsonl", text)
        site.load(on_changed_file="replace", on_drift="evolve")
    assert counts(site.project.diff("orders")) == expected


def test_upkeep_is_no_change_and_a_rollback_is_one(site):
    first = delivered(site, 1, "id,amount\n1,10\n")
    delivered(site, 2, "id,amount\n2,20\n")
    maintain(site.project.workspace)
    assert counts(site.project.diff("orders")) == counts(site.project.diff("orders", first)) == (1, 0, 0)
    site.project.rollback("shop")
    assert counts(site.project.diff("orders")) == (0, 0, 1)


@pytest.mark.slow
def test_the_commands(site, loads):
    answer = json.loads(site.run("diff", "orders", "--from", loads[0], "--to", loads[1], "--json").stdout)
    assert (answer["added"], answer["changed"], answer["removed"], answer["columns"]) == (1, 1, 0, {"amount": 1})
    assert site.run("sql", "SELECT sum(amount) AS s FROM orders", "--as-of", loads[0], "--csv").stdout == '"s"\n60\n'
    assert site.run("diff", "nothing").returncode == 2


def test_a_renamed_column_is_no_change_in_a_history_or_in_rows_that_were_made_again(site):
    delivered(site, 1, "id,town\n1,Ely\n2,Rye\n", key="id")
    site.edit(history=True, on_duplicate="replace")
    first = site.load().datasets[0].load_id
    site.contract.write_text(site.contract.read_text().replace("town: {", "city: {aliases: [town], "))
    delivered(site, 2, "id,city\n2,Looe\n")
    assert site.project.diff("orders_history").columns == {"_valid_to": 1}
    maintain(site.project.workspace, now=datetime.now(UTC) + timedelta(days=40))
    assert site.project.diff("orders", from_load=first).columns == {"city": 1}


@pytest.mark.parametrize(("before", "after", "change"), [("", "987654321", "added"), ("987654321", "", "removed")])
def test_rows_that_only_came_or_went_are_all_counted_and_the_first_are_shown(site, before, after, change):
    delivered(site, 1, "id\n" + "\n".join(before + after), key="id")
    if before:
        site.project.rollback("shop")
    diff = site.project.diff("orders")
    assert counts(diff) == (len(after), 0, len(before))
    assert [(example.change, example.key) for example in diff.examples] == [(change, {"id": n}) for n in range(1, 6)]
