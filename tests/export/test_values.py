"""Whatever is exported has the table's values."""

import csv
import json
from datetime import date, datetime

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakegate import LakegateError, Project
from lakegate.export import files, workbook
from lakegate.onboarding.importing.importer import import_file
from tests.export.awkward import TEXTS, awkward_rows, load_awkward, parquet


def imported(site, package):
    (folder := site.root / "reader").mkdir()
    project = Project(folder)
    dataset, _ = import_file(project.workspace, package, None, {})
    dataset.save(dataset.contract)
    report = project.load(dataset.name)
    assert not any(table.rows_rejected or table.lines_skipped for table in report.tables)
    return project


def rows_of(project, name="orders"):
    rows = project.workspace.catalog.table(f"raw.shop.{name}").scan().to_arrow().sort_by("_source_row")
    return rows.select([name for name in rows.column_names if not name.startswith("_source_")])


@pytest.mark.parametrize(("form", "seed"), [("csv", 0), ("csv", 1), ("csv", 2), ("parquet", 3)])
def test_a_package_loads_back_to_equal_values(site, form, seed):
    load_awkward(site, seed)
    site.project.export("shop", site.root / "out", form)
    back, own = rows_of(imported(site, site.root / "out")), rows_of(site.project)
    assert back.schema.types == own.schema.types
    assert {name: repr(back[name].to_pylist()) for name in own.column_names} == {
        name: repr(own[name].to_pylist()) for name in own.column_names
    }


@pytest.mark.parametrize("cells", [TEXTS, TEXTS[::-1], ["a", None, "", "b"], [None], [], ["text"], ["-----", " ", "x"]])
@pytest.mark.parametrize("width", [1, 2])
def test_rows_that_look_like_no_records_load_back(site, cells, width):
    names = ["text", "more"][:width]
    site.deliver("orders.parquet", parquet(pa.table({name: pa.array(cells, pa.string()) for name in names})))
    site.load()
    site.project.export("shop", site.root / "out")
    assert rows_of(imported(site, site.root / "out")).select(names).to_pydict() == dict.fromkeys(names, cells)


def test_single_files_have_the_values(site):
    load_awkward(site)
    for name in ("o.parquet", "o.duckdb", "o.csv"):
        site.project.export("orders", site.root / name)
    expected = repr(awkward_rows().to_pylist())
    assert repr(pq.read_table(site.root / "o.parquet").to_pylist()) == expected
    with duckdb.connect(site.root / "o.duckdb", read_only=True) as sql:
        sql.execute("SET TimeZone = 'UTC'")
        assert repr(sql.sql("FROM orders").to_arrow_table().cast(awkward_rows().schema).to_pylist()) == expected
    with (site.root / "o.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["text"] for row in rows} == set(TEXTS) and '{"a":4611686018427387904,"b":1}' in {
        r["sizes"] for r in rows
    }


def test_a_workbook_changes_no_value(site):
    load_awkward(site)
    site.edit(columns={"money": {"type": "decimal(30,4)", "description": "Net."}})
    site.project.export("shop", site.root / "o.xlsx")
    columns = {one[0].value: one for one in openpyxl.load_workbook(site.root / "o.xlsx")["orders"].iter_cols()}
    values = {name: {cell.value for cell in cells[1:]} - {None} for name, cells in columns.items()}
    assert not [cell for cells in columns.values() for cell in cells if cell.data_type == "f" or cell.hyperlink]
    assert values["text"] >= {"00501", "=1+1", " padded ", "1e5", "2024-01-31", "<r>b</r>", "Zoë 😀"}
    assert values["whole"] == {0, -7, "1234567890123456789", str(-(2**63))}
    assert values["real"] == {0.1 + 0.2, "1e-320", 1e300, "-0.0", 3, "inf", "nan"}
    assert values["money"] == {1.25, "-12345678901234567890123456.7891"} and columns["money"][0].comment.text == "Net."
    assert values["day"] == {datetime(2024, 2, 29), "1899-12-31", date(33, 4, 3).isoformat()}
    assert values["moment"] == {datetime(2024, 1, 31, 17, 5), "1969-12-31T23:59:59.999999"}
    assert values["zoned"] == {"2024-01-31T17:05:09.120000+00:00"} and values["single"] == {0.1, 16777216}
    assert ["a", None, 'q"'] in list(map(json.loads, values["tags"]))


@pytest.mark.parametrize(
    ("limit", "cell", "told"),
    [("MOST_ROWS", "x", "has 3 rows"), ("MOST_COLUMNS", "x", "has 3 columns"), (None, "😀" * 16_384, "row 2: c has")],
    ids=["rows", "columns", "cell"],
)
def test_a_table_past_excels_limits_is_refused(site, monkeypatch, limit, cell, told):
    site.deliver("orders.csv", f"a,b,c\n1,2,x\n3,4,{cell}\n5,6,x\n")
    site.load()
    if limit:
        monkeypatch.setattr(workbook, limit, 2)
    before = set(site.root.iterdir())
    with pytest.raises(LakegateError, match=f"{told}.*as CSV, Parquet or DuckDB"):
        site.project.export("shop", site.root / "o.xlsx")
    assert set(site.root.iterdir()) == before


def test_nothing_that_the_table_hides_is_in_an_export(site):
    site.configure({"LAKEGATE_MASK_KEY": "a long and random text"})
    site.state_tables(
        """
        orders:
          where: id <> 3
          columns: {id: long, ssn: {type: string, mask: hash, map: {SECRET9: x}}, pin: string, note: string}
        """
    )
    site.deliver("orders.csv", "id,ssn,pin,note\n1,SECRET1,SECRET,a\n2,b,c,d\nx,SECRET2,SECRET,b\n3,s,p,SECRET3\n")
    site.load()
    site.project.drop("raw.shop.orders", column="pin")
    done = site.project.export("shop", site.root / "out", lineage=False)
    texts = [path.read_text() for path in (site.root / "out").rglob("*.*")]
    assert len(texts) == 4 and not [text for text in texts if "SECRET" in text or str(site.root) in text]
    assert "1 rejected row" in done.warnings[0]


@pytest.mark.parametrize("mask", ["hash", "drop"])
def test_rows_from_before_a_mask_are_not_exported(site, mask):
    site.configure({"LAKEGATE_MASK_KEY": "a long and random text"})
    site.deliver("orders.csv", "id,ssn\n1,SECRET\n")
    site.load()
    site.edit(columns={"ssn": {"type": "string", "mask": mask}})
    with pytest.raises(LakegateError, match=r"masks orders\.ssn"):
        site.project.export("shop", site.root / "a.csv")
    site.load()
    site.project.export("shop", site.root / "a.csv")
    assert "SECRET" not in (site.root / "a.csv").read_text()


@pytest.mark.parametrize("first", [None, "", "north"])
def test_text_that_repeats_is_plain_text_in_parquet(site, monkeypatch, first):
    monkeypatch.setattr(files, "_GROUP_BYTES", 1000)
    regions = [first] * 9000 + [None, "", "süd", "north"] * 3000 + [f"r{number}" for number in range(5000)]
    pq.write_table(pa.table({"id": range(len(regions)), "region": regions}), site.deliver("orders.parquet", b""))
    site.load()
    site.project.export("orders", out := site.root / "out.parquet")
    rows = pq.read_table(out)
    assert rows.schema.field("region").type == pa.string() and rows["region"].to_pylist() == regions
    assert pq.read_metadata(out).num_row_groups > 2
