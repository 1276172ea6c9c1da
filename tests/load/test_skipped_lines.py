"""Each line that is not blank is header, record, rejected or skipped, and a table's header is guessed only once."""

import json

import pytest

from lakegate import LakegateError
from tests.readers.grid.conftest import as_sheet

DRESSED = "Landings by port\n,,\nport,boats,crew\nOban,14,220\n\n,,\nWick,9,131\nport,boats,crew\nAyr,21,340\n"
DRESSED += "Total,44,691\nSource: harbour office,,\n"
SKIPPED = [
    (1, "title", "Landings by port"),
    (2, "empty row", ",,"),
    (6, "empty row", ",,"),
    (8, "repeated header", "port,boats,crew"),
    (10, "total", "Total,44,691"),
    (11, "footnote", "Source: harbour office,,"),
]
UNITS = "site,depth,heat\n,m,°C\nOban,41,7\nWick,39,8\n"


def skipped(site, columns="line, reason, raw"):
    return site.project.sql(f"SELECT {columns} FROM raw.shop._skipped ORDER BY file, line").rows()


@pytest.mark.slow
def test_the_shell_counts_and_keeps_them(site):
    site.deliver("orders.csv", DRESSED)
    (table,) = json.loads(site.run("load", site.source, "--dataset", "shop", "--yes", "--json").stdout)["tables"]
    assert [table[name] for name in ("rows_read", "rows_rejected", "lines_skipped")] == [3, 0, 6]
    assert table["files"][0]["lines_skipped"] == 6
    found = json.loads(site.run("sql", "FROM raw.shop._skipped", "--json").stdout)
    assert [(row["line"], row["reason"], row["raw"]) for row in found] == SKIPPED
    assert list(found[0]) == site.project.rejects().columns
    assert site.project.rejects().is_empty() and not site.project.verify().findings


def test_a_sheets_rows_are_kept_as_lines_of_csv(site):
    as_sheet(DRESSED, site.source / "orders.xlsx")
    assert site.load().tables[0].lines_skipped == 4
    assert skipped(site) == [(line, kind, raw.rstrip(",")) for line, kind, raw in SKIPPED if kind != "empty row"]


@pytest.mark.parametrize("name", ["orders.csv", "orders.xlsx"])
def test_so_are_those_that_the_contract_leaves_out(site, name):
    text = "a,b\nid,n\n1,2\n3,4\n5,6\n"
    site.deliver(name, text) if name.endswith("csv") else as_sheet(text, site.source / name)
    site.contract.parent.mkdir()
    site.contract.write_text(
        f"source: {site.source}\ntables:\n  orders:\n    files: ['**']\n    reader: {{range: '2:4'}}\n"
    )
    site.load()
    assert (site.rows(), skipped(site, "line, raw")) == ([(1, 2), (3, 4)], [(1, "a,b"), (5, "5,6")])


def test_they_follow_their_file_through_corrections_rollbacks_and_purges(site):
    site.deliver("orders/1.csv", "First title\n\nid,n\n1,2\n")
    site.deliver("orders/2.csv", "Second title\n\nid,n\n3,4\n5\n7,8\n")
    site.load()
    site.deliver("orders/1.csv", "Mended title\n\nid,n\n1,3\n")
    site.load(on_changed_file="replace")
    assert skipped(site, "raw") == [("Mended title",), ("Second title",)]
    site.project.rollback("shop")
    assert skipped(site, "raw") == [("First title",), ("Second title",)]
    site.project.drop("shop.orders", file="*1.csv", purge=True)
    assert (skipped(site, "raw"), site.project.rejects()["raw"].to_list()) == ([("Second title",)], ["5"])
    site.project.drop("shop.orders", column="n", purge=True)
    assert skipped(site, "raw") == [("(purged)",)]
    assert not [finding for finding in site.project.verify().findings if finding.kind != "source"]


def test_a_mask_withholds_their_text(site):
    site.configure({"LAKEGATE_MASK_KEY": "a key"})
    site.deliver("orders/1.csv", "For ann@example.org only\n\nid,email\n1,ann@example.org\n2,bo@example.org\n")
    site.load()
    site.edit(columns={"email": {"type": "string", "mask": "hash"}})
    site.deliver("orders/2.csv", "For cy@example.org only\n\nid,email\n3,cy@example.org\n")
    site.load()
    assert [raw.startswith("(withheld") for (raw,) in skipped(site, "raw")] == [True, True]


def test_a_first_load_writes_the_rows_of_its_header_into_the_contract(site):
    site.deliver("orders/1.csv", UNITS)
    site.load()
    assert "header_rows: 2" in site.contract.read_text()
    site.deliver("orders/2.csv", "A title\n\nsite,depth,heat\n,m,°C\nAyr,12,9\nMull,13,6\n")
    site.deliver("orders/3.csv", "site,depth,heat\nRum,5,6\nEigg,7,8\n")
    (table,) = site.load().tables
    assert [row[0] for row in site.rows()] == ["Oban", "Wick", "Ayr", "Mull", "Rum", "Eigg"]
    assert any("'Rum, 5, 6' may be a record" in warning for warning in table.warnings)
    assert not site.project.verify().findings


@pytest.mark.parametrize("first", ["Rum,5,ND", "Rum,broken,broken", "Rum,<0.1,<0.1", ",lost,lost"])
@pytest.mark.parametrize("together", [True, False])
def test_a_record_never_takes_the_place_of_a_row_of_units(site, first, together):
    site.deliver("orders/1.csv", UNITS)
    if not together:
        site.load()
    site.deliver("orders/2.csv", f"site,depth,heat\n{first}\nEigg,7,8\nMuck,9,3\n")
    site.load(on_drift="evolve")
    assert len(site.rows()) == 5


def test_other_units_are_refused(site):
    site.deliver("orders/1.csv", UNITS)
    site.load()
    site.deliver("orders/2.csv", UNITS.replace(",m,", ",ft,"))
    assert "'depth' is in 'ft', and the table's is in 'm'" in str(site.refused())


def test_once_a_table_has_its_columns_no_row_joins_its_header_by_guess(site):
    site.deliver("orders/1.csv", "site,depth,heat\nRum,5,6\nEigg,7,8\n")
    site.load()
    site.deliver("orders/2.csv", UNITS)
    assert "'°C'" in str(site.refused())


def test_stated_rows_are_joined_though_nothing_shows_it(site):
    site.deliver("orders.csv", "Who,Where,\nname,town,land\nAnn,Oslo,Norway\nBo,Rome,Italy\n")
    site.contract.parent.mkdir()
    site.contract.write_text(f"source: {site.source}\ntables:\n  orders:\n    reader: {{header_rows: 2}}\n")
    site.load()
    assert (list(site.types()), len(site.rows())) == (["who_name", "where_town", "where_land"], 2)


def test_a_misread_row_is_told_once_and_the_setting_mends_it(site):
    names = range(30)
    rows = [[f"c{n}" for n in names], ["about"] * 30, *([str(n * row) for n in names] for row in range(2, 9))]
    as_sheet("\n".join(map(",".join, rows)), site.source / "orders.xlsx")
    (warning,) = site.load(table="orders").tables[0].warnings
    assert "27 more columns stay text" in warning and "line 2 of orders.xlsx#Data" in warning
    site.edit(reader={"header_rows": 2})
    site.load(reload=True)
    assert len(site.rows()) == 7


def test_no_header_has_no_rows(site):
    site.deliver("orders.csv", UNITS)
    site.load()
    site.edit(reader={"header": False, "header_rows": 2})
    with pytest.raises(LakegateError, match="there is no header"):
        site.load()


def test_a_last_record_with_empty_cells_is_not_deleted_from_a_snapshot(site):
    site.deliver("orders/2024-01-01.csv", "product,price,stock\nBolt,0.2,500\nKey,1.5,3\nNut,0.1,800\n")
    site.load(mode="snapshot", key="product")
    site.deliver("orders/2024-01-02.csv", "product,price,stock\nBolt,0.2,500\nNut,0.1,800\nKey,,\n")
    site.load()
    assert ("Key", None, None) in site.rows()


def test_a_header_that_names_the_dates_beneath_it_is_not_shifted_to_make_row_names(site):
    rows = "1958-03,315.70,314.43\n1958-04,317.45,315.16\n1958-05,317.51,314.69\n"
    site.deliver("orders.csv", f"Date,Average\n{rows}")
    assert "3 fields where 2 are expected" in str(site.refused())
    site.deliver("orders.csv", f"Open,Close\n{rows}")
    site.load()
    assert list(site.types()) == ["column_1", "open", "close"]
