import json
import random
import zipfile

import pytest

from lakegate.readers.delimited import reader
from lakegate.review import window
from tests.review.election import hold_election, load_each, workbook

GATED = "orders: {key: [id], gates: [{check: range, column: qty, min: 0}], columns: {id: long, qty: long}}"


def trace(reviewer, table="orders", **key):
    found = reviewer.open(f"/review/tables/{table}?" + "&".join(f"is_{name}={one}" for name, one in key.items()))
    return reviewer.follow(found, ", line ")


def test_a_file_is_shown_as_its_sender_sees_it(site, reviewer):
    hold_election(site)
    screen = reviewer.file("clay")
    assert list(screen.grid()) == ["1 skipped: title", "3 header", "4", "5", "6", "7"]
    assert screen.grid()["3 header"] == ["Ward", "Party", "Votes"]
    assert screen.texts("//td[contains(@class, 'fault')]") == [
        "green⚠ This needs one of: red, blue.",
        "-31⚠ This needs a value of at least 0.",
    ]
    assert reviewer.follow(screen, "Next fault").texts("//*[@id='here']/bdi") == ["-31"]


@pytest.mark.parametrize("form", ["csv", "xlsx", "jsonl", "json", "zip"])
def test_paging_shows_each_line_once_and_stepping_finds_each_fault(site, reviewer, monkeypatch, form):
    monkeypatch.setattr(window, "_STRETCH_LINES", 130)
    monkeypatch.setattr(reader, "CHUNK_BYTES", 256)
    bad = sorted(random.Random(form).sample(range(200), 3))
    rows = [[number, -number - 1 if number in bad else 1] for number in range(200)]
    text, records = "id,qty\n" + "".join(f"{a},{b}\n" for a, b in rows), [{"id": a, "qty": b} for a, b in rows]
    forms = {"xlsx": workbook(["id", "qty"], *rows), "jsonl": "\n".join(map(json.dumps, records))}
    path = site.deliver(f"orders.{form}", (forms | {"json": json.dumps(records, indent=1)}).get(form, text))
    if form == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("orders.csv", text)
    site.state_tables(GATED)
    load_each(site)
    screen = reviewer.file("orders")
    for number in bad:
        assert screen.texts("//*[@id='here']/bdi") == [str(-number - 1)]
        screen = reviewer.follow(screen, "Next fault") if number != bad[-1] else screen
    screen, seen = reviewer.open(f"{screen.answer.url.path}?line=1"), []
    while True:
        header, *shown = screen.grid().values()
        seen += shown
        assert header == ["id", "qty"]
        if "Later lines" not in screen.text:
            break
        screen = reviewer.follow(screen, "Later lines")
    assert seen == [list(map(str, row)) for row in rows]


def test_a_fault_far_to_the_right_is_shown(site, reviewer):
    names = [f"c{number}" for number in range(150)]
    site.state_tables("orders: {gates: [{check: range, column: c140, max: 0}]}")
    site.deliver("orders.csv", f"{','.join(names)}\n{','.join(map(str, range(150)))}\n")
    load_each(site)
    screen = reviewer.file("orders")
    assert screen.texts("//*[@id='here']/bdi") == ["140"]
    assert reviewer.follow(screen, "Earlier columns").grid()["▶ 2"][0] == "60"


def test_a_file_that_cannot_be_read_says_so(site, reviewer):
    site.state_tables(GATED)
    site.deliver("orders.parquet", b"PAR1 and no more")
    load_each(site)
    screen = reviewer.file("orders")
    assert (
        "cannot be read" in screen.texts("//div[@class='notice']/b")[0] and "cannot be shown as a grid" in screen.text
    )


def test_a_row_leads_to_its_line_after_the_file_has_gone(site, reviewer):
    site.state_tables("orders: {key: [id], mode: snapshot, history: true, columns: {id: string, qty: long}}")
    path = site.deliver(
        "orders_2024-01.csv", "Orders of January\n\nid;qty\n" + "".join(f"K{n};{n}\n" for n in range(90))
    )
    site.load()
    path.unlink()
    for table in ("orders", "orders_history"):
        assert trace(reviewer, table, id="k77").texts("//tr[@id='here']") == ["▶ 81 K77 77"]
    assert "No row has that" in reviewer.open("/review/tables/orders?is_id=' OR true --").text


def test_an_item_of_a_list_leads_to_its_record(site, reviewer):
    site.state_tables("orders: {key: [id]}\nitems: {parent: {table: orders, list: items}}")
    site.deliver("orders.jsonl", '{"id": 1, "items": [{"sku": "a"}]}\n{"id": 2, "items": [{"sku": "b"}]}\n')
    site.load()
    assert trace(reviewer, "items", **{"": "b"}).texts("//tr[@id='here']")[0].startswith("▶ 2 2")


def test_a_table_lists_its_loads_and_what_each_changed(site, reviewer):
    hold_election(site)
    site.project.rollback("shop")
    table = reviewer.follow(reviewer.open("/review/tables"), "results")
    assert "Valid ballots only." in table.text and "January, as certified" in table.text
    assert table.tree.xpath("//svg/rect/@height") == ["100.0", "33.3"]
    assert "0 rows added, 0 changed, 4 removed" in reviewer.follow(table, "Rolled back").text
    assert "4 rows added" in reviewer.follow(table, "(undone)").text


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("mask", ["hash", "drop"])
def test_a_masked_value_is_on_no_screen(site, reviewer, form, mask):
    def content(*rows):
        rows = [["SECRET list", None, None], *rows]
        return workbook(*rows) if form == "xlsx" else "\n".join(",".join(str(c or "") for c in row) for row in rows)

    site.configure({"LAKEGATE_MASK_KEY": "a long and random text"})
    site.state_tables(GATED)
    site.edit(files=["orders_*"], columns={"ssn": {"type": "string", "mask": mask}})
    site.deliver(f"orders_a.{form}", content(["id", "qty", "ssn"], [1, 1, "SECRET1"], [2, 2, "SECRET2"]))
    site.deliver(
        f"orders_b.{form}", content(["id", "qty", "ssn"], [3, -1, "SECRET3"], [4, "SECRET4", 4], [7, 7, "SECRET7"])
    )
    site.deliver(f"orders_c.{form}", content(["id", "qty", "number"], [5, 5, "SECRET5"], [8, 8, "SECRET8"]))
    load_each(site)
    table = reviewer.open("/review/tables/orders")
    screens = [reviewer.open(), reviewer.file("orders_b"), reviewer.file("orders_c"), table, trace(reviewer, id=2)]
    upload = reviewer.upload(f"orders_d.{form}", content(["id", "qty", "ssn"], [6, 6, "SECRET6"], [9, 9, "SECRET9"]))
    screens += [upload, reviewer.follow(table, "Loaded"), reviewer.press(screens[2], "Accept", renamed="ssn number")]
    assert [screen.status for screen in screens] == [200] * 8 and "is accepted" in screens[-1].text
    assert not [screen.text for screen in screens if "SECRET" in screen.answer.text]
    assert screens[1].grid()["3"] == ["3", "-1", "(left out for privacy)"]


@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_purged_row_is_not_beside_a_traced_one(site, reviewer, form):
    site.state_tables("orders: {key: [id], columns: {id: long, name: string}}")
    site.deliver(
        f"orders.{form}",
        workbook(["id", "name"], [1, "Ana"], [2, "Bo"]) if form == "xlsx" else "id,name\n1,Ana\n2,Bo\n",
    )
    site.load()
    assert "Ana" in trace(reviewer, id=2).text
    site.project.drop("raw.shop.orders", where="id = 1", purge=True)
    screen = trace(reviewer, id=2)
    assert "Ana" not in screen.text and screen.texts("//tr[@id='here']") == ["▶ 3 2 Bo"]
