import pytest
from ruamel.yaml import YAML

HOME = "lake/tenant-general-warehouse/raw/datasets/shop"
STATED = {
    "title": "Orders: 2024",
    "source": "https://example.org/o",
    "description": "Zeile für\nZeile",
    "doi": "10.1/x",
}


def copy(site):
    return site.folder / HOME / "metadata" / "orders.yaml"


def metadata(site):
    return YAML(typ="safe").load(copy(site))


def load_more(site):
    site.deliver(f"orders/{len(list(site.source.rglob('*')))}.csv", f"id\n{len(list(site.source.rglob('*')))}\n")
    return site.load()


def test_what_is_written_beside_the_data_reaches_the_lake_and_stays(site):
    beside = site.deliver("metadata/Orders.yaml", "")
    YAML().dump(STATED | {"status": "pending", "table": "other", "version": None}, beside)
    site.deliver("metadata/_source_input.yaml", "url: x  # asked of the submitter\n")
    report = load_more(site)
    assert not report.warnings and {why for _, why in report.passed_over} == {"metadata, which is copied to the lake"}
    assert metadata(site).items() >= (STATED | {"status": "completed", "table": "orders"}).items()
    assert list(metadata(site))[:3] == ["schema_version", "identifier", "tenant"]
    assert (site.folder / HOME / "config/_source_input.yaml").read_text() == "url: x  # asked of the submitter\n"

    beside.write_text("title: Corrected\nversion: 1.10\n")
    site.load(dry_run=True)
    assert metadata(site)["title"] == STATED["title"]
    site.load()
    assert (metadata(site)["title"], metadata(site)["version"]) == ("Corrected", "1.10")
    beside.unlink()
    load_more(site)
    assert metadata(site).items() >= (STATED | {"title": "Corrected"}).items()


@pytest.mark.parametrize("by_program", [False, True])
def test_an_edit_of_the_lakes_copy_stays_and_other_values_follow_the_contract(site, by_program):
    load_more(site)
    site.edit(description="First.")
    load_more(site)
    if by_program:
        YAML(typ="safe").dump(metadata(site) | {"title": "Mine"}, copy(site))
    else:
        copy(site).write_text("# Ask Ann.\n" + copy(site).read_text().replace("title: orders", "title: Mine"))
    load_more(site)
    site.edit(description="Second.")
    load_more(site)
    assert (metadata(site)["title"], metadata(site)["description"]) == ("Mine", "Second.")
    assert copy(site).read_text().startswith("# Ask Ann.") != by_program


@pytest.mark.parametrize("content", ["title: [\n", "- a\n", b"title: \xe9\n"])
def test_a_broken_file_is_named_and_never_overwritten(site, content):
    broken = site.deliver("metadata/orders.yaml", content)
    assert "metadata/orders.yaml" in load_more(site).warnings[0]
    copy(site).write_bytes(broken.read_bytes())
    site.deliver("orders/new.csv", "id\n99\n")
    assert str(copy(site)) in str(site.refused())
    assert copy(site).read_bytes() == broken.read_bytes()


def test_a_tables_description_is_its_comment_in_the_catalog(site):
    load_more(site)
    assert "comment" not in site.table().properties
    site.edit(description="One row an order.")
    load_more(site)
    assert site.table().properties["comment"] == "One row an order."
