"""One DuckDB file made from a profile and its corpus, or from a dataset."""
