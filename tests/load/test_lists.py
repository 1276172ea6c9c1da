"""A table with a `parent` holds the items of exactly the rows that its parent holds."""

import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakegate.upkeep.maintain import maintain
from tests.traces import SECRET, places_of

pytestmark = [pytest.mark.disk_only, pytest.mark.slow]

FAMILY = """
    people:
      files: ["*"]
      key: [code]
      on_duplicate: replace
      columns:
        code: {type: string, expression: id.code}
    terms:
      parent: {table: people, list: terms}
"""


def deliver(site, name, **people):
    """Each person has the states of their terms."""
    records = [
        {"id": {"code": code}, "terms": [{"state": state} for state in states]} for code, states in people.items()
    ]
    return site.deliver(name, "".join(json.dumps(record) + "\n" for record in records))


def terms(site):
    return sorted(site.rows("terms"))


def test_the_shell_gives_people_and_their_terms_at_any_depth(site):
    site.state_tables(FAMILY + "    votes:\n      parent: {table: terms, list: record.votes}\n")
    first = {"code": "own", "record": {"votes": ["yes", "no"]}}
    people = [
        {"id": {"code": "a"}, "terms": [{"code": "x"}, first]},
        {"id": {"code": "b"}, "terms": []},
        {"id": {"code": "c"}},
    ]
    site.deliver("people.jsonl", "\n".join(map(json.dumps, people)))
    report = json.loads(site.run("load", "shop", "--yes", "--json").stdout)
    assert [(t["name"], t["rows_read"], t["rows_written"]) for t in report["tables"]] == [
        ("people", 3, 3),
        ("terms", 2, 2),
        ("votes", 2, 2),
    ]
    assert list(site.types("terms")) == ["code", "terms_code", "record", "_position"]
    assert site.project.sql(
        "SELECT code, terms_position, _position, value, _source_row FROM votes ORDER BY 3"
    ).rows() == [
        ("a", 2, 1, "yes", 1),
        ("a", 2, 2, "no", 1),
    ]
    assert len({event.load_id for event in site.project.history()}) == 1
    assert "Nothing new" in site.run("load", "shop", "--table", "votes").stdout
    site.require_provable()


def test_it_follows_a_merge_a_correction_a_drop_and_a_rollback(site):
    site.state_tables(FAMILY)
    deliver(site, "2024-01-01.jsonl", a="XY", b="Z")
    site.load()
    first = terms(site)
    assert first == [("a", "X", 1), ("a", "Y", 2), ("b", "Z", 1)]
    deliver(site, "2024-01-02.jsonl", a="Q", c="")
    site.load()
    assert terms(site) == [("a", "Q", 1), ("b", "Z", 1)]
    deliver(site, "2024-01-02.jsonl", b="RS")
    site.load(on_changed_file="replace")
    corrected = terms(site)
    assert corrected == [("a", "X", 1), ("a", "Y", 2), ("b", "R", 1), ("b", "S", 2)]
    site.project.drop("people", file="2024-01-02.jsonl")
    assert terms(site) == first
    maintain(site.project.workspace, now=datetime.now(UTC) + timedelta(days=40))
    site.project.rollback("shop")
    assert terms(site) == corrected and {table.status for table in site.load().tables} == {"unchanged"}
    site.require_provable()


def test_it_follows_a_snapshot_and_its_diff_goes_by_position(site):
    site.state_tables(FAMILY.replace("on_duplicate: replace", "mode: snapshot"))
    deliver(site, "people.jsonl", a="XY", b="Z", c="W")
    site.load()
    deliver(site, "people.jsonl", c="W", a="XQR")
    (_, table) = site.load().tables
    assert table.rows_read == table.rows_written + table.rows_duplicate == 4
    diff = site.project.diff("terms")
    assert (diff.added, diff.changed, diff.removed) == (1, 1, 1)


def test_it_can_be_added_to_a_loaded_parent_and_dropped_alone(site):
    site.state_tables(FAMILY.partition("    terms:")[0])
    deliver(site, "1.jsonl", a="X", b="Y")
    deliver(site, "2.jsonl", a="Z")
    site.load()
    site.contract.write_text(site.contract.read_text() + "  terms: {parent: {table: people, list: terms}}\n")
    assert [table.status for table in site.load().tables] == ["unchanged", "loaded"]
    assert terms(site) == [("a", "Z", 1), ("b", "Y", 1)]
    for part in (["--file", "1.jsonl"], ["--column", "state"], ["--where", "state = 'Z'"]):
        assert "Drop from people" in site.run("drop", "terms", *part, "--yes").stderr
    assert "Drop that table first" in site.run("drop", "people", "--column", "terms", "--yes").stderr
    site.project.drop("terms")
    deliver(site, "3.jsonl", c="Q")
    assert [table.name for table in site.load().tables] == ["people"]
    site.require_provable()


def test_dropping_the_parent_takes_it_along(site):
    site.state_tables(FAMILY)
    deliver(site, "1.jsonl", a="X")
    site.load()
    site.project.drop("people")
    assert site.project.tables() == []
    site.project.rollback("shop")
    assert terms(site) == [("a", "X", 1)] and site.load().success


def test_its_gate_refuses_the_parent_too(site):
    site.state_tables(FAMILY + "      key: [code, state]\n")
    deliver(site, "1.jsonl", a="XX")
    assert "that share code, state" in str(site.refused())


def test_rows_that_the_parent_leaves_out_give_no_items(site):
    gates = "[{check: allowed, column: code, values: [a, b], severity: reject}]"
    site.state_tables(FAMILY.replace("on_duplicate: replace", f"where: code <> 'b'\n      gates: {gates}"))
    deliver(site, "1.jsonl", a="X", b="Y", c="Z")
    site.load()
    assert terms(site) == [("a", "X", 1)]
    site.rewrite("code <> 'b'", "code <> 'a'")
    site.load()
    assert terms(site) == [("b", "Y", 1)]
    site.require_provable()


def test_the_parent_may_have_a_column_only_in_rows_that_it_leaves_out(site):
    site.state_tables("people: {files: ['*'], where: id = 1}\nterms: {parent: {table: people, list: terms}}")
    site.deliver("1.json", json.dumps([{"id": 1, "terms": ["X"]}, {"id": 2, "note": "n", "terms": ["Y"]}]))
    site.load()
    assert terms(site) == [("X", 1)]
    site.require_provable()


def test_its_key_columns_follow_the_parents_type_and_key(site):
    site.state_tables("people: {files: ['*'], key: [id]}\nterms: {parent: {table: people, list: terms}}")
    site.deliver("1.jsonl", '{"id": 1, "n": 7, "terms": [{"state": "X"}]}\n')
    site.load()
    site.deliver("2.jsonl", '{"id": "b", "n": 8, "terms": [{"state": "Y"}]}\n')
    site.load(on_drift="evolve")
    assert terms(site) == [("1", "X", 1), ("b", "Y", 1)]
    site.edit("people", key=["n"])
    site.load()
    assert site.project.sql("SELECT * EXCLUDE (_source_file, _source_sha256) FROM terms ORDER BY n").row(0) == (
        7,
        "X",
        1,
        1,
        1,
    )
    site.require_provable()


def test_xml_and_parquet_give_the_same_items(site):
    site.state_tables("people: {files: ['*'], key: [id]}\nterms: {parent: {table: people, list: term}}")
    person = "<person><id>{}</id>{}</person>".format
    term = "<term><state>{}</state></term>".format
    site.deliver("1.xml", f"<people>{person(1, term('X') + term('Y'))}{person(2, term('Z'))}</people>")
    site.deliver("2.xml", f"<people>{person(3, term('Q'))}{person(4, '')}</people>")
    pq.write_table(pa.table({"id": [5], "term": [[{"state": "P"}]]}), site.source / "3.parquet")
    site.load()
    assert terms(site) == [(1, "X", 1), (1, "Y", 2), (2, "Z", 1), (3, "Q", 1), (5, "P", 1)]
    site.require_provable()


@pytest.mark.parametrize(("path", "cause"), [("trems", "people has no trems"), ("id.code", "are no lists")])
def test_a_path_that_leads_to_no_list_is_refused(site, path, cause):
    site.state_tables(FAMILY.replace("list: terms", f"list: {path}"))
    deliver(site, "1.jsonl", a="X")
    assert cause in str(site.refused())


def test_masks_reach_the_key_and_the_items(site):
    site.configure({"LAKEGATE_MASK_KEY": "k" * 32})
    site.state_tables("people: {files: ['*'], key: [id]}\nterms: {parent: {table: people, list: terms}}")
    site.deliver("1.jsonl", json.dumps({"id": SECRET, "terms": [{"state": "X", "tel": SECRET}]}))
    site.load()
    site.edit("people", {"id": {"type": "string", "mask": "hash"}, "terms": {"type": "string", "mask": "drop"}})
    site.edit("terms", {"tel": {"type": "string", "mask": "drop"}})
    site.load()
    assert terms(site) == [(site.rows("people")[0][0], "X", 1)] and places_of(site, outside_bronze=True) == []
    site.require_provable()


@pytest.mark.parametrize("what", [{"where": f"code = '{SECRET}'"}, {"file": f"{SECRET}.jsonl"}])
def test_a_purged_row_takes_its_items_along(site, what):
    rules = "      where: state <> 'skip'\n      gates: [{check: rejected_rows, max_share: 1}]\n"
    site.state_tables(FAMILY + rules + "      columns: {n: {type: long, expression: \"if(state = 'bad', 0.5, 1)\"}}\n")
    deliver(site, f"{SECRET}.jsonl", **{SECRET: ["X", "skip", "bad"]})
    deliver(site, "b.jsonl", b=["Y", "skip", "bad"], **{SECRET: "Q"} if "where" in what else {})
    site.load()
    site.project.drop("people", purge=True, **what)
    assert places_of(site) == [] and terms(site) == [("b", 1, "Y", 1)]
    assert [len(site.left_out(kind, "line")) for kind in ("rejects", "skipped")] == [1, 2 if "where" in what else 1]
    site.require_provable()
    deliver(site, "c.jsonl", c="Z", **{SECRET: ["bad"]} if "where" in what else {})
    site.load()
    assert places_of(site) == [] and len(terms(site)) == 2


def test_purging_a_column_of_the_parent_leaves_it_whole(site):
    site.state_tables("people: {files: ['*'], key: [id]}\nterms: {parent: {table: people, list: terms}}")
    site.deliver("1.jsonl", json.dumps({"id": 1, "note": SECRET, "terms": [{"note": "kept"}]}))
    site.load()
    site.project.drop("people", column="note", purge=True)
    assert terms(site) == [(1, "kept", 1)] and places_of(site) == []
    assert {table.status for table in site.load().tables} == {"unchanged"}
    site.require_provable()


def test_a_file_with_one_keyed_list_is_read_like_those_with_many(site):
    site.deliver("members_1.json", json.dumps({"C1": [{"name": "a"}], "C2": [{"name": "b"}, {"name": "c"}]}))
    site.deliver("members_2.json", json.dumps({"C3": [{"name": "d"}]}))
    site.load(table="members")
    assert site.rows("members") == [("C1", "a"), ("C2", "b"), ("C2", "c"), ("C3", "d")]
    site.require_provable()
