"""What datasets, tables and runs are called in Dagster."""

import re
from datetime import date

import dagster as dg

from lakegate.contracts.files import Dataset

DATASET_TAG = "lakegate/dataset"
DATES_TAG = "lakegate/dates"
SESSION_TAG = "lakegate/session"
RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")


def ascii_name(name: str) -> str:
    """Dagster allows only ASCII letters, digits and _. Any other character becomes its code: é is ue9."""
    return re.sub(r"[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):x}", name)


def table_key(dataset: Dataset, table: str) -> dg.AssetKey:
    return dg.AssetKey([ascii_name(part) for part in (dataset.contract.tenant, dataset.name, table)])


def files_key(dataset: Dataset) -> dg.AssetKey:
    return dg.AssetKey(["files", ascii_name(dataset.name)])


def partition_key(day: date | None) -> str | None:
    return str(day) if day else None


def op_name(dataset: Dataset) -> str:
    """Run configuration goes under this name."""
    return f"load_{ascii_name(dataset.name)}"


def load_tag(dataset: Dataset) -> str:
    """Its value is the id of the load that a run made and reported."""
    return f"lakegate/{op_name(dataset)}"
