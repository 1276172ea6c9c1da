"""Reads, conforms and writes rows to Parquet files that no table refers to yet."""
