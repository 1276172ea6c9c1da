def test_replace_after_skip_applies_to_the_last_load_of_a_source_and_only_once(site):
    for name, rows in {"1": "1,a\n2,a\n", "2": "1,b\n", "3": "2,c\n2,d\n3,c\n"}.items():
        site.deliver(f"orders/{name}.csv", "id,value\n" + rows)
        site.load(key="id", on_duplicate="skip")
    site.load()
    assert sorted(site.rows()) == [(1, "a"), (2, "a"), (3, "c")]
    site.load(on_duplicate="replace")
    assert sorted(site.rows()) == [(1, "a"), (2, "d"), (3, "c")]
    before = site.state()
    site.load(on_duplicate="replace")
    assert site.state() == before
    site.load(site.source / "orders/2.csv", on_duplicate="replace")
    assert sorted(site.rows()) == [(1, "b"), (2, "d"), (3, "c")] and site.project.verify().success
    site.project.rollback("shop")
    assert sorted(site.rows()) == [(1, "a"), (2, "d"), (3, "c")]


def test_a_flag_for_a_new_file_leaves_earlier_choices_alone(site):
    site.deliver("orders/1.csv", "id,value\n1,a\n1,b\n2,a\n")
    site.load(key="id", on_duplicate="skip")
    site.deliver("orders/2.csv", "id,value\n2,c\n")
    site.load(on_duplicate="replace")
    assert sorted(site.rows()) == [(1, "a"), (2, "c")]
