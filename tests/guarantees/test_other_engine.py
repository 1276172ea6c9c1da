"""ClickHouse, which shares no Iceberg code with lakegate, must read the same rows."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from lakegate.lake.store import plain
from lakegate.upkeep.maintain import maintain
from lakegate.upkeep.rollback import rollback

pytestmark = [pytest.mark.slow, pytest.mark.disk_only]
_CLICKHOUSE = "import sys, chdb; sys.stdout.write(str(chdb.query(sys.argv[1], 'JSONCompactEachRow')))"


def read(site, where="true"):
    table = site.table()
    location = plain(table.location())
    metadata = plain(table.metadata_location).removeprefix(f"{location}/")
    query = (
        f"SELECT {', '.join(site.types())} FROM icebergLocal('{location}', SETTINGS iceberg_metadata_file_path = "
        f"'{metadata}') WHERE {where} ORDER BY id SETTINGS output_format_json_quote_64bit_integers = 0"
    )
    done = subprocess.run([sys.executable, "-c", _CLICKHOUSE, query], capture_output=True, text=True, cwd=site.root)
    assert done.returncode == 0, done.stderr
    return [tuple(json.loads(line)) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("partition_by", [None, "town", "month(day)"])
def test_clickhouse_reads_merged_evolved_compacted_and_rolled_back_tables(site, partition_by):
    site.deliver("orders/1.csv", "id,town,day,amount\n1,Ely,2024-01-31,10\n2,Rye,2024-02-01,20\n3,,,30\n")
    site.load(key="id", partition_by=partition_by)
    site.deliver("orders/2.csv", "id,town,day,amount,note\n2,Ely,2024-01-02,21,moved\n4,Ely,2024-01-03,40,\n")
    site.load(on_duplicate="replace", on_drift="evolve")
    merged = [
        (1, "Ely", "2024-01-31", 10, None),
        (2, "Ely", "2024-01-02", 21, "moved"),
        (3, None, None, 30, None),
        (4, "Ely", "2024-01-03", 40, None),
    ]
    assert read(site) == merged

    assert maintain(site.project.workspace).tables[0].files_compacted
    assert read(site) == merged
    assert read(site, "town = 'Ely' AND day < '2024-01-10' AND id > 2") == merged[3:]

    site.deliver("orders/3.csv", "id,town,day,amount,note\n5,Rye,2024-03-01,many,\n")
    site.load(on_drift="evolve")
    widened = [(*row[:3], str(row[3]), row[4]) for row in merged]
    assert read(site) == [*widened, (5, "Rye", "2024-03-01", "many", None)]

    rollback(site.project.workspace, "shop")
    assert read(site) == merged
    maintain(site.project.workspace, now=datetime.now(UTC) + timedelta(days=40))
    assert read(site) == merged
