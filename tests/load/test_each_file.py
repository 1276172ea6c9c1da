"""Each file stands or falls alone: the others are loaded, and it waits until it is corrected, accepted or declined."""

import json
import zipfile

import pytest

from lakegate import LoadRefused
from lakegate.errors import LakegateError

slow = pytest.mark.slow
RESULTS = """
    results:
      files: ['{county}*.csv']
      scope: [county]
      key: [county, ward]
      gates: [{check: allowed, column: party, values: [red, blue]}, {check: row_count, max: 30}]
      columns: {ward: {type: string, required: true}, party: string, votes: {type: long, guessed: true}}
"""
GOOD = "ward,party,votes\na,red,1\nb,blue,2\n"
FAULTY = {
    "value": (GOOD + "c,green,3\n", [(4, "party", "green")]),
    "number": (GOOD + "c,red,lots\nd,red,3.5\n", [(4, "votes", "lots"), (5, "votes", "3.5")]),
    "empty": (GOOD + ",red,3\n", [(4, "ward", None)]),
    "repeat": (GOOD + "a,red,3\n", [(4, "ward", "a")]),
    "column": ("ward,party,votes,note\na,red,1,x\n", [(None, "note", None)]),
    "lacking": ("ward,party\na,red\n", [(None, None, None)]),
    "size": ("ward,party,votes\n" + "".join(f"w{n},red,1\n" for n in range(31)), [(None, None, None)]),
    "binary": (b"%PDF-1.7\n\x00\xff\xfe\x00\x00" * 50, [(None, None, None)]),
    "many": (
        "ward,party,votes\n" + "".join(f"w{n},p{n},1\n" for n in range(9)),
        [(n + 2, "party", f"p{n}") for n in range(9)],
    ),
}


def each_file(site, **options):
    """The files that wait afterwards, by their names."""
    try:
        site.load(each_file=True, **options)
    except LoadRefused as refusal:
        assert refusal.report.waiting, refusal
    return waiting(site)


def waiting(site):
    return {refusal.file: refusal for refusal in site.project.waiting()}


def counties(site):
    return dict(site.project.sql("SELECT county, sum(votes)::INT FROM results GROUP BY ALL").rows())


@pytest.fixture
def election(site):
    site.state_tables(RESULTS)
    site.deliver("first.csv", GOOD)
    site.load()
    return site


def test_the_good_files_are_one_load_and_each_other_has_its_own_faults(election):
    site = election
    for name, (content, _) in FAULTY.items():
        site.deliver(f"{name}.csv", content)
    for number in range(20):
        site.deliver(f"good{number}.csv", GOOD)
    done = site.run("load", "shop", "--each-file", "--yes")
    assert done.returncode == 1 and "9 files wait; the rest is loaded" in done.stderr
    assert len(counties(site)) == 21 and len(site.project.history()) == 2 and site.types("results")["votes"] == "long"
    listed = {one["file"]: one for one in json.loads(site.run("waiting", "--json").stdout)}
    assert len(listed) == len(FAULTY)
    for name, (_, places) in FAULTY.items():
        refusal = listed[f"{name}.csv"]
        assert [(fault["line"], fault["column"], fault["cell"]) for fault in refusal["faults"]] == places
        assert not any(f"{other}.csv" in json.dumps(refusal) for other in FAULTY.keys() - {name})
    assert {file: one.id for file, one in each_file(site).items()} == {file: one["id"] for file, one in listed.items()}


@slow
def test_a_plain_load_is_all_or_nothing_and_lists_the_same(election):
    site = election
    for name in ("value", "number", "many"):
        site.deliver(f"{name}.csv", FAULTY[name][0])
    site.deliver("good.csv", GOOD)
    site.refused()
    assert {file: len(one.faults) for file, one in waiting(site).items()} == {
        "value.csv": 1,
        "number.csv": 2,
        "many.csv": 9,
    }
    site.deliver("value.csv", GOOD)
    (site.source / "many.csv").unlink()
    site.refused()
    assert list(waiting(site)) == ["number.csv"]


@slow
def test_a_dry_run_lists_nothing(election):
    election.deliver("value.csv", FAULTY["value"][0])
    before = election.files()
    assert each_file(election, dry_run=True) == {} and election.files() == before


@slow
def test_accept_is_for_that_file_alone_and_can_show_its_effects(election):
    site = election
    site.deliver("second.csv", GOOD)
    site.load()
    for name in ("first", "second"):
        site.deliver(f"{name} (corrected).csv", "ward,party,votes\na,red,10\nc,red,5\n")
    site.deliver("later.csv", FAULTY["value"][0])
    first = each_file(site)["first (corrected).csv"]
    site.deliver("unseen.csv", GOOD)
    shown = site.run("accept", first.id, "--dry-run")
    assert "1 added, 1 changed, 1 removed" in shown.stdout and counties(site) == {"first": 3, "second": 3}
    assert site.run("accept", first.id, "--note", "recount").returncode == 0
    assert counties(site) == {"first": 15, "second": 3} and len(waiting(site)) == 2
    event = site.project.history()[0]
    assert (event.kind, event.note, event.files) == ("accept", "recount", ["first (corrected).csv"])
    refused = site.run("accept", "later.csv")
    assert refused.returncode == 1 and "not an allowed value" in refused.stderr
    second = waiting(site)["second (corrected).csv"]
    site.deliver("second (corrected).csv", "ward,party,votes\nz,red,0\n")
    assert "has changed" in site.run("accept", second.id).stderr and counties(site)["second"] == 3
    site.require_provable()


@slow
@pytest.mark.parametrize("kind", ["value", "binary"])
def test_a_declined_file_stays_out_until_it_changes(election, kind):
    election.deliver("clay.csv", FAULTY[kind][0])
    assert election.run("decline", each_file(election)["clay.csv"].id, "--note", "a test").returncode == 0
    assert waiting(election) == {} and election.load().success
    if kind == "value":
        event = election.project.history()[0]
        assert (event.kind, event.note, event.files) == ("decline", "a test", ["clay.csv"])
    election.deliver("clay.csv", GOOD)
    assert each_file(election) == {} and "clay" in counties(election)


@slow
@pytest.mark.parametrize("kind", ["value", "binary"])
@pytest.mark.parametrize("name", ["clay (corrected).csv", "Clay - final.csv"])
def test_a_newer_file_of_its_scope_takes_a_waiting_ones_place(election, kind, name):
    election.deliver("clay.csv", FAULTY[kind][0])
    each_file(election)
    election.deliver(name, GOOD)
    assert each_file(election) == {} and sorted(counties(election).values()) == [3, 3]
    election.edit("results", gates=[], on_changed_file="replace")
    assert election.load().tables[0].status == "unchanged"


@slow
def test_of_two_that_come_together_neither_is_passed_over_unasked(election):
    election.deliver("clay.csv", GOOD)
    election.deliver("clay v2.csv", FAULTY["value"][0])
    election.refused()
    assert list(each_file(election)) == list(each_file(election)) == ["clay v2.csv"]


@slow
def test_a_key_that_only_a_waiting_file_shares_is_no_fault(site):
    site.state_tables("orders: {key: [id], gates: [{check: range, column: n, min: 0}], columns: {id: long, n: long}}")
    for number, rows in enumerate(["1,-1\n2,0", "2,0\n3,0", "3,0\n4,0", "4,0"]):
        site.deliver(f"orders_{number}.csv", f"id,n\n{rows}\n")
    listed = each_file(site)
    assert list(listed) == ["orders_0.csv", "orders_2.csv"] and site.rows() == [(2, 0), (3, 0), (4, 0)]
    assert listed["orders_2.csv"].policies == {"on_duplicate": "skip"}


@slow
def test_a_query_without_lineage_is_tried_on_each_file(site):
    gate = "{check: sql, name: whole, query: 'SELECT 1 FROM incoming HAVING sum(share) % 100 <> 0'}"
    site.state_tables(f"orders: {{gates: [{gate}], columns: {{share: long}}}}")
    for number, share in enumerate([60, 61, 62]):
        site.deliver(f"orders_{number}.csv", f"share\n{share}\n{39 if number == 1 else 100 - share - number // 2}\n")
    assert list(each_file(site)) == ["orders_2.csv"] and len(site.rows()) == 4


@slow
@pytest.mark.parametrize("way", ["accept", "decline", "correct"])
def test_what_comes_after_a_waiting_export_waits_too(site, way):
    site.state_tables("stock: {files: ['{shop}/*'], scope: [shop], mode: snapshot, key: [shop, id], history: true}")
    for shop in ("north", "south"):
        site.deliver(f"{shop}/2024-01-01.csv", "id,n\n1,1\n")
    site.load()
    for shop, day in (("north", 3), ("south", 2), ("south", 3)):
        site.deliver(f"{shop}/2024-01-0{day}.csv", f"id,n\n1,{day}\n")
    site.deliver("north/2024-01-02.csv", "id,n\n1,2\n1,2\n")
    listed = each_file(site)
    assert listed["north/2024-01-03.csv"].behind == "north/2024-01-02.csv" and len(listed) == 2
    assert site.project.sql("SELECT shop, n FROM stock ORDER BY ALL").rows() == [("north", 1), ("south", 3)]
    assert len(each_file(site, source=site.deliver("north/2024-01-04.csv", "id,n\n1,4\n"))) == 3
    with pytest.raises(LakegateError, match=r"waits for north/2024-01-02\.csv"):
        site.project.accept("north/2024-01-03.csv")
    if way == "correct":
        site.deliver("north/2024-01-02 (corrected).csv", "id,n\n1,2\n")
        each_file(site)
    else:
        getattr(site.project, way)("north/2024-01-02.csv")
    versions = site.project.sql("SELECT n FROM stock_history WHERE shop = 'north' ORDER BY _valid_from")["n"].to_list()
    assert versions == ([1, 3, 4] if way == "decline" else [1, 2, 3, 4]) and waiting(site) == {}


@slow
def test_an_overwritten_date_waits_whole_and_is_accepted_whole(site):
    site.state_tables("orders: {files: ['**'], mode: overwrite, partition_by: [_source_date], columns: {id: long}}")
    for name, number in (("2024-01-01/a", 1), ("2024-01-01/b", 2)):
        site.deliver(f"{name}.csv", f"id\n{number}\n")
    site.load()
    site.deliver("2024-01-01/b.csv", "id,more\n3,x\n")
    site.deliver("2024-01-02/a.csv", "id\n4\n")
    assert list(each_file(site)) == ["2024-01-01/b.csv"] and site.rows() == [(1,), (2,), (4,)]
    site.project.accept("b.csv")
    assert site.rows() == [(1, None), (3, "x"), (4, None)]


@slow
def test_a_file_that_matches_no_table_waits(site):
    site.deliver("orders.csv", "id\n1\n")
    site.load()
    for name in ("returns.csv", "late one.csv", "junk.csv"):
        site.deliver(name, f"id\n{len(name)}\n")
    assert site.run("load", "shop", "--each-file", "--yes").returncode == 1 and len(waiting(site)) == 3
    site.project.accept("returns.csv")
    site.project.accept("late one.csv", table="orders")
    site.project.decline("junk.csv")
    assert site.rows("returns") == [(11,)] and sorted(site.rows()) == [(1,), (12,)] and each_file(site) == {}


@slow
def test_a_first_load_that_is_refused_can_be_accepted(site):
    site.deliver("orders.csv", "id\n1\n1\n")
    site.refused(key="id")
    site.project.accept(waiting(site)["orders.csv"].id)
    assert site.rows() == [(1,)] and "key: [id]" in site.contract.read_text() and waiting(site) == {}


@slow
@pytest.mark.parametrize("way", ["mask", "purge"])
def test_erasing_reaches_the_faults(election, way):
    site = election
    site.configure({"LAKEGATE_MASK_KEY": "a key"})
    site.deliver("clay.csv", GOOD + "unheard-of,red,1\nunheard-of,red,1\n")
    each_file(site)
    if way == "mask":
        site.edit("results", columns={"ward": {"type": "string", "mask": "hash"}})
        assert list(each_file(site)) == ["clay.csv"]
    else:
        site.project.drop("raw.shop.results", file="first.csv", purge=True)
    assert not [path for path in site.folder.rglob("*") if path.is_file() and b"unheard-of" in path.read_bytes()]


@slow
def test_a_row_that_a_gate_rejects_names_its_value(site):
    site.state_tables("orders: {gates: [{check: allowed, column: kind, values: [a], severity: reject}]}")
    site.deliver("orders.csv", "id,kind\n1,a\n2,zz\n")
    site.load()
    assert "'zz'" in site.left_out("rejects", "reason")[0][0]


@slow
def test_the_members_of_an_archive_stand_or_fall_alone(election):
    with zipfile.ZipFile(election.source / "all.zip", "w") as archive:
        for name, content in {"a": GOOD, "b": FAULTY["column"][0], "c": FAULTY["value"][0]}.items():
            archive.writestr(f"{name}.csv", content)
    assert list(each_file(election)) == list(each_file(election)) == ["all.zip/b.csv", "all.zip/c.csv"]
    election.project.accept("b.csv")
    election.project.feedback("c.csv", election.root / "c.xlsx")
    election.project.decline("c.csv")
    assert each_file(election) == {} and counties(election) == {"first": 3, "a": 3, "b": 1}
