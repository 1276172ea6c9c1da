"""A folder: what it says, that it is the same each time, and that it is checked without a lake."""

import json
import random
import shutil
import subprocess

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakegate import LakegateError, Project
from lakegate.export import order, package
from lakegate.upkeep.maintain import maintain
from tests.export.awkward import contents, parquet

CONTRACT = """
people:
  description: One row for each person.
  key: [id]
  mode: snapshot
  history: true
  columns:
    id: {type: long, required: true}
    rent: {type: double, unit: $, description: "Each *month*."}
    pets: "list<struct<name: string>>"
pets: {parent: {table: people, list: pets}}
"""


def deliver_people(site, month, rent):
    rows = [{"id": 1, "rent": f"${rent}", "pets": [{"name": "Rex"}]}, {"id": 2, "rent": "$5", "pets": []}]
    site.deliver(f"people_2024-{month:02}.jsonl", "\n".join(map(json.dumps, rows)))
    site.load()


@pytest.fixture
def people(site):
    site.state_tables(CONTRACT)
    site.rewrite("tables:", "license: CC-BY-4.0\norigin: https://example.org/census\ntables:")
    deliver_people(site, 1, 7)
    deliver_people(site, 2, 8)
    return site


def test_a_package_describes_its_tables(people):
    people.project.export("shop", out := people.root / "out")
    descriptor, dictionary = json.loads((out / "datapackage.json").read_text()), (out / "README.md").read_text()
    resources = {one["name"]: one for one in descriptor["resources"]}
    assert descriptor["licenses"] == [{"name": "CC-BY-4.0"}] and list(resources) == ["people", "people_history", "pets"]
    assert descriptor["sources"][0]["path"] == "https://example.org/census"
    assert resources["people"]["schema"]["primaryKey"] == ["id"]
    assert resources["pets"]["schema"]["foreignKeys"][0]["reference"] == {"resource": "people", "fields": ["id"]}
    rent = resources["people"]["schema"]["fields"][1]
    assert (rent["type"], rent["unit"], rent["description"]) == ("number", "$", "Each *month*.")
    assert r"Each \*month\*. In \$." in dictionary and "people_2024-02.jsonl" in dictionary
    assert len((out / "data/people_history.csv").read_text().splitlines()) == 4
    assert people.project.verify("shop", out / "receipt.json").success


def test_a_table_comes_with_its_history_or_a_word(people):
    export = people.project.export
    assert [one.name for one in export("people", people.root / "a.xlsx").tables] == ["people", "people_history"]
    assert "people_history is not in this file" in export("raw.shop.people", people.root / "b.csv").warnings[0]
    assert export("people_history", people.root / "c.csv").tables[0].rows == 3
    with pytest.raises(LakegateError, match=r"holds one table.*to a folder"):
        export("shop", people.root / "d.parquet")
    export("shop", people.root / "e.duckdb", lineage=True)
    people.run("index", "shop", "--db", people.root / "f.duckdb", check=True)
    for name in ("e.duckdb", "f.duckdb"):
        with duckdb.connect(people.root / name, read_only=True) as sql:
            assert sql.sql("SELECT count(_source_row) FROM people_history").fetchall() == [(3,)]
            assert ("One row for each person.",) in sql.sql("SELECT comment FROM duckdb_tables()").fetchall()


@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx"])
def test_a_tagged_export_has_the_same_bytes_whatever_happens_later(people, form):
    def exported(name, **options):
        people.project.export("shop", people.root / name, form, **options)
        return contents(people.root / name)

    first = exported("first")
    people.project.tag("shop", "v1")
    people.rewrite("One row for each person.", "Other words.")
    people.rewrite("CC-BY-4.0", "MIT")
    deliver_people(people, 3, 9)
    people.deliver("towns.csv", "name\nOslo\n")
    people.load()
    people.project.drop("raw.shop.pets")
    maintain(people.project.workspace, keep_days=0)
    assert exported("later", as_of="v1") == first != exported("now")
    shutil.rmtree(people.folder / "lake/warehouse")
    (people.folder / "lake/catalog.db").unlink()
    people.project.rebuild()
    assert exported("rebuilt", as_of="v1") == first


@pytest.mark.parametrize(
    "layout", ["", "partition_by: [kind],", "sort_by: [qty],", "unpivot: {keep: [id], name: k, value: v},"]
)
def test_rows_are_in_the_order_of_their_files_however_they_are_stored(site, monkeypatch, layout):
    monkeypatch.setattr(order, "_BATCH_ROWS", 7)
    chance = random.Random(layout)
    site.state_tables(f"orders: {{{layout} files: ['*']}}")
    for number in chance.sample(range(8, 12), 4):
        ids = range(number * 20, number * 20 + 20)
        columns = {"id": ids, "kind": chance.choices(range(3), k=20), "qty": chance.choices(range(99), k=20)}
        site.deliver(f"orders_{number}.parquet", parquet(pa.table(columns)))
        site.load()
    site.project.export("shop", site.root / "a.parquet")
    maintain(site.project.workspace, keep_days=0)
    site.project.export("shop", site.root / "b.parquet")
    ids = pq.read_table(site.root / "a.parquet")["id"].to_pylist()
    assert ids == sorted(ids) and set(ids) == set(range(160, 240)) and len(ids) == site.project.tables()[0].rows
    assert (site.root / "a.parquet").read_bytes() == (site.root / "b.parquet").read_bytes()


def test_a_reader_without_a_lake_finds_each_change(people):
    out, nowhere = people.root / "out", people.root / "nowhere"
    digest = people.project.export("shop", out).receipt_sha256
    nowhere.mkdir()
    assert Project(nowhere).verify(out).datasets[0].receipt_sha256 == digest
    for name in ("data/people.csv", "datapackage.json", "README.md"):
        content = (out / name).read_bytes()
        (out / name).write_bytes(content.replace(b"e", b"f", 1))
        report = Project(nowhere).verify(manifest=out / "receipt.json")
        assert not report.success and [finding.subject for finding in report.findings] == [name]
        (out / name).write_bytes(content)
    (out / "data/pets.csv").rename(out / "data/cats.csv")
    assert [one.problem for one in Project(nowhere).verify(out).findings] == ["is missing", "is not in the receipt"]
    assert not any(nowhere.iterdir())


def test_nothing_is_overwritten_unasked_and_a_failure_leaves_nothing(people, monkeypatch):
    export, out, file = people.project.export, people.root / "out", people.root / "a.csv"
    export("shop", out, "parquet")
    file.write_text("mine")
    before = contents(people.root / "out"), set(people.root.iterdir())
    for target in (out, file):
        with pytest.raises(LakegateError, match=r"exists. Name another, or pass --force"):
            export("people", target)
    with pytest.raises(LakegateError, match="not only an earlier export"):
        export("shop", people.source, force=True)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(package, "fingerprint", lambda *_, **__: 1 / 0)
        export("shop", out, force=True)
    assert (contents(out), set(people.root.iterdir())) == before and file.read_text() == "mine"
    export("pets", out, force=True)
    assert [path.name for path in (out / "data").iterdir()] == ["pets.csv"]


@pytest.mark.parametrize(
    ("to", "form", "told"),
    [
        ("a.json", None, "writes no .json"),
        ("a.csv", "parquet", "is named as csv"),
        ("a", "avro", "use one of csv"),
        ("a/", "duckdb", "writes one file"),
        ("project/lake/a", None, "inside the lake"),
    ],
)
def test_a_wrong_target_is_refused(site, to, form, told):
    with pytest.raises(LakegateError, match=told):
        site.project.export("shop", f"{site.root}/{to}", form)


@pytest.mark.slow
def test_a_paper_cites_a_tag_from_the_shell(people):
    assert "v1" in people.run("tag", "shop", "v1", check=True).stdout
    done = people.run("export", "shop", "--as-of", "v1", "--to", "paper-v1.0", cwd=people.root, check=True)
    assert "people (2 rows)" in done.stdout
    for arguments, folder in ((["paper-v1.0"], people.root), (["."], people.root / "paper-v1.0")):
        command = [*people.command()[:3], "verify", *arguments]
        checked = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        assert "is as recorded" in checked.stdout
    assert people.run("export", "shop", "--to", "paper-v1.0", cwd=people.root).returncode == 2
