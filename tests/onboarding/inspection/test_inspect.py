import json
import os
import random
import subprocess
import sys
from collections import Counter
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakegate import LakegateError
from lakegate.onboarding.inspection import sampling, statistics


def columns(table):
    return {column.name: column for column in table.columns}


def test_shows_how_a_file_was_understood_and_writes_nothing(site):
    path = site.deliver("Kunden 2024.csv", "Export\n\nKunden-Nr;Ort;Umsatz\n1;Köln;1,5\n2;Zürich;\n3;Köln;20,25\n")
    done = site.run("inspect", path, "--json")
    (table,) = json.loads(done.stdout)["tables"]
    assert (table["name"], table["key"], table["rows"], table["sampled"]) == ("kunden_2024", ["kunden_nr"], 3, None)
    assert table["read_as"].items() >= {"separator": "semicolon", "header": "line 3", "encoding": "utf-8"}.items()
    assert table["first_rows"][1] == {"kunden_nr": 2, "ort": "Zürich", "umsatz": None}
    expected = {"type": "double", "nulls": 1, "distinct": 2, "min": 1.5, "max": 20.25, "examples": ["1.5", "20.25"]}
    assert {name: table["columns"][2][name] for name in expected} == expected
    assert not list(site.folder.iterdir())


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ([1.5, float("nan"), 999.0, 999.0], ["999, in 2 rows"]),
        ([-600, 3, 999], []),
        ([-9999, 99999, 4], ["-9999, in 1 row", "99999, in 1 row"]),
        ([float("nan"), 999.0], []),
        ([-(2**63), 999], []),
    ],
)
def test_a_number_that_may_stand_for_no_value_must_be_far_from_the_rest(site, values, named):
    pq.write_table(pa.table({"heat": values}), path := site.deliver("a.parquet", b""))
    found = [line for line in site.project.inspect(path)["a"].anomalies if "far from the rest" in line]
    assert [line.partition("odd nulls: ")[2].partition(", is far")[0] for line in found] == named


def test_names_anomalies(site):
    rows = [f"{n},{n * 3},0{n % 9 + 1}/02/2024,{n % 30},town {n},x" for n in range(60)]
    rows += ["60,pending,01/02/2024,-9999,N/A,", "61,5,01/02/2024,3,KÃ¶ln,x", "too,short"]
    table = site.project.inspect(site.deliver("a.csv", "id,amount,day,heat,town,flag\n" + "\n".join(rows)))["a"]
    found = "\n".join(table.anomalies)
    assert "amount: mixed types: it holds numbers but for 1 value ('pending')" in found
    assert "day-first or month-first" in found and columns(table)["day"].undecided == "date_order"
    assert "heat: odd nulls: -9999" in found
    assert "town: odd nulls: 1 value ('N/A')" in found and "town: encoding: 1 value ('KÃ¶ln')" in found
    assert "flag: odd nulls: only 1 of 62" in found
    assert table.rows_rejected == 1 and "line 64" in found
    assert not columns(table)["id"].anomalies


def test_a_large_file_is_sampled_and_says_so_and_all_reads_everything(site, monkeypatch):
    monkeypatch.setattr(sampling, "_LARGE_BYTES", 1000)
    monkeypatch.setattr("lakegate.onboarding.inspection.source._IN_PLACE_BYTES", 1000)
    path = site.deliver("big.csv", "id,code\n" + "".join(f"{n},{n % 7}\n" for n in range(30_000)) + "5,A1\n")
    first = site.project.inspect(path)["big"]
    assert (first.rows, first.key, columns(first)["code"].type) == (10_000, ("id",), "long")
    assert "the first 10,000 rows only; --all" in repr(first)
    whole = site.project.inspect(path, all_rows=True)["big"]
    assert (whole.rows, whole.sampled, columns(whole)["code"].type) == (30_001, None, "string")
    assert (columns(whole)["id"].distinct, columns(whole)["id"].max) == (30_000, 29_999)
    assert len(whole.frame) == 10_000 and 14_000 < whole.frame["id"].mean() < 16_000
    assert columns(whole)["id"].commonest[0] == ("5", 2) and whole.key != ("id",)


def test_the_commonest_values_are_those_of_a_plain_count_in_whatever_batches_they_come(site, monkeypatch):
    monkeypatch.setattr(statistics, "_BATCH_VALUES", 50)
    chance = random.Random(3)
    given = {
        "many": [chance.randrange(40_000) for _ in range(12_000)],
        "few": [chance.randrange(900) for _ in range(12_000)],
        'a "word"': [f"w{chance.randrange(9000)}" for _ in range(12_000)],
        "day": [date(2000, 1, 1) + timedelta(chance.randrange(3000)) for _ in range(12_000)],
    }
    rows = "".join(",".join(map(str, row)) + "\n" for row in zip(*given.values(), strict=True))
    table = site.project.inspect(site.deliver("a.csv", 'many,few,"a ""word""",day\n' + rows), all_rows=True)["a"]
    for column, values in zip(table.columns, given.values(), strict=True):
        counts = sorted(Counter(values).items(), key=lambda pair: (-pair[1], pair[0]))
        assert column.commonest == [(str(value), count) for value, count in counts[:10]]
        assert (column.distinct, column.min, column.max) == (len(counts), min(values), max(values))


def test_suggests_a_key_of_two_columns_but_not_one_by_chance(site):
    chance = random.Random(1)
    rows = [f"2024-01-{day:02},{chance.randrange(10**9)},{hour}" for day in range(1, 6) for hour in range(24)]
    assert site.project.inspect(site.deliver("a.csv", "day,sold,hour\n" + "\n".join(rows)))["a"].key == ("day", "hour")
    assert site.project.inspect(site.deliver("b.csv", "kind,sold\nx,1\nx,2\ny,3\n"))["b"].key == ()


def test_every_type_is_profiled_also_past_the_first_rows(site):
    values = {
        "flag": pa.array([True, None]),
        "exact": pa.array([10**25, 1], pa.decimal128(30, 0)),
        "ratio": pa.array([float("nan"), 1.5], pa.float32()),
        "at": pa.array([0, 10**15], pa.timestamp("us", "UTC")),
        "clock": pa.array([0, 5], pa.time64("us")),
        "raw": pa.array([b"\xff", b"a"]),
        "tags": pa.array([["a"], None]),
        "nothing": pa.nulls(2),
    }
    pq.write_table(pa.concat_tables([pa.table(values).take([0, 1] * 5001)]), site.source / "all.parquet")
    for all_rows in (False, True):
        profile = site.project.inspect(site.source, all_rows)
        found = columns(profile["all"])
        assert [column.distinct for column in found.values()] == [1, 2, 2, 2, 2, 2, None, 0]
        assert (found["tags"].null_rate, found["exact"].max) == (0.5, 10**25)
        assert json.loads(json.dumps(profile.to_dict(), allow_nan=False))["tables"][0]["first_rows"][0]["tags"] == ["a"]


def test_a_loaded_dataset_is_read_under_its_contract_and_left_alone(site):
    site.deliver("orders.csv", "id,zip\n1,1000\n")
    site.load()
    site.edit(columns={"zip": "string"})
    before = site.state()
    profile = site.project.inspect("shop")
    assert (profile.contract_path, profile["orders"].frame.rows()) == ("datasets/shop.yaml", [(1, "1000")])
    assert site.state() == before


@pytest.mark.slow
def test_the_sql_draft_declares_the_same_table_to_a_load(site):
    site.deliver("orders.csv", "Order ID,it's `x`,price,day\n1,a,1.5,2024-01-31\n")
    draft = site.source / "schema.sql"
    assert site.run("inspect", site.source, "--sql", draft).returncode == 0
    site.load()
    assert site.types() == {"order_id": "long", "it_s_x": "string", "price": "double", "day": "date"}
    assert "guessed: true" not in site.contract.read_text()
    again = site.run("inspect", site.source, "--sql", draft)
    assert again.returncode == 2 and "exists" in again.stderr


def test_a_table_with_no_rows_and_a_missing_file(site):
    table = site.project.inspect(site.deliver("empty.csv", "id,name\n"))["empty"]
    assert (table.rows, list(columns(table))) == (0, ["id", "name"]) and "No rows" in repr(table)
    with pytest.raises(LakegateError, match="no such file"):
        site.project.inspect(site.source / "absent.csv")


@pytest.mark.slow
def test_memory_stays_level_with_all(site):
    def peak(rows):
        path = site.source / f"rows{rows}.parquet"
        ids = pa.array(range(rows))
        pq.write_table(pa.table({"id": ids, "label": ids.cast(pa.string())}), path, row_group_size=100_000)
        pinned = f"import os; os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2]); {PEAK}"
        done = subprocess.run([sys.executable, "-c", pinned, *site.command("inspect", path, "--all")], stdout=-1)
        return int(done.stdout.split()[-1])

    if not hasattr(os, "sched_setaffinity"):
        pytest.skip("needs Linux")
    assert peak(20_000_000) < peak(2_000_000) + 350 * 1024


PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
