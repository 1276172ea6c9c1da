"""The same loads through dlt's filesystem destination with the Iceberg table format.

Snapshots go to DuckDB, which is the fastest of its destinations that can replace and keep history on one machine.

python with_dlt.py csv|dated|jsonl|sqlite|postgres|replace|scd2|unpivot SOURCE LAKE
"""

import sys
from datetime import date, datetime
from pathlib import Path

import dlt
from dlt.sources.filesystem import filesystem, read_csv_duckdb, read_jsonl

kind, source, lake = sys.argv[1:]
BATCH = 250_000
WIDE_BATCH = 2_500  # a line makes a hundred rows


@dlt.transformer(columns={"day": {"data_type": "date", "partition": True}})
def with_dates(files):
    import pyarrow as pa

    for file in files:
        day = date.fromisoformat(Path(file["relative_path"]).parent.name)
        for batch in read_csv_duckdb.__wrapped__([file], chunk_size=BATCH, use_pyarrow=True):
            yield batch.append_column("day", pa.repeat(day, len(batch)))


def unpivoted(batch):
    """On Arrow data, which dlt passes on without normalizing rows. Each header is parsed once, not once a row."""
    import pyarrow as pa

    kept, days = pa.table(batch.select(["id", "region", "sku"])), []
    for header in batch.schema.names[kept.num_columns :]:
        day = pa.repeat(datetime.strptime(header, "%m/%d/%Y").date(), len(batch))
        days.append(kept.append_column("sold_on", day).append_column("sold", batch[header]))
    return pa.concat_tables(days).combine_chunks()


if kind == "sqlite":
    from dlt.sources.sql_database import sql_table

    rows = sql_table(f"sqlite:///{source}/orders.db", table="orders", backend="pyarrow", chunk_size=BATCH)
elif kind == "postgres":
    from dlt.sources.sql_database import sql_table

    # connectorx is the backend that dlt's documentation gives as its fastest.
    rows = sql_table(
        source.replace("://", "+psycopg2://"), table="orders", backend="connectorx", backend_kwargs={"conn": source}
    )
elif kind == "jsonl":
    rows = filesystem(source, file_glob="*.jsonl") | read_jsonl(chunksize=BATCH)
    rows.max_table_nesting = 0
elif kind == "unpivot":
    rows = filesystem(source, file_glob="*.csv") | read_csv_duckdb(chunk_size=WIDE_BATCH, use_pyarrow=True)
    rows.add_map(unpivoted)
else:
    reader = with_dates if kind == "dated" else read_csv_duckdb(chunk_size=BATCH, use_pyarrow=True)
    rows = filesystem(source, file_glob="**/*.csv") | reader

if kind in ("replace", "scd2"):
    destination = dlt.destinations.duckdb(f"{lake}/lake.duckdb")
    options = {"write_disposition": "replace", "loader_file_format": "parquet"}
else:
    destination, options = dlt.destinations.filesystem(lake), {"table_format": "iceberg"}
if kind == "scd2":
    from dlt.sources.helpers.transform import add_row_hash_to_table

    rows.add_map(add_row_hash_to_table("row_hash"))  # as its documentation asks for Arrow data
    options["write_disposition"] = {"disposition": "merge", "strategy": "scd2", "row_version_column_name": "row_hash"}
pipeline = dlt.pipeline("bench", destination=destination, dataset_name="bench", pipelines_dir=f"{lake}/.pipelines")
pipeline.run(rows, table_name="orders", **options)
