"""Dagster resources that wrap the object store, the Iceberg catalog and DuckDB."""
