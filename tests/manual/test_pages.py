"""The README, the tutorial and the guides do what they say."""

import re

import pytest

from tests.manual.pages import CHECKOUT, DOCS, follow, steps
from tests.servers import S3Server, new_database

TEAM = DOCS / "guides/team.md"
GUIDES = sorted(set(DOCS.glob("guides/*.md")) - {TEAM})


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    inboxes = follow(DOCS / "tutorial.md", tmp_path)
    assert ["orders_2026-12-07.csv" in inbox for inbox in inboxes].count(True) == 1


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide(page, tmp_path):
    assert follow(page, tmp_path)


@pytest.mark.services
def test_the_guide_for_a_team(tmp_path):
    server = S3Server.real()
    bucket = server.new_bucket()
    with new_database() as uri:
        follow(TEAM, tmp_path, LAKE_URL=bucket.root, CATALOG_URI=uri, **server.variables)
    assert any("/warehouse/" in url for url, _ in bucket.find(bucket.root))
    bucket.remove(bucket.root)


@pytest.mark.slow
def test_the_readme(tmp_path):
    """In a checkout without a lake. CI runs `make test` itself, and tests/test_package.py installs with pip."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt", ".venv", "examples"):
        (tmp_path / name).symlink_to(CHECKOUT / name)
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/shop.yaml").write_bytes((CHECKOUT / "datasets/shop.yaml").read_bytes())
    skipping = 'make() { [ "$1" = test ] || command make --assume-old=install "$@"; }; pip() { :; }'
    assert follow(CHECKOUT / "README.md", tmp_path, before=skipping)


@pytest.mark.parametrize("page", [DOCS / "tutorial.md", TEAM, *GUIDES], ids=lambda page: page.stem)
def test_each_shell_block_shows_what_it_prints(page):
    found = steps(page.read_text("utf-8"))
    assert found and all(promised for _, promised in found)


@pytest.mark.parametrize(
    ("commands", "promised"), [("echo 12 rows", "2 rows"), ("false", ""), ("true  # exits with 1", "")]
)
def test_a_page_that_is_wrong_fails(commands, promised, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```sh\n{commands}\n```\n```text\n{promised}\n```\n")
    with pytest.raises(AssertionError, match=re.escape(commands)):
        follow(page, tmp_path)
