"""The Dagster side of lakegate: assets, checks, partitions, sensors and schedules."""

from ingest_assets.build import build_definitions

__all__ = ["build_definitions"]
