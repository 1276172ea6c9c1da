"""What a user would write in place of lakegate: no hash, no copy, no check.

python bare.py plain|quoted polars|pyarrow csv|dated|jsonl|merge SOURCE LAKE [KEY]
"""

import sys
from pathlib import Path

from pyiceberg.catalog.sql import SqlCatalog

text, library, kind, source, lake, *key = sys.argv[1:]
files = sorted(path for path in Path(source).rglob("*") if path.is_file())
catalog = SqlCatalog("bare", uri=f"sqlite:///{lake}/catalog.db", warehouse=f"file://{lake}")
catalog.create_namespace_if_not_exists("bench")


def create(schema):
    table = catalog.create_table("bench.orders", schema)
    if kind == "dated":
        table.update_spec().add_identity("day").commit()
    return table


if library == "polars":
    import polars as pl

    if kind == "jsonl":
        frame = pl.scan_ndjson(files)
    else:
        frame = pl.scan_csv(files, try_parse_dates=True, include_file_paths="day" if kind == "dated" else None)
    if kind == "dated":
        frame = frame.with_columns(pl.col("day").str.extract(r"(\d{4}-\d\d-\d\d)/[^/]*$").str.to_date())
    frame.sink_iceberg(create(frame.collect_schema().to_arrow()), mode="append")
else:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.dataset
    import pyarrow.json

    parsing = pyarrow.csv.ParseOptions(newlines_in_values=text == "quoted")
    if kind == "jsonl":
        rows = pyarrow.json.read_json(files[0])
    elif len(files) == 1:
        rows = pyarrow.csv.read_csv(files[0], parse_options=parsing)
    else:
        folders = pyarrow.dataset.partitioning(pa.schema({"day": pa.date32()})) if kind == "dated" else None
        rows = pyarrow.dataset.dataset(
            source, format=pyarrow.dataset.CsvFileFormat(parsing), partitioning=folders
        ).to_table()
    rows = rows.cast(pa.schema(f.with_type(pa.timestamp("us")) if f.name == "ordered" else f for f in rows.schema))
    if kind == "merge":
        catalog.load_table("bench.orders").upsert(rows, join_cols=key[0].split(","))
    else:
        create(rows.schema).append(rows)
