"""The terminal says what changed and what to do next, once."""

import pytest

from lakegate.errors import LakegateError


@pytest.mark.slow
def test_a_repeated_load_keeps_columns_and_paths_for_verbose(site):
    site.deliver("orders_1.csv", "id,item\n1,a\n")
    site.load(table="orders")
    said = []
    for number, flags in ((2, []), (3, ["--verbose"])):
        site.deliver(f"orders_{number}.csv", f"id,item\n{number},a\n")
        done = site.run("load", "shop", "--yes", *flags, check=True)
        said.append(done.stdout + done.stderr)
    for detail in ("id long, item string", "tenant-general-warehouse/raw/datasets/shop/files"):
        assert [detail in text for text in said] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--yes", "--dry-run"])
def test_a_plan_is_corrected_where_later_rows_change_its_columns(site, flag):
    site.deliver("orders.jsonl", '{"id": 1, "n": 2}\n' * 300_000 + '{"id": 2, "n": "many", "late": true}\n')
    site.deliver("notes.csv", "id,text\n1,\n")
    said = site.run("load", site.source, flag, check=True).stderr.splitlines()
    assert any("id long, n long" in line for line in said)
    corrections = [line for line in said if "Later rows" in line]
    assert corrections == ["orders: Later rows widened or added these columns: n string, late boolean."]


@pytest.mark.slow
def test_help_groups_the_commands_by_job(site):
    text = site.run("--help", check=True).stdout
    places = [text.index(word) for word in ("Load:", " onboard ", "Prove:", " verify ", "Correct:", " rollback ")]
    assert places == sorted(places)


def test_a_snapshot_says_what_each_export_did(site):
    site.deliver("orders_2024-01.csv", "id,item\n1,a\n2,b\n3,c\n")
    site.deliver("orders_2024-02.csv", "id,item\n1,a\n2,x\n4,d\n")
    report = str(site.load(mode="snapshot", key=["id"]).to_dict())
    assert "orders_2024-01.csv: 3 added" in report
    assert "orders_2024-02.csv: 1 added, 1 changed, 1 removed, 1 unchanged" in report


def test_a_load_whose_files_all_wait_says_once_that_nothing_was_loaded(site):
    site.deliver("orders.csv", "id,item\n1,a\n")
    site.load()
    site.deliver("orders.csv", "id,item\n1,b\n")
    assert "\n".join(site.refused(each_file=True).report.errors).lower().count("nothing was loaded") == 1


def test_sql_refuses_what_would_keep_nothing_and_suggests_no_system_table(site):
    site.deliver("orders.csv", "id\n1\n")
    site.load()
    with pytest.raises(LakegateError, match="would keep nothing"):
        site.project.sql("CREATE VIEW v AS FROM orders")
    assert site.project.sql("CREATE VIEW v AS FROM orders; SELECT id FROM v").rows() == [(1,)]
    with pytest.raises(LakegateError, match="members does not exist!\n`lakegate tables`"):
        site.project.sql("FROM members")


def test_a_refused_first_load_says_how_to_get_the_contract_that_it_names(site):
    site.deliver("orders.csv", "id,item\n1,a,x\n1,b,y\n1,c,z\n")
    assert "There is no datasets/shop.yaml yet. `lakegate onboard SOURCE`" in str(site.refused())
