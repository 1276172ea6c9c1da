"""What a contract may and may not say with its rules."""

from pathlib import Path

import pytest

from lakegate.contracts.expressions import names_in
from lakegate.contracts.model import Contract
from lakegate.contracts.yaml_files import parse_yaml
from lakegate.errors import LakegateError


def mistake_in(tables):
    with pytest.raises(LakegateError) as refusal:
        parse_yaml(Contract, f"tables: {tables}", Path("shop.yaml"))
    return str(refusal.value)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("lpad(Fips, 5, '0') -- a code", {"fips"}),
        ("id.bioguide", {"id"}),
        ("name.first.upper()", {"name"}),
        ("[n + step for n in sizes]", {"sizes", "step"}),
        ("list_filter(tags, lambda tag: tag <> skip)", {"tags", "skip"}),
        ("trim(\"end\") || 'now()' || (body ->> 'a')", {"end", "body"}),
        ("year(_source_date) - age(born, died).year()", {"_source_date", "born", "died"}),
        ("CASE WHEN a < 0 THEN error('negative') ELSE a END", {"a"}),
    ],
)
def test_the_columns_that_an_expression_reads(text, names):
    assert names_in(text) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "another answer tomorrow") for text in ("now()", "CURRENT_DATE", "today() - 1", "random() < a")),
        *((text, "another answer tomorrow") for text in ("uuid()", "age(a)", "ago(INTERVAL 1 DAY)", "hash(a)")),
        *((text, "another answer tomorrow") for text in ("localtimestamp", "[random() for x in a]", "version()")),
        *((text, "no file, table or other row") for text in ("(SELECT 1)", "a IN (FROM 'x.csv')", "COLUMNS(*)", "#1")),
        ("row_number() OVER ()", "no file, table or other row"),
        *((text, "reads a file or other rows") for text in ("read_text('x')", "sum(a)", "unnest(a)", "geomean(a)")),
        *((text, "one SQL expression") for text in ("a, a", "a; SELECT 1", "a) FROM (SELECT 1", "a FROM t", "a +")),
        ("lowr(a)", "no function lowr()"),
        ("b + 1", "b is not a column"),
        ("upper(secret)", "secret is masked"),
        ("c", None),
    ],
)
def test_the_contract_refuses(text, cause):
    columns = f'a: long, secret: {{type: string, mask: hash}}, c: {{type: string, expression: "{text}"}}'
    columns += ", d: {type: string, expression: c}"
    if cause is None:
        columns, cause = columns.replace('"c"', "d"), "need each other"
    message = mistake_in(f"{{t: {{columns: {{{columns}}}}}}}")
    assert "tables.t.columns." in message and cause in message


PEOPLE = "people: {key: [id]}"
TERMS = "parent: {table: people, list: terms}"


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ("t: {where: random() < 0.1}", "tables.t.where: random() may give"),
        ("t: {where: b > 1, columns: {a: long}}", "tables.t.where: b is not a column"),
        ("t: {unpivot: {keep: [a], name: a}}", "a is used twice"),
        ("t: {columns: {a: {type: string, map: {South Korea: Korea, South}}}}", "South has no value in its map"),
        (f"{PEOPLE}, terms: {{{TERMS}, columns: {{id: {{type: string, trim: true}}}}}}", "give it its rule there"),
        ("t: {unpivot: {name: Day}}", "write day"),
        (f"terms: {{{TERMS}}}", "people is not a table"),
        ("a: {parent: {table: b, list: x}}, b: {parent: {table: a, list: x}}", "each other's parents"),
        (f"{PEOPLE}, terms: {{{TERMS}, files: [x]}}", "terms.files: this table follows people"),
        (f"{PEOPLE}, terms: {{{TERMS}, mode: overwrite}}", "terms.mode: this table follows people"),
        (f"{PEOPLE}, terms: {{{TERMS}, unpivot: {{}}}}", "either `unpivot` or `parent`"),
        (f"people: {{unpivot: {{}}}}, terms: {{{TERMS}}}", "cannot be a parent"),
        (f"{PEOPLE}, terms: {{{TERMS}, columns: {{tel: {{type: string, mask: hash}}}}}}", "would still show"),
        (f"people: {{columns: {{terms: {{type: string, mask: drop}}}}}}, terms: {{{TERMS}}}", "people.terms is masked"),
    ],
)
def test_mistakes_in_a_tables_rules(tables, cause):
    assert cause in mistake_in(f"{{{tables}}}")
