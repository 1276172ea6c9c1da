"""What datasets, tables and runs are called in Dagster."""

import re
from datetime import date

import dagster as dg

from lakegate.contracts.files import Dataset
from lakegate.contracts.model import history_name

DATASET_TAG = "lakegate/dataset"
SESSION_TAG = "lakegate/session"
RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")


def ascii_name(name: str) -> str:
    """Dagster allows only ASCII letters, digits and _. A dot becomes __, and any other character its code: é is ue9."""
    return re.sub(r"[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):x}", name.replace(".", "__"))


def table_key(dataset: Dataset, table: str) -> dg.AssetKey:
    return dg.AssetKey([ascii_name(part) for part in (dataset.contract.tenant, dataset.short_name, table)])


def asset_tables(dataset: Dataset) -> dict[str, str]:
    """Each table that is an asset, with the table of the contract whose load makes it."""
    tables: dict[str, str] = {}
    for name, table in dataset.contract.tables.items():
        tables |= dict.fromkeys([name, history_name(name)] if table.history else [name], name)
    return tables


def is_dated(dataset: Dataset, table: str) -> bool:
    return table in dataset.contract.tables and dataset.contract.tables[table].dated_by_path


def files_key(dataset: Dataset) -> dg.AssetKey:
    return dg.AssetKey(["files", ascii_name(dataset.name)])


def partition_key(day: date | None) -> str | None:
    return str(day) if day else None


def op_name(dataset: Dataset) -> str:
    return f"load_{ascii_name(dataset.name)}"


def run_config(dataset: Dataset, **config: object) -> dict[str, object]:
    return {"ops": {op_name(dataset): {"config": config}}}


def job_name(dataset: Dataset) -> str:
    return f"{ascii_name(dataset.name)}_load"


def accept_job_name(dataset: Dataset) -> str:
    return f"{ascii_name(dataset.name)}_accept"


def output_name(table: str) -> str:
    """Dagster's own name for the output of a table orders_nulls would be that of the check nulls of orders."""
    return f"table__{ascii_name(table)}"
