"""What datasets, tables and runs are called in Dagster."""

import hashlib
import re
from datetime import date
from functools import cached_property

import dagster as dg

from lakegate.contracts.files import Dataset
from lakegate.contracts.model import history_name

DATASET_TAG = "lakegate/dataset"
SESSION_TAG = "lakegate/session"
RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")


class DatasetAssets:
    """A dataset as Dagster knows it. `days` are the partitions of its dated tables, and `doubt` warns of odd ones."""

    def __init__(self, dataset: Dataset, days: dg.PartitionsDefinition | None, doubt: str = "") -> None:
        self.dataset, self.contract, self.days, self.doubt = dataset, dataset.contract, days, doubt
        self.name = ascii_name(dataset.name)
        self.step, self.job, self.accept_job = f"load_{self.name}", f"{self.name}_load", f"{self.name}_accept"
        self.files_key = dg.AssetKey(["files", self.name])
        self.tables: dict[str, str] = {}
        """Each table that is an asset, with the table of the contract whose load makes it."""
        for name, table in self.contract.fed_tables.items():  # Dagster wants each reported after its upstream
            followers = [*[history_name(name)] * table.history, *self.contract.descendants(name)]
            self.tables |= dict.fromkeys([name, *followers], name)

    def key(self, table: str) -> dg.AssetKey:
        return asset_key(self.dataset.identifier(table))

    def upstream(self, table: str) -> dg.AssetKey:
        """A history is made from its table, a list's table from its parent, and any other from the files."""
        if table not in self.contract.tables:
            return self.key(self.tables[table])
        return self.key(parent.table) if (parent := self.contract.tables[table].parent) else self.files_key

    def is_dated(self, table: str) -> bool:
        return table in self.contract.tables and self.contract.tables[table].dated_by_path

    @cached_property
    def dates(self) -> list[date]:
        return list(map(date.fromisoformat, self.days.get_partition_keys())) if self.days else []

    def run_config(self, **config: object) -> dict[str, object]:
        return {"ops": {self.step: {"config": config}}}


def asset_key(identifier: str) -> dg.AssetKey:
    return dg.AssetKey(list(map(ascii_name, identifier.split("."))))


def digest(state: object) -> str:
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:16]


def ascii_name(name: str) -> str:
    """Dagster allows only ASCII letters, digits and _. A dot becomes __, and any other character its code: é is ue9."""
    return re.sub(r"[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):x}", name.replace(".", "__"))


def partition_key(day: date | None) -> str | None:
    return str(day) if day else None


def output_name(table: str) -> str:
    """Dagster's own name for the output of a table orders_nulls would be that of the check nulls of orders."""
    return f"table__{ascii_name(table)}"
