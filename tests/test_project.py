"""lakegate from Python."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lakegate import LakegateError


@pytest.mark.parametrize("method", ["load", "plan", "inspect"])
@pytest.mark.parametrize(
    ("option", "advice"),
    [
        ("on_duplicates", "Did you mean on_duplicate?"),
        ("dryrun", "Did you mean dry_run?"),
        ("dates", "Did you mean date?"),
        ("keys", "Did you mean key?"),
        ("zzz", "`lakegate load --help` lists the options."),
    ],
)
def test_a_misspelt_option_names_the_right_one(site, method, option, advice):
    with pytest.raises(LakegateError) as error:
        getattr(site.project, method)(site.source, **{option: "x"})
    assert (str(error.value), error.value.exit_code) == (f"There is no option {option}. {advice}", 2)


def test_a_lone_file_of_an_unknown_suffix_is_told_by_its_first_bytes(site):
    site.load(site.deliver("orders.export", '{"id": 1}'))
    assert site.rows() == [(1,)]


def test_a_notebook_lists_proves_and_undoes(site):
    site.deliver("orders.csv", "id,note\n1,<b>\n2,x\n3,x,extra\n")
    assert "Loaded 2 rows" in repr(site.load())
    project = site.project
    assert [(table.identifier, table.rows) for table in project.tables("shop")] == [("raw.shop.orders", 2)]
    assert "raw.shop.orders" in project.tables()._repr_html_()
    assert project.rejects("orders").select("line", "raw").rows() == [(4, "3,x,extra")]
    assert project.sql("SELECT id, id FROM orders").columns == ["id", "id_2"]
    assert project.verify("shop") and "is as recorded" in repr(project.verify(quick=True))

    site.deliver("orders.csv", "id,note\n1,changed\n")
    assert not project.verify() and project.verify().to_dict()["success"] is False
    assert "Rolled back 1 table" in repr(project.rollback("shop"))
    assert [event.kind for event in project.history("shop")] == ["rollback", "load"]
    assert "2 written" not in repr(project.history(limit=1))


def test_a_load_gives_the_interpreter_its_settings_back(site):
    site.deliver("orders.csv", "id\n1\n")
    before = gc.get_threshold(), sys.getswitchinterval()
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda name: site.project.load(site.source, dataset=name).success, "abcd"))
    assert (gc.get_threshold(), sys.getswitchinterval()) == before
