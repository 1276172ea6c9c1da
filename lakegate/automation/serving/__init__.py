"""The long-running processes: the ingest API, and Dagster beside it. Dagster is started, never imported."""
