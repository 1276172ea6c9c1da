"""`trim`, `map`, `expression` and `where`, from a first load to an edit that reaches the held rows."""

import json
from datetime import date

import pytest

from tests.traces import SECRET, places_of

pytestmark = [pytest.mark.disk_only, pytest.mark.slow]

PLACES = "land,code,count\n Chad,8001,1500\nChad ,08001,20\nTchad,,3\nWorld,1,1523\n"
RULES = """
    orders:
      files: ["*"]
      where: land <> 'World'
      columns:
        land: {type: string, trim: true, map: {Tchad: Chad}}
        code: {type: string, expression: "lpad(code, 5, '0')"}
        thousands: {type: double, expression: count / 1000}
"""
CLEAN = [("Chad", "08001", 1.5, 1500), ("Chad", "08001", 0.02, 20), ("Chad", None, 0.003, 3)]


def with_column(site, column, content, name="orders.csv", rest=""):
    site.state_tables(f"orders: {{{rest}gates: [{{check: rejected_rows, max_share: 1}}], columns: {{{column}}}}}")
    site.deliver(name, content)
    return site.load().tables[0]


def test_the_shell_says_what_each_rule_did(site):
    site.state_tables(RULES)
    site.deliver("a.csv", PLACES)
    said = site.run("load", "shop", "--dry-run").stdout
    assert "by trim: 2 in land" in said and "by map: 1 in land" in said and "_skipped: 1 row" in said
    (table,) = json.loads(site.run("load", "shop", "--yes", "--json").stdout)["tables"]
    changed = {"land": {"trim": 2, "map": 1}, "code": {"expression": 2}, "thousands": {"expression": 4}}
    assert table["values_changed"] == changed
    assert [table[name] for name in ("rows_read", "rows_written", "lines_skipped", "rows_unmatched")] == [3, 3, 1, 1]
    assert site.rows() == CLEAN
    assert site.left_out("skipped") == [(5, "does not match `where`", "World,1,1523")]
    site.require_provable()


def test_json_gives_the_same_rows_as_csv(site):
    site.state_tables(RULES)
    rows = [(" Chad", 8001, 1500), ("Chad ", "08001", 20), ("Tchad", None, 3), ("World", 1, 1523)]
    site.deliver("a.json", json.dumps([dict(zip(("land", "code", "count"), row, strict=True)) for row in rows]))
    site.load()
    assert site.rows() == CLEAN
    assert json.loads(site.left_out("skipped")[0][2]) == {"land": "World", "code": "1", "count": "1523"}


@pytest.mark.parametrize(
    ("column", "name", "content", "values"),
    [
        (
            "{type: long, map: {none: 0, '?': null, '': 9}}",
            "orders.csv",
            "v,n\nnone,1\n?,2\n,3\n4,4\n",
            [0, None, 9, 4],
        ),
        ("{type: string, map: {1: 01, 1.10: a}}", "orders.csv", "v,n\n1,1\n1.10,2\n1.1,3\n", ["01", "a", "1.1"]),
        ("{type: string, map: {a: b, b: c}}", "orders.csv", "v,n\na,1\nb,2\n", ["b", "c"]),
        ("{type: string, map: {1: one}}", "orders.jsonl", '{"v": 1}\n{"v": 2}\n', ["one", "2"]),
        ("{type: string, trim: true}", "orders.csv", "v,n\n\u00a0a\t,1\n ,2\n", ["a", None]),
        ("{type: 'list<string>', trim: true, map: {a: b}}", "orders.jsonl", '{"v": [" a", "c "]}\n', [["b", "c"]]),
        ("{type: long, expression: length(v)}", "orders.csv", "v,n\n007,1\n", [3]),
        ("{type: long, expression: n * 2}", "orders.csv", "v,n\nx,4\n", [8]),
        ("{type: string, expression: id.code}", "orders.jsonl", '{"id": {"Code": "A1"}}\n{"id": {}}\n', ["A1", None]),
        ("{type: 'list<string>', expression: \"string_split(v, '|')\"}", "orders.csv", "v,n\na|b,1\n", [["a", "b"]]),
        ("{type: date, expression: _source_date + 1}", "orders_2024-01-31.csv", "n,m\n1,2\n", [date(2024, 2, 1)]),
        ('{type: string, expression: "shop || _source_row"}', "shop=a/orders.csv", "n,m\n1,2\n", ["a2"]),
        ("{type: long, expression: w + 1}, w: {type: long, expression: n * 2}", "orders.csv", "n,m\n4,2\n", [9]),
    ],
)
def test_values(site, column, name, content, values):
    with_column(site, f"v: {column}", content, name, rest="files: ['**'], ")
    assert [row[0] for row in site.rows()] == values


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("CAST(t AS INT)", "v: its expression fails for t 'x': \"Conversion Error: Could not convert string 'x'"),
        ("if(t = 'x', error('no x'), t::INT)", "v: its expression fails for t 'x': 'Invalid Input Error: no x'"),
        ("CASE t WHEN 'x' THEN error(t) ELSE t END", "v: its expression fails for t 'x': 'Invalid Input Error: x'"),
        ("if(t = 'x', 2.5, try_cast(t AS INT))", "v: '2.5' is not a long"),
    ],
)
def test_a_row_on_which_an_expression_fails_is_rejected(site, expression, reason):
    table = with_column(site, f'v: {{type: long, expression: "{expression}"}}', "n,t\n1,1\n2,x\n3,\n4,4\n")
    assert (table.rows_read, table.rows_rejected) == (4, 1)
    assert site.rows() == [(1, 1, "1"), (None, 3, None), (4, 4, "4")]
    ((line, why, raw),) = site.left_out("rejects")
    assert (line, raw) == (3, "2,x") and why.startswith(reason)
    site.require_provable()


def test_where_skips_null_and_rejects_what_it_fails_on(site):
    with_column(site, "t: {type: string, trim: true}", "n,t\n1,1\n2,x\n3,\n4,0\n", rest="where: 't::INT > 0', ")
    assert [row[1] for row in site.rows()] == [1]
    assert site.left_out("skipped", "line") == [(4,), (5,)]
    assert site.left_out("rejects", "line, reason[:24]") == [(3, "`where` fails for t 'x':")]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("where: n + 1", "must be true or false"),
        ('where: t = "x"', "has no column x"),
        ("columns: {v: {type: long, expression: t / 2}}", "the expression of v cannot be worked out"),
    ],
)
def test_a_rule_that_cannot_be_applied_refuses_the_load(site, rule, cause):
    site.state_tables(f"orders:\n  {rule}")
    site.deliver("orders.csv", "n,t\n1,x\n")
    message = str(site.refused())
    assert cause in message and "shop.yaml" in message


def test_a_rule_for_a_column_that_no_file_has_is_drift(site):
    site.state_tables("orders: {columns: {nmae: {type: string, trim: true}}}")
    site.deliver("orders.csv", "name,n\nx,1\n")
    assert "- nmae" in str(site.refused())


def test_a_change_file_needs_only_its_ruled_columns_listed(site):
    with_column(
        site, "id: {type: long, trim: true}", "id,op\n1,U\n2,U\n1,D\n", rest="key: [id], deleted_when: op = 'D', "
    )
    assert site.rows() == [(2, "U")]


def test_a_value_in_a_skipped_row_settles_its_columns_type(site):
    with_column(site, "", "n,note\n1,\n2,x\n", rest="where: n = 1, ")
    site.deliver("orders_2.csv", "n,note\n1,5\n")
    site.load()
    assert site.rows() == [(1, None), (1, "5")]
    site.require_provable()


def test_an_edit_is_previewed_then_reaches_the_held_rows_and_is_rolled_back(site, tmp_path):
    site.state_tables(RULES)
    site.deliver("a.csv", PLACES).exists() and site.load()
    (site.source / "a.csv").rename(tmp_path / "gone.csv")
    site.deliver("b.csv", "land,code,count\nMali,2,7\n")
    site.load()
    before, text = site.rows(), site.contract.read_text()
    proposal = tmp_path / "shop.yaml"
    proposal.write_text(text.replace("Tchad: Chad", "Tchad: Niger").replace("'World'", "'Mali'"))
    (verdict,) = site.project.check("shop", proposal).tables
    assert (verdict.changed, verdict.removed, verdict.added, verdict.rejected) == (1, 1, 1, 0)
    assert site.rows() == before

    site.contract.write_text(proposal.read_text())
    site.load()
    assert [row[0] for row in site.rows()] == ["Chad", "Chad", "Niger", "World"]
    site.require_provable()
    site.project.rollback("shop")
    assert (site.rows(), site.contract.read_text()) == (before, text)


def test_a_new_computed_column_is_filled_for_the_held_rows(site):
    site.deliver("orders.csv", "n,m\n1,2\n")
    site.load()
    site.edit(columns={"total": {"type": "long", "expression": "n + m"}})
    site.deliver("orders_2.csv", "n,m\n3,4\n")
    site.load()
    assert site.rows() == [(1, 2, 3), (3, 4, 7)]
    assert "still needs n" in site.run("drop", "orders", "--column", "n", "--yes").stderr


def test_an_edit_that_would_reject_a_held_row_is_refused(site):
    with_column(site, "v: {type: long, expression: n * 2}", "n,m\n1,1\n2,2\n")
    site.rewrite("n * 2", "n / 2")
    assert "orders.csv, line 2" in str(site.refused()) and len(site.rows()) == 2


def test_cleaned_keys_compete_again(site):
    site.state_tables("orders: {key: [land], on_duplicate: replace}")
    site.deliver("orders.csv", "land,n\nChad,1\nTchad,2\nChad,3\n")
    site.load()
    site.edit(columns={"land": {"type": "string", "map": {"Tchad": "Chad"}}}, where="n < 3")
    site.load()
    assert site.rows() == [("Chad", 2)]


def test_a_masked_value_stays_out_of_answers_reasons_and_skipped_lines(site):
    site.configure({"LAKEGATE_MASK_KEY": "k" * 32})
    columns = "mail: {type: string, mask: drop}, who: {type: long, expression: 'mail::INT', mask: hash}"
    with_column(site, columns, f"n,mail\n1,7\n2,{SECRET}\n3,8\n", rest="where: \"mail <> '8'\", ")
    assert [len(row[0]) for row in site.rows()] == [64] and places_of(site, outside_bronze=True) == []
    assert (len(site.left_out("rejects")), len(site.left_out("skipped"))) == (1, 1)


def test_a_column_that_has_left_the_contract_cannot_keep_a_value_that_is_masked_later(site):
    with_column(site, "copy: {type: string, expression: upper(mail)}", "n,mail\n1,a\n")
    site.state_tables("orders: {columns: {n: long, mail: {type: string, mask: drop}}}")
    assert "mail is masked" in str(site.refused())


def test_rows_are_purged_by_their_cleaned_values_and_held_off(site):
    columns = "who: {type: string, expression: lower(name)}, name: {type: string, trim: true}"
    content = f"name,n\n {SECRET},1\nann,2\n{SECRET},0\n"
    with_column(site, columns, content, rest="where: n > 0, ")
    site.project.drop("orders", where=f"who = '{SECRET}'", purge=True)
    site.deliver("orders_2.csv", f"name,n\n{SECRET} ,5\nbob,6\n")
    assert site.load().tables[0].rows_held_off == 1
    assert [row[0] for row in site.rows()] == ["ann", "bob"] and places_of(site) == []
    site.require_provable()
