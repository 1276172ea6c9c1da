"""The same loads through dlt's filesystem destination with the Iceberg table format.

python with_dlt.py csv|dated|jsonl|sqlite|postgres SOURCE LAKE
"""

import sys
from datetime import date
from pathlib import Path

import dlt
from dlt.sources.filesystem import filesystem, read_csv_duckdb, read_jsonl

kind, source, lake = sys.argv[1:]
BATCH = 250_000


@dlt.transformer(columns={"day": {"data_type": "date", "partition": True}})
def with_dates(files):
    import pyarrow as pa

    for file in files:
        day = date.fromisoformat(Path(file["relative_path"]).parent.name)
        for batch in read_csv_duckdb.__wrapped__([file], chunk_size=BATCH, use_pyarrow=True):
            yield batch.append_column("day", pa.repeat(day, len(batch)))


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
else:
    reader = with_dates if kind == "dated" else read_csv_duckdb(chunk_size=BATCH, use_pyarrow=True)
    rows = filesystem(source, file_glob="**/*.csv") | reader

destination = dlt.destinations.filesystem(lake)
pipeline = dlt.pipeline("bench", destination=destination, dataset_name="bench", pipelines_dir=f"{lake}/.pipelines")
pipeline.run(rows, table_name="orders", table_format="iceberg")
