import pytest


@pytest.mark.parametrize(
    "edit", [{"negative": "brackets"}, {"unit": "$"}, {"decimal_mark": ","}], ids=lambda edit: next(iter(edit))
)
def test_a_new_way_to_read_a_column_asks_for_a_reload(site, edit):
    site.deliver("orders/1.csv", "id,amount\n1,5\n2,7\n")
    site.load()
    site.edit(columns={"amount": {"type": "long", **edit}})
    site.deliver("orders/2.csv", "id,amount\n3,9\n")
    assert "--reload applies them" in site.run("load", "shop", "--dry-run").stderr
