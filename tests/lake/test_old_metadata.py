import pytest


def load_each(site, numbers):
    reports = []
    for number in numbers:
        site.deliver(f"orders_n{number}.csv", f"id,item\n{number},a\n")
        reports.append(site.load(table="orders"))
    return reports


def metadata_files(site):
    return {url.rpartition("/")[2] for url in site.files() if url.endswith(".metadata.json")}


def test_a_table_keeps_eleven_metadata_files_and_every_snapshot(site):
    reports = load_each(site, range(14))
    table = site.table()
    logged = {entry.metadata_file.rpartition("/")[2] for entry in table.metadata.metadata_log}
    hinted = {f"v{version}.metadata.json" for version in range(3, 14)}
    assert len(logged) == 10
    assert metadata_files(site) == {*logged, table.metadata_location.rpartition("/")[2], *hinted}
    assert [len(table.scan(snapshot_id=one.snapshot_id).to_arrow()) for one in table.snapshots()] == [*range(1, 15)]
    site.project.rollback("shop", to=reports[0].datasets[0].load_id)
    assert site.rows() == [(0, "a")]


@pytest.mark.parametrize(
    ("more", "left"),
    [({}, 2), ({"write.metadata.delete-after-commit.enabled": "false"}, 5), ({"gc.enabled": "false"}, 5)],
)
def test_the_properties_of_a_table_decide(site, more, left):
    load_each(site, [0])
    site.table().transaction().set_properties(
        {"write.metadata.previous-versions-max": "1", **more}
    ).commit_transaction()
    load_each(site, [1, 2, 3])
    assert len([name for name in metadata_files(site) if not name.startswith("v")]) == left
