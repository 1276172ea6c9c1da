"""What `onboard` makes of a contract with rules."""

from html import unescape

import pytest
from markdown_it import MarkdownIt

from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract
from lakegate.errors import UsageError
from lakegate.onboarding.choices import Choices
from lakegate.onboarding.drafting import Flags, chosen_contract, flagged
from lakegate.onboarding.inspection.profile import Profile
from lakegate.onboarding.rendering import render_markdown

TABLES = {
    "people": {
        "key": ["id"],
        "where": "name <> '<b>*x*</b>'",
        "columns": {
            "id": "long",
            "name": {"type": "string", "trim": True, "map": {"a|`b`  [c](d)": "_e_", "?": None}},
            "loud": {"type": "string", "expression": "name || '<i>' || name"},
            "mail": {"type": "string", "mask": "hash", "map": {"ann@example.org": "bob@example.org"}},
            "terms": "list<struct<state: string>>",
        },
    },
    "terms": {"parent": {"table": "people", "list": "terms"}, "columns": {"id": "long", "state": "string"}},
}
WIDE = {"unpivot": {"keep": ["country"], "name": "day"}, "columns": {"country": "string", "day": "date"}}


def profile_of(tmp_path, tables):
    contract = Contract.model_validate({"tables": tables})
    dataset = Dataset("shop", contract, tmp_path / "shop.yaml", "")
    return Profile("source", dataset.namespace, None, [], [], [], dataset, contract)


def offers(profile):
    return {name: Choices(table, name, table.key) for name, table in profile.draft.tables.items()}


def test_the_dictionary_shows_the_rules_as_text(tmp_path):
    profile = profile_of(tmp_path, {**TABLES, "cases": WIDE})
    page = (
        MarkdownIt().enable("table").render(render_markdown("dictionary.md", dataset=profile.dataset, profile=profile))
    )
    assert not any(text in page for text in ("<b>", "<i>", "<em>", 'href="d"', "example.org"))
    for sentence in (
        "<code>name</code> is trimmed.",
        r'In <code>name</code>, "a|`b` \u0020[c](d)" becomes "_e_"; "?" becomes null.',
        "<code>loud</code> is computed as: name || '<i>' || name",
        "A row is kept only where: name <> '<b>*x*</b>'",
        "Each row is an item of the list terms in <code>people</code>.",
        "Each column of a file other than country gives a row, with its header in <code>day</code> and its cell in "
        "<code>value</code>.",
    ):
        assert f"<li>{sentence}</li>" in unescape(page)


def test_renames_reach_the_tables_of_lists(tmp_path):
    profile = profile_of(tmp_path, TABLES)
    chosen = offers(profile)
    chosen["people"] = chosen["people"].with_name("members").with_renames("id=number, terms=seats, loud=shout")
    chosen["terms"] = chosen["terms"].with_name("seats")
    members, seats = chosen_contract(profile, profile.draft, chosen).tables.values()
    assert (seats.parent.table, seats.parent.list, seats.files) == ("members", "seats", ())
    assert list(seats.columns) == ["number", "state"]
    assert members.files and members.columns["shout"].header is None


def test_renames_reach_unpivot(tmp_path):
    table = offers(profile_of(tmp_path, {"cases": WIDE}))["cases"].with_renames("country=land, day=date").contract()
    assert (table.unpivot.keep, table.unpivot.name, table.columns["date"].header) == (("land",), ("date",), None)


def test_the_key_flag_passes_over_a_list_and_a_column_in_sql_is_not_renamed(tmp_path):
    profile = profile_of(tmp_path, {"terms": TABLES["terms"], **TABLES})
    chosen = flagged(offers(profile), Flags({}, "id", (), ()), profile)
    assert (chosen["people"].key, chosen["terms"].key) == (("id",), ())
    with pytest.raises(UsageError, match="--rename name=who: An `expression` or `where` reads name"):
        flagged(offers(profile), Flags({}, None, ["name=who"], ()), profile)
