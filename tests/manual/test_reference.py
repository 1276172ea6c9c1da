"""The manual stays short, current and whole."""

import re

import pytest

from docs.make_reference import pages
from tests.manual.pages import CHECKOUT, DOCS

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_pages_that_are_made_from_the_code_are_current():
    assert all(path.read_text("utf-8") == text for path, text in pages().items()), "Run `make reference`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_link_leads_somewhere_and_a_link_leads_here(page):
    assert [link for link in links(page) if not link[0].exists() or (link[1] and link[1] not in anchors(link[0]))] == []
    assert page.name == "README.md" or page in {path for other in PAGES if other != page for path, _ in links(other)}


def test_it_is_short():
    assert sum(len(page.read_text("utf-8").split()) for page in PAGES) <= 24_000
    assert prose(DOCS / "glossary.md").count("\n- ") <= 15


def test_each_guarantee_names_a_test_that_exists():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", prose(DOCS / "reference/limits.md"))
    assert len(named) >= 20
    assert [name for file, name in named if f"def {name}(" not in (CHECKOUT / "tests" / file).read_text("utf-8")] == []
