"""The Dagster side of lakegate: assets, checks, partitions, sensors and schedules."""
