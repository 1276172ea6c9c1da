"""What each kind of database has to do, and how its rows are written."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lakegate.readers.chunks import DeclaredTable
from lakegate.readers.parquet.reader import DECLARED_KEY


class DatabaseFailure(Exception):
    """A driver's error. It is temporary if a new attempt may succeed, as after a lost connection or a conflict."""

    def __init__(self, cause: str, temporary: bool = False) -> None:
        super().__init__(cause)
        self.temporary = temporary


@dataclass(frozen=True)
class Selection:
    """The rows of one table or query."""

    table: str | None
    query: str | None
    wants_text: Callable[[str], bool]
    """Whether the contract makes the column with this name a string."""
    is_cursor: Callable[[str], bool]
    """Whether this is the column of `incremental`."""
    since: str | None


@dataclass(frozen=True)
class Extract:
    rows: int
    stated_rows: int
    """By the server's own count."""
    columns: list[str]
    unfit: list[str]
    """The columns that became text, since their own type cannot hold one of their values."""
    last: str | None
    """The highest value in the column of `incremental`."""


class Database(ABC):
    """One connection. Its methods raise DatabaseFailure."""

    @abstractmethod
    def tables(self) -> Mapping[str, bool]:
        """The names in the schema, each with whether it is a table and not a view."""

    @abstractmethod
    def begin(self, tables: Iterable[str]) -> None:
        """Starts the one transaction from which all tables are read."""

    @abstractmethod
    def extract(self, selection: Selection, path: Path) -> Extract: ...

    @abstractmethod
    def close(self) -> None: ...


def write_parquet(path: Path, schema: pa.Schema, declared: DeclaredTable | None, batches: Iterator[pa.Table]) -> int:
    """Returns the number of rows. One thread compresses a batch while the next is fetched."""
    schema = schema.with_metadata({DECLARED_KEY: json.dumps(asdict(declared))} if declared else {})
    options = {"compression": "zstd", "compression_level": 1, "use_dictionary": False, "write_statistics": False}
    rows = 0
    with pq.ParquetWriter(path, schema, **options) as writer, ThreadPoolExecutor(1) as pool:
        written = pool.submit(int)
        for batch in batches:
            written.result()
            written = pool.submit(lambda table: writer.write_table(table.cast(schema)), batch)
            rows += batch.num_rows
        written.result()
    return rows
