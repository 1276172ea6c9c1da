"""What `inspect` found, and its figures as short texts for the terminal, plots and the data dictionary."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import python_values
from lakegate.conform.suggestions import Suggestion
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract, TableContract
from lakegate.contracts.names import NANOS_SUFFIX, SOURCE_DATE, column_names, fold
from lakegate.errors import UsageError
from lakegate.gates.results import shortened
from lakegate.load.views import UNLISTED, Displayed, to_plain
from lakegate.readers.chunks import DeclaredColumn, DeclaredTable

if TYPE_CHECKING:
    import polars as pl

EXCERPT_ROWS = 20
_CELL_WIDTH = 24
_FEW_VALUES = 8


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    type: str
    header: str | None
    nulls: int
    null_rate: float
    distinct: int | None = None
    """None for a nested column, as are the range and the commonest values."""
    min: Any = None
    max: Any = None
    examples: Sequence[str] = ()
    commonest: Sequence[tuple[str, int]] = ()
    anomalies: Sequence[str] = ()
    worst_null_rate: float = 0.0
    """In the file where it is highest."""
    undecided: str | None = None
    """The setting, `date_order` or `decimal_mark`, without which the column stays text."""
    personal: str | None = None
    """The one of its `anomalies` that says it looks like personal data."""

    def without_values(self) -> "ColumnProfile":
        """For a file that others will read."""
        return replace(self, min=None, max=None, examples=(), commonest=(), anomalies=[self.personal or ""])


@dataclass(frozen=True, repr=False)
class TableProfile(Displayed):
    name: str
    files: Sequence[str]
    read_as: Mapping[str, str]
    rows: int
    rows_rejected: int
    sampled: str | None
    """Which rows were looked at; None if all were."""
    key: Sequence[str]
    key_is_stated: bool
    """The key comes from a contract or a schema, and is not a suggestion."""
    overlapping: bool
    """Its files mostly repeat one another's rows, as successive exports of one table do."""
    partition_by: Sequence[str]
    columns: Sequence[ColumnProfile]
    warnings: Sequence[str]
    suggestions: Sequence[Suggestion]
    first_rows: Sequence[Mapping[str, Any]]
    contract: TableContract = field(metadata=UNLISTED)
    head: pa.Table = field(metadata=UNLISTED)
    """The first 10,000 rows, with their lineage."""
    sample: pa.Table = field(metadata=UNLISTED)
    """As many, drawn from all the rows that were read."""
    paths: Sequence[str] = field(metadata=UNLISTED)
    """Its files, as a contract's `files` patterns see them."""
    excerpt: tuple[str, bytes] | None = field(metadata=UNLISTED)
    """The path and the first lines of a text file."""

    @property
    def frame(self) -> "pl.DataFrame":
        """A sample of up to 10,000 rows, typed as they would be loaded."""
        import polars as pl

        return pl.DataFrame(self.sample.select(list(self.contract.stored_columns)))

    @property
    def anomalies(self) -> list[str]:
        return [*self.warnings, *(f"{c.name}: {anomaly}" for c in self.columns for anomaly in c.anomalies)]

    @property
    def numeric(self) -> list[str]:
        """The columns that are worth a histogram. The next three are those for the other plots."""
        found = self._filled(pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        return [name for name in found if [name] != list(self.key) and not name.endswith(NANOS_SUFFIX)]

    @property
    def categorical(self) -> list[str]:
        found = self._filled(pa.types.is_string, pa.types.is_boolean)
        return [c.name for c in self.columns if c.name in found and 1 < (c.distinct or 0) <= (self.rows - c.nulls) / 5]

    @property
    def temporal(self) -> list[str]:
        dated = self.contract.dated_by_path and len(self.sample[SOURCE_DATE].unique()) > 1
        return self._filled(pa.types.is_date, pa.types.is_timestamp) + [SOURCE_DATE] * dated

    @property
    def lists(self) -> list[str]:
        found = self._filled(pa.types.is_list)
        return [name for name in found if pc.count_distinct(pc.list_value_length(self.sample[name])).as_py() > 1]

    def _filled(self, *tests: Callable[[pa.DataType], bool]) -> list[str]:
        filled = [name for name in self.contract.stored_columns if self.sample[name].null_count < len(self.sample)]
        return [name for name in filled if any(test(self.sample[name].type) for test in tests)]

    def declared(self) -> DeclaredTable:
        """The table as a `.sql` beside its files would declare it. A suggested key is only a suggestion."""
        stated = self.contract
        headers = [fold(column.header or "") or name for name, column in stated.columns.items()]
        names = dict(zip(stated.columns, column_names(headers), strict=True))  # the files know no renames
        columns = tuple(
            DeclaredColumn(names[name], column.type, column.required, column.description)
            for name, column in stated.columns.items()
        )
        key = tuple(names[name] for name in stated.key) if set(stated.key) <= names.keys() else ()
        return DeclaredTable(self.name, columns, key, stated.description)


@dataclass(frozen=True, repr=False)
class Profile(Displayed):
    source: str
    namespace: str
    contract_path: str | None
    """The contract that the files were read under, if they have one."""
    tables: Sequence[TableProfile]
    passed_over: Sequence[tuple[str, str]]
    notes: Sequence[str]
    dataset: Dataset = field(metadata=UNLISTED)
    draft: Contract = field(metadata=UNLISTED)
    """The contract that a first load would write, but with the tables that the dataset states as they are."""

    def __getitem__(self, name: str) -> TableProfile:
        if found := [table for table in self.tables if table.name == name]:
            return found[0]
        raise UsageError(f"{self.source} has no table {name}. It has {', '.join(t.name for t in self.tables)}.")

    def under(self, contract: Contract) -> "Profile":
        """With the keys, gates and descriptions of a contract that reads the files in the same way."""
        tables = []
        for table in self.tables:
            stated = contract.tables[table.name].model_copy(update={"columns": table.contract.columns})
            tables.append(replace(table, contract=stated, key=stated.key))
        return replace(self, tables=tables)

    def __iter__(self) -> Iterator[TableProfile]:
        return iter(self.tables)


def plain_rows(rows: pa.Table) -> list[dict[str, Any]]:
    columns = [python_values(column.combine_chunks()) for column in rows.columns]
    return [to_plain(dict(zip(rows.column_names, row, strict=True))) for row in zip(*columns, strict=True)]


def short(value: Any, width: int = _CELL_WIDTH) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
    else:
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)
    return shortened(text.replace("\n", "\\n"), width)


def share(rate: float) -> str:
    """A percentage, which is 0% or 100% only if it is exactly that."""
    if rate in (0, 1):
        return f"{rate:.0%}"
    return "<0.1%" if rate < 0.001 else ">99.9%" if rate > 0.999 else f"{rate:.1%}"


def value_range(column: ColumnProfile, width: int = _CELL_WIDTH) -> str:
    ends = dict.fromkeys(short(end, width) for end in (column.min, column.max) if end is not None)
    return " to ".join(ends)


def typical_values(column: ColumnProfile, width: int = 40) -> str:
    """The range of numbers and dates, all of a few texts, or examples of many."""
    if column.distinct is None or column.type not in ("string", "boolean", "binary"):
        return value_range(column, width)
    if column.distinct <= _FEW_VALUES:
        return "; ".join(short(value, width) for value, _ in column.commonest)
    return "such as " + "; ".join(short(example, width) for example in column.examples)


def read_as(table: TableProfile) -> str:
    return ", ".join(value if name == "format" else f"{name} {value}" for name, value in table.read_as.items())
