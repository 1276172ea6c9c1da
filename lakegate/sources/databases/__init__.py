"""Databases as sources. Each table is fetched into a Parquet file, which is then loaded like any other."""
