"""`incremental`: from which value on a source is asked for rows.

The value lies in the ledger entries of the fetched rows, so it is committed and rolled back with them.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from lakegate.contracts.api_settings import Incremental
from lakegate.contracts.json_paths import search
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import bare, fold
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.lake.layout import DatasetHome
from lakegate.sources.cursors import is_iso, last_of, looked_back, order_of, time_of
from lakegate.sources.kinds import SourceRequest
from lakegate.sources.units import Unit

Record = dict[str, Any]


def digest_of(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


class Bookmark(BaseModel):
    """What the ledger keeps of a fetch."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    series: str
    """Stands for the source and the column. If either changes, the fetch starts again from the first row."""
    id: str
    content: str
    since: str | None
    """The `last` of the fetch before."""
    last: str | None
    follows: str | None = None
    """The `id` of the fetch before."""
    overwrites: bool = False
    """It took the place of the table's rows, so no earlier fetch counts."""
    checksum: int | None = None
    """For a database: of all the rows that its table had."""
    overlap: int | None = None
    """For an API: a checksum of the records that the next fetch will bring again."""
    columns: tuple[str, ...] = ()
    """For a database: those that its table had."""
    in_bronze: bool = False
    """Its column is masked, so `last` is kept in bronze."""

    def without(self, is_purged: Callable[[str], bool]) -> "Bookmark":
        """A fetch that follows one without `last` asks for all rows."""
        values = {"since": self.since, "last": self.last}
        return self.model_copy(update={name: None for name, value in values.items() if value and is_purged(value)})

    def moved_to_bronze(self, home: DatasetHome) -> "Bookmark":
        if self.last:
            home.store.write(home.bookmark(self.series + self.id), self.last.encode())
        return self.model_copy(update={"since": None, "last": None, "in_bronze": self.in_bronze or bool(self.last)})

    def with_last(self, home: DatasetHome) -> "Bookmark":
        with suppress(FileNotFoundError):  # a purge removes them
            if self.in_bronze:
                return self.model_copy(update={"last": home.store.read(home.bookmark(self.series + self.id)).decode()})
        return self


class Reach(NamedTuple):
    """How far a fetch came. `Bookmark` describes the fields."""

    last: str | None
    checksum: int | None = None
    overlap: int | None = None
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Increment:
    settings: Incremental
    series: str
    previous: Bookmark | None
    """Of the last fetch. None where this one is to bring everything."""
    units: Sequence[Unit]
    """What the series has delivered, from first to last."""
    overwrites: bool
    seed: str | None
    """Makes its id differ from that of an earlier fetch with the same content."""

    @property
    def since(self) -> str | None:
        """The value from which the source is asked for rows."""
        return looked_back(self.previous.last, self.settings) if self.previous and self.previous.last else None

    def delivery(self, name: str, content: str, reach: Reach) -> tuple[str, str]:
        """The location and bookmark of what was fetched. It is a new delivery, unless it repeats the last one."""
        previous = self.previous
        bookmark = Bookmark(
            series=self.series,
            id=previous.id if previous and content == previous.content else digest_of(content, self.seed)[:12],
            content=content,
            since=previous.last if previous and not previous.in_bronze else None,
            last=reach.last or (previous.last if previous else None),
            follows=previous.id if previous else None,
            overwrites=self.overwrites,
            checksum=reach.checksum,
            overlap=reach.overlap,
            columns=reach.columns,
        )
        return f"{name} ({bookmark.id})", bookmark.model_dump_json()

    def reach_of(self, pages: Iterable[tuple[str, list[Record]]], table: TableContract, began: str) -> Reach | None:
        """For an API's pages, each with its title; `began` is when the first was answered. None if nothing is new."""
        name, started = (
            _header(table, self.settings.column),
            datetime.fromisoformat(began) if began else datetime.now(UTC),
        )
        records: list[tuple[str | None, int]] = []
        last = self.previous.last if self.previous else None
        values = {last} if last else set()
        on_first_page: set[str] = set()
        keys: set[str] = set()
        has_moved = False
        for title, rows in pages:
            for value, row in zip(_values_in(title, rows, name), rows, strict=True):
                text = None if value in (None, "") else str(value)
                filled = sorted((key, str(cell)) for key, cell in row.items() if cell is not None)
                records.append((text, int(digest_of(filled)[:8], 16)))
                if text and text not in values:
                    _require_order(title, name, text, next(iter(values), text))
                    values.add(text)
            own_keys = set(keys_in(rows, table))
            has_moved |= not keys.isdisjoint(own_keys)
            on_first_page = on_first_page or set(values)
            keys |= own_keys
        if self.previous and sum(checksum for _, checksum in records) in (0, self.previous.overlap):
            return None
        # A record that changes moves to the last page, and another may then slip between two pages unseen.
        has_moved |= any((time := time_of(text)) and started <= time <= datetime.now(UTC) for text in values)
        last = last_of(on_first_page if has_moved else values, started) or last
        start = last and order_of(looked_back(last, self.settings))
        again = (checksum for text, checksum in records if not (last and text) or order_of(text) >= start)
        return Reach(last, overlap=sum(again))


def _header(table: TableContract, name: str) -> str:
    column = table.columns.get(name)
    return bare((column and column.header) or name)


def keys_in(rows: list[Record], table: TableContract) -> list[str]:
    """Each record's key as text, if the records have all of its columns."""
    with suppress(UnreadableFile):
        return list(map(repr, zip(*(_values_in("", rows, _header(table, name)) for name in table.key), strict=True)))
    return []


def _values_in(title: str, rows: list[Record], name: str) -> list[Any]:
    """`name` is a key, as it is written or folded, or else a JMESPath expression."""
    if key := next((key for row in rows[:1] for key in row if name in (key, fold(key))), None):
        return [row.get(key) for row in rows]
    with suppress(ValueError):
        values = [search(name, row) for row in rows]
        if any(value is not None for value in values):
            return values
    raise UnreadableFile(title, f"its records have no {name}. Correct `incremental` in the contract.")


def _require_order(title: str, name: str, text: str, other: str) -> None:
    try:
        max(order_of(text), order_of(other))
    except (ValueError, TypeError):
        raise UnreadableFile(
            title,
            f"it is unclear whether the {name} {text[:100]!r} is later than the others. `incremental` needs a column "
            "of numbers or of ISO dates.",
        ) from None


def increment_of(request: SourceRequest, table: str, source: str) -> Increment | None:
    """None where the table is not incremental. `source` says what is fetched, without credentials."""
    if (settings := request.incremental(table)) is None:
        return None
    series, loaded = digest_of(source, settings.column), request.loaded(table)
    chain: list[Bookmark] = []
    units: list[Unit] = []
    ids: set[str | None] = {None}
    reached: set[str | None] = {None}
    for unit in () if request.overwrites else loaded:
        bookmark = Bookmark.model_validate_json(unit.bookmark) if unit.is_increment else None
        if bookmark is None or bookmark.overwrites:  # the rows of the earlier fetches may have gone
            chain, units, ids, reached = [], [], {None}, {None}
        if bookmark and bookmark.series == series:
            units.append(unit)
            # A fetch that began before a rollback may start beyond what the table holds.
            if bookmark.follows in ids and bookmark.since in reached:
                chain.append(bookmark)
                ids.add(bookmark.id)
                reached.add(bookmark.last)
    previous = chain[-1].with_last(request.workspace.home(request.dataset)) if chain else None
    if previous and previous.last and is_iso(previous.last) and settings.count_back and not settings.time_back:
        raise LakegateError(
            f"{request.dataset.shown_path}: {table}.{settings.column} holds times, so `look_back` needs a unit. Write "
            "it as 90s, 10m, 2h or 1d."
        )
    seed = previous.id if previous else str(len(loaded)) if loaded else None
    return Increment(settings, series, previous, units, request.overwrites, seed)
