"""The Dagster side of lakegate: assets, checks, partitions, sensors and schedules."""

from ingest_assets.build import LakegateComponent, build_definitions

__all__ = ["LakegateComponent", "build_definitions"]
