from datetime import UTC, datetime, timedelta

import pytest

from lakegate.upkeep.maintain import maintain

DAY_MS = 86_400_000


@pytest.mark.parametrize(
    ("properties", "kept"),
    [
        ({}, 1),
        ({"gc.enabled": "false"}, 4),
        ({"history.expire.min-snapshots-to-keep": "3"}, 3),
        ({"history.expire.max-snapshot-age-ms": str(50 * DAY_MS)}, 4),
        ({"history.expire.max-snapshot-age-ms": str(DAY_MS)}, 1),
    ],
)
def test_maintain_keeps_what_the_tables_properties_ask_for(site, properties, kept):
    for number in range(3):
        site.deliver(f"orders/{number}.csv", f"id\n{number}\n")
        site.load()
    site.table().transaction().set_properties(properties).commit_transaction()
    [report] = maintain(site.project.workspace, now=datetime.now(UTC) + timedelta(40)).tables
    assert len(site.table().snapshots()) == kept  # of three loads and their compaction
    assert bool(report.orphans_removed) == (kept < 4)
    assert all(len(site.table().scan(snapshot_id=s.snapshot_id).to_arrow()) for s in site.table().snapshots())
