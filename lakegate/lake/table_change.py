"""What a commit asks of one table, in the form that every kind of catalog takes."""

from typing import NamedTuple

from pyiceberg.table import Table
from pyiceberg.table.update import TableRequirement, TableUpdate


class TableChange(NamedTuple):
    table: Table
    requirements: tuple[TableRequirement, ...]
    updates: tuple[TableUpdate, ...]
