import pytest

from lakegate import LakegateError
from lakegate.upkeep.maintain import maintain


@pytest.fixture
def tagged(site):
    site.deliver("orders/1.csv", "id,who\n1,Ana\n")
    site.deliver("towns.csv", "name\nOslo\n")
    site.load()
    site.project.tag("shop", "v1")
    for number in (2, 3):
        site.deliver(f"orders/{number}.csv", f"id,who\n{number},Bo\n")
        site.load()
    return site


def ids(site, as_of=None):
    return site.project.sql("SELECT id FROM orders ORDER BY id", as_of)["id"].to_list()


def test_a_tag_works_wherever_a_load_does_and_is_never_expired(tagged):
    assert maintain(tagged.project.workspace, keep_days=0).tables[0].snapshots_expired
    table = tagged.table()
    assert table.scan(snapshot_id=table.snapshot_by_name("v1").snapshot_id).to_arrow()["id"].to_pylist() == [1]
    assert "v1" in tagged.table("towns").refs() and ids(tagged, "v1") == [1]
    assert tagged.project.diff("orders", "v1").added == 2
    tagged.project.rollback("shop", "v1")
    assert ids(tagged) == [1]
    tagged.project.rollback("shop")
    assert ids(tagged, "v1") == [1]


def test_a_tag_never_moves(tagged):
    with pytest.raises(LakegateError, match="never moves"):
        tagged.project.tag("shop", "v1")
    first, second, _ = (event.load_id for event in tagged.project.history()[::-1])
    assert [(one.name, one.load_id) for one in tagged.project.tag("shop", "v1", first)] == [("v1", first)]
    tagged.project.tag("shop", "2.0", second)
    assert [one.name for one in tagged.project.tag("shop", "v1", delete=True)] == ["2.0"]
    assert list(tagged.table().refs()) == ["main", "2.0"] and ids(tagged, "2.0") == [1, 2]
    with pytest.raises(LakegateError, match="nor a tag"):
        ids(tagged, "v1")


@pytest.mark.parametrize("name", ["main", "2024-01-31", "../x", "a b", ""])
def test_a_name_that_would_mean_something_else_is_refused(site, name):
    site.state_tables("orders:")
    with pytest.raises(LakegateError, match="cannot name a tag"):
        site.project.tag("shop", name)


def test_a_dropped_table_is_still_in_its_tag(tagged):
    tagged.project.drop("raw.shop.orders")
    maintain(tagged.project.workspace, keep_days=0)
    assert ids(tagged, "v1") == [1]
    assert [one.rows for one in tagged.project.export("shop", tagged.root / "out", as_of="v1").tables] == [1, 1]


def test_a_purge_says_which_tags_it_ends(tagged):
    tagged.deliver("notes.csv", "text\nhello\n")
    tagged.load()
    tagged.project.tag("shop", "v2")
    assert tagged.project.drop("raw.shop.notes", purge=True).tags_ended == ["v2"]
    plan = tagged.project.drop("raw.shop.orders", where="id = 1", purge=True, dry_run=True)
    assert "It ends these tags, which can no longer be read: v1." in repr(plan) and ids(tagged, "v1") == [1]
    tagged.project.drop("raw.shop.orders", where="id = 1", purge=True)
    assert tagged.project.tag("shop") == [] and list(tagged.table("towns").refs()) == ["main"]
    assert not [path for path in (tagged.folder / "lake").rglob("*") if path.is_file() and b"Ana" in path.read_bytes()]
