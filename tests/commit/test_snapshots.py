"""`mode: snapshot` and `history: true`, as docs/reference/loading.md describes them."""

import json
import zipfile
from datetime import UTC, datetime

import pytest

from lakegate import LoadRefused

SNAPSHOT = {"mode": "snapshot", "key": "id", "table": "orders"}


def export(site, name, **rows):
    return site.deliver(name, "id,city\n" + "".join(f"{key},{city}\n" for key, city in rows.items()))


def figures(report):
    return dict(next(gate for gate in report.tables[0].gates if gate.name == "deletions").figures)


def data_files(site, name="orders"):
    return {task.file.file_path for task in site.table(name).scan().plan_files()}


@pytest.mark.slow
def test_the_manuals_way_from_monthly_exports_to_a_row_in_march(site):
    site.deliver("customers_2024-02.csv", "id,name,city\n1,Ash,Leeds\n2,Elm,Bath\n")
    site.deliver("customers_2024-03.csv", "id,name,city\n1,Ash,York\n2,Elm,Bath\n3,Oak,Ely\n")
    site.deliver("customers_2024-04.csv", "id,name,city\n1,Ash,Hull\n3,Oak,Ely\n")
    done = site.run("load", site.source, "--dataset", "shop", "--mode", "snapshot", "--key", "id", "--yes")
    assert "customers_2024-04.csv: 1 changed, 1 removed, 1 unchanged" in done.stdout
    assert sorted(site.rows("customers")) == [(1, "Ash", "Hull"), (3, "Oak", "Ely")]
    site.edit("customers", history=True)
    for path in site.source.iterdir():
        path.unlink()
    assert site.run("load", "shop", "--yes").returncode == 0
    march = "_valid_from <= '2024-03-15' AND (_valid_to IS NULL OR _valid_to > '2024-03-15')"
    assert site.project.sql(f"SELECT city FROM customers_history WHERE id = 1 AND {march}").rows() == [("York",)]
    assert {table.status for table in site.project.load("shop").tables} == {"unchanged"}


def test_rows_are_added_changed_and_removed_and_other_files_are_left_alone(site):
    export(site, "orders.csv", a="x", b="x", c="y", d="y")
    site.load(**SNAPSHOT, partition_by="city")
    before = data_files(site)
    export(site, "orders.csv", a="x", b="x", c="z", e="z")
    report = site.load()
    table = report.tables[0]
    assert (table.rows_read, table.rows_written, table.rows_duplicate, table.rows_replaced) == (4, 2, 2, 2)
    assert figures(report) == {"added": 1, "changed": 1, "removed": 1, "unchanged": 2}
    assert sorted(site.rows()) == [("a", "x"), ("b", "x"), ("c", "z"), ("e", "z")]
    assert len(before & data_files(site)) == 1


def test_going_back_to_an_earlier_export_writes_only_the_difference(site):
    for city in "xyx":
        export(site, "orders.csv", a=city, b="same", c="same")
        table = site.load(**SNAPSHOT).tables[0]
    assert (table.rows_written, table.rows_replaced, site.project.verify().findings) == (1, 1, [])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"a": "x", "b": "y"}, {"a": "y", "b": "x"}),
        ({"a": None, "b": "x"}, {"a": "", "b": "x"}),
        ({"a": "xy", "b": "z"}, {"a": "x", "b": "yz"}),
        ({"a": [1, 2], "b": [3]}, {"a": [1], "b": [2, 3]}),
        ({"a": [], "b": [1]}, {"a": None, "b": [1]}),
        ({"a": {"c": None, "d": 1}}, {"a": {"c": 1, "d": None}}),
    ],
)
def test_no_change_is_taken_for_none(site, before, after):
    for values in (before, after):
        site.deliver("orders.jsonl", json.dumps({"id": 1, **values}) + "\n" + json.dumps({"id": 2, **before}))
        report = site.load(**SNAPSHOT)
    assert figures(report) == {"added": 0, "changed": 1, "removed": 0, "unchanged": 1}


@pytest.mark.parametrize("rows", [{}, {"a": "x"}])
def test_an_export_that_was_cut_short_is_refused(site, rows):
    export(site, "orders_1.csv", a="x", b="x", c="x")
    site.load(**SNAPSHOT)
    export(site, "orders_2.csv", **rows)
    assert f"orders_2.csv removes {3 - len(rows)} of 3 rows" in str(site.refused())
    site.edit(gates=[{"check": "deletions", "max_share": 1}])
    site.load()
    assert site.rows() == list(rows.items())


@pytest.mark.parametrize(
    "names", [("part-1.csv", "part-2.csv"), ("r=east/o.csv", "r=west/o.csv"), ("1of2.csv", "2of2.csv")]
)
def test_the_pieces_of_an_export_are_one_table_though_only_one_changes(site, names):
    export(site, names[0], a="x", b="x")
    export(site, names[1], c="x", d="x")
    site.load(**SNAPSHOT)
    export(site, names[1], c="y")
    assert figures(site.load()) == {"added": 0, "changed": 1, "removed": 1, "unchanged": 2}
    assert site.project.verify().findings == []


def test_a_late_piece_of_the_newest_date_joins_it(site):
    export(site, "2024-01-01/east.csv", a="x", b="x")
    site.load(**SNAPSHOT)
    export(site, "2024-01-01/west.csv", c="x")
    site.load()
    assert sorted(site.rows()) == [("a", "x"), ("b", "x"), ("c", "x")]


def test_an_archive_is_one_export(site):
    for members in (["a", "b", "c"], ["a", "c"]):
        with zipfile.ZipFile(site.source / "export.zip", "w") as archive:
            for member in members:
                archive.writestr(f"{member}.csv", f"id,city\n{member},x\n")
        site.load(**SNAPSHOT)
    assert sorted(site.rows()) == [("a", "x"), ("c", "x")]


def test_a_rejected_row_does_not_remove_its_key(site):
    site.deliver("orders_1.csv", "id,size\n" + "".join(f"{key},1\n" for key in range(11, 20)))
    site.load(**SNAPSHOT)
    site.edit(gates=[{"check": "range", "column": "size", "max": 9, "severity": "reject"}])
    site.deliver("orders_2.csv", "id,size\n11,13\n12,10\n" + "".join(f"{key},1\n" for key in range(14, 20)))
    assert site.load().tables[0].rows_rejected == 2
    assert sorted(site.rows()) == [(key, 1) for key in range(11, 20) if key != 13]


def test_gates_judge_the_unchanged_rows_too(site):
    export(site, "orders_1.csv", a="x", b="x", c="x")
    site.load(**SNAPSHOT)
    site.edit(gates=[{"check": "null_rate", "column": "city", "max": 0.4}])
    export(site, "orders_2.csv", a="x", b="x", c="")
    assert site.load().tables[0].rows_written == 1


def test_a_table_that_was_merged_into_is_brought_in_line_with_its_newest_export(site):
    export(site, "orders_2024-01-01.csv", a="x", b="x", c="x")
    export(site, "orders_2024-02-01.csv", a="y", b="x")
    site.load(key="id", on_duplicate="replace")
    site.edit(mode="snapshot", history=True)
    site.project.load("shop")
    assert sorted(site.rows()) == [("a", "y"), ("b", "x")]
    january, february = datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 2, 1, tzinfo=UTC)
    assert sorted(site.rows("orders_history")) == [
        ("a", "x", january, february),
        ("a", "y", february, None),
        ("b", "x", january, None),
        ("c", "x", january, february),
    ]


def test_a_history_follows_new_and_renamed_columns_and_a_rollback(site):
    site.deliver("orders_2024-01-01.jsonl", '{"id": 1, "tags": [{"name": "a"}]}')
    site.load(**SNAPSHOT)
    site.edit(history=True)
    site.load()
    site.deliver("orders_2024-02-01.jsonl", '{"id": 1, "tags": [{"name": "a", "size": 2}], "note": "x"}')
    site.load(on_drift="evolve")
    assert site.project.sql("SELECT tags[1].size, note FROM orders_history ORDER BY _valid_from").rows() == [
        (None, None),
        (2, "x"),
    ]
    site.project.rollback("shop")
    assert site.project.sql("SELECT id, _valid_to FROM orders_history").rows() == [(1, None)]


def test_the_plan_says_when_files_look_like_snapshots(site):
    export(site, "orders_2024-01.csv", a="x", b="x", c="x")
    export(site, "orders_2024-02.csv", a="x", b="x", d="x")
    assert "--mode snapshot" in site.project.plan(site.source).tables[0].notes[0]
    export(site, "orders_2024-02.csv", e="x", f="x", g="x")
    assert site.project.plan(site.source).tables[0].notes == []


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ("mode: snapshot", "needs a key"),
        ("history: true", "needs the table's `key`"),
        ("key: id, latest_by: nope", "nope is not a column"),
        ("key: id, history: true, mode: overwrite", "does not go with mode overwrite"),
        ("key: id, deleted_when: nope = 1", "deleted_when is not a condition"),
        ("key: id, deleted_when: 'id = 1); DROP TABLE rows; --'", "deleted_when is not a condition"),
        ("key: id, deleted_when: city", "must be true or false"),
        ("key: id, latest_by: mail", "mail is hashed"),
        ("key: id, deleted_when: Mail = 'gone'", "mail is hashed"),
        ("gates: [{check: pattern, column: mail, pattern: '.+@.+', severity: reject}]", "mail is hashed"),
        ("gates: [{check: row_count, severity: reject}]", "'fail' or 'warn'"),
    ],
)
def test_a_bad_setting_is_named_before_a_file_is_read(site, settings, shown):
    site.deliver("orders.parquet", "not Parquet at all")
    site.contract.parent.mkdir()
    columns = "columns: {id: long, city: {type: string, guessed: true}, mail: {type: string, mask: hash}}"
    site.contract.write_text(f"source: ../source\ntables:\n  orders: {{{settings}, {columns}}}\n")
    with pytest.raises(Exception, match=shown) as refusal:
        site.project.load("shop")
    assert "shop.yaml" in str(refusal.value)


def test_a_snapshot_table_takes_no_other_mode_and_its_history_no_file(site):
    export(site, "orders.csv", a="x")
    site.load(mode="snapshot", key="id")
    site.edit(history=True)
    site.load()
    with pytest.raises(LoadRefused, match="follows snapshots"):
        site.load(mode="append")
    export(site, "orders_history.csv", a="x")
    assert "is the history of orders" in str(site.refused())


def with_sizes(site, key="long", note="string"):
    site.configure({"LAKEGATE_MASK_KEY": "secret"})
    site.contract.parent.mkdir()
    site.contract.write_text(
        "source: ../source\ntables:\n  orders:\n    key: [id, day]\n    mode: snapshot\n    history: true\n"
        "    gates: [{check: range, column: size, max: 900, severity: reject}]\n"
        f"    columns: {{size: long, id: {key}, day: date, note: {note}}}\n"
    )


def with_a_rejected_row(site, row, **columns):
    """Key 2 has a row in January and a rejected one in March, which also lacks key 3."""
    with_sizes(site, **columns)
    site.deliver("orders_2024-01.csv", sized("10,001", "20,002", "30,003"))
    site.project.load("shop")
    site.deliver("orders_2024-03.csv", sized("10,001", row))
    report = site.project.load("shop").tables[0]
    assert report.rows_rejected == 1
    return report


def sized(*rows):
    return "size,id,day,note\n" + "".join(f"{row},15 Jan 2024,private\n" for row in rows)


def sizes(site):
    """Those that the table holds, having checked that its history ends in the same."""
    held = sorted(row[0] for row in site.rows())
    assert sorted(row[0] for row in site.rows("orders_history") if row[-1] is None) == held
    return held


HASHED = "{type: long, mask: hash}"


@pytest.mark.parametrize(
    ("row", "columns", "kept"),
    [
        ("x,002", {}, [10, 20]),
        ("x,002", {"key": HASHED}, [10, 20]),
        ("999,002", {"key": HASHED}, [10, 20]),
    ],
)
def test_a_rejected_row_keeps_its_key_however_that_is_spelt_or_masked(site, row, columns, kept):
    with_a_rejected_row(site, row, **columns)
    assert sizes(site) == kept


@pytest.mark.slow
def test_the_row_that_stands_in_for_a_rejected_one_follows_reloads_late_exports_drops_and_purges(site):
    with_a_rejected_row(site, "x,002")
    site.project.load("shop", reload=True)
    assert sizes(site) == [10, 20]
    site.deliver("orders_2024-02.csv", sized("11,001", "21,002", "31,003"))
    site.project.load("shop")
    assert sizes(site) == [10, 21]
    site.project.drop("orders", file="orders_2024-02.csv")
    assert sizes(site) == [10, 20]
    site.project.drop("orders", column="note", purge=True)
    assert sizes(site) == [10, 20]
    assert site.project.verify().success


@pytest.mark.slow
@pytest.mark.parametrize("is_first", [True, False])
def test_a_correction_that_rejects_a_row_leaves_the_corrected_one_in_table_and_history(site, is_first):
    with_sizes(site)
    if not is_first:
        site.deliver("orders_2024-01.csv", sized("9,001"))
    # Key 2 is rejected twice. Key 3 is removed before it is rejected, so it has no row to keep.
    for rows in (["10,001", "20,002", "30,003"], ["11,001", "x,002"], ["12,001", "x,002", "x,003"]):
        site.deliver("orders_2024-03.csv", sized(*rows, "40,004"))
        site.project.load("shop")
    assert sizes(site) == [12, 20, 40]
    site.project.load("shop", reload=True)
    assert sizes(site) == [12, 20, 40]
    assert site.project.verify().success


@pytest.mark.parametrize("row", ["20,002,too many", "20,x"])
def test_an_export_with_an_unreadable_key_is_refused_only_if_it_removes_keys(site, row):
    with_sizes(site)
    site.deliver("orders_2024-01.csv", sized("10,001", "20,002", "30,003", "40,004"))
    site.load()
    site.deliver("orders_2024-03.csv", sized("10,001", row, "30,003", "40,004"))
    assert "orders_2024-03.csv, line 3: the row is rejected and its key cannot be read" in str(site.refused())
    site.deliver("orders_2024-03.csv", sized("11,001", row, "20,002", "30,003", "40,004"))
    assert site.load().tables[0].rows_rejected == 1 and sizes(site) == [11, 20, 30, 40]
