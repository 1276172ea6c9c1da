"""The Dagster side of lakegate: assets, checks, partitions, sensors and schedules."""

from ingest_assets.build import build_definitions
from ingest_assets.component import LakegateComponent

__all__ = ["LakegateComponent", "build_definitions"]
