"""A key that its block lacks is answered with a setting of that block, or with the block that has it."""

import pytest

from lakegate import LakegateError, Project
from lakegate.contracts.files import Datasets


def table(settings):
    return f"tables: {{orders: {{{settings}}}}}"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("client_secrets: x", "no such setting here; remove it"),
        ("ownr: me", "did you mean owner?"),
        ("separator: ';'", "it belongs under tables.*.reader"),
        ("client_secret: x", "it belongs under api.oauth"),
        ("api: {max_page: 3}", "did you mean max_pages?"),
        ("api: {oauth: {token_url: a, client_id: b, refresh_token: '${T}', scop: c}}", "did you mean scope?"),
        (table("api: {max_pages: 3}"), "it belongs under api"),
        (table("api: {attemps: 3}"), "remove it"),
        (table("tenant: my"), "it belongs at the top of the file"),
        (table("trim: true"), "it belongs under tables.*.columns.*"),
        (table("reader: {seperator: x}"), "did you mean separator?"),
        (table("unpivot: {kep: a}"), "did you mean keep?"),
        (table("parent: {table: a, list: b, lst: c}"), "did you mean list?"),
        (table("columns: {reader: {type: long, requird: true}}"), "did you mean required?"),
        (table("columns: {a: {type: long, fields: {b: {requird: true}}}}"), "remove it"),
        (table("columns: {a: {type: long, fields: {b: {alias: c}}}}"), "did you mean aliases?"),
        (table("gates: [{check: unique, columns: a, column: a}]"), "did you mean columns?"),
        (table("gates: [{check: range, column: a, columns: a}]"), "did you mean column?"),
        (table("gates: [{check: range, column: a, value: 1}]"), "it belongs under tables.*.unpivot"),
        (
            table("gates: [{check: range, column: a, values: 1}]"),
            "with `check: allowed` or in a gate with `check: complete`",
        ),
        ("dropped: {orders: {colums: {}}}", "did you mean columns?"),
    ],
)
def test_in_a_contract(tmp_path, text, advice):
    (tmp_path / "shop.yaml").write_text(text)
    with pytest.raises(LakegateError) as refusal:
        Datasets(tmp_path).get("shop")
    assert str(refusal.value).endswith(advice)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("storage: {uri: x}", "it belongs under catalog"),
        ("storage: {regoin: x}", "did you mean region?"),
        ("regoin: x", "remove it"),
    ],
)
def test_in_the_projects_settings(tmp_path, text, advice):
    (tmp_path / "lakegate.yaml").write_text(text)
    with pytest.raises(LakegateError) as refusal:
        Project(tmp_path)
    assert str(refusal.value).endswith(advice)
