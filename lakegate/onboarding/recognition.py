"""Recognises a file by its columns as a delivery for a table that the project has."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import fold
from lakegate.load.report import Plan
from lakegate.sources.routing import alike


@dataclass(frozen=True)
class Recognition:
    dataset: Dataset
    table: str
    shared: int
    columns: int
    """In the file or the table."""

    @property
    def identifier(self) -> str:
        return self.dataset.identifier(self.table)

    def __str__(self) -> str:
        return f"{self.identifier} ({self.shared} of {self.columns} columns)"


def matching_tables(datasets: Iterable[Dataset], columns: Collection[str]) -> list[Recognition]:
    """The tables whose columns are like these, the likest first."""
    found = []
    for dataset in datasets:
        for name, table in dataset.contract.fed_tables.items():
            given, expected = _compared(table, columns)
            if given and expected and alike(given, expected):
                found.append(Recognition(dataset, name, len(given & expected), len(given | expected)))
    return sorted(found, key=lambda match: -match.shared / match.columns)


def recognised(datasets: Collection[Dataset], plan: Plan) -> list[Recognition]:
    """For a plan that would make one table that no contract has, the tables that its files could join instead."""
    working = [table for table in plan.tables if table.has_work]
    known = {dataset.identifier(name) for dataset in datasets for name in dataset.contract.tables}
    if len(working) != 1 or not working[0].new or working[0].identifier in known:
        return []
    return matching_tables(datasets, working[0].columns)


def _compared(table: TableContract, columns: Collection[str]) -> tuple[frozenset[str], frozenset[str]]:
    """Both sets of columns under the table's names. Those named after their position say nothing."""
    names = {fold(other): name for name, c in table.columns.items() for other in (c.header or name, *c.aliases)}
    given = frozenset(names.get(name, name) for name in columns if not name.removeprefix("column_").isdigit())
    read = filter(table.is_read, table.columns)
    return given, frozenset(name for name in read if not table.columns[name].sparse or name in given)
