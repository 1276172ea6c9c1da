"""`incremental`: from which value on a source is asked for rows.

The value lies in the ledger entries of the fetched rows, so it is committed and rolled back with them.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from lakegate.contracts.api_settings import Incremental
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import fold
from lakegate.errors import UnreadableFile
from lakegate.sources.kinds import SourceRequest

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_IDENTIFIER = re.compile(r"[0-9A-Z]{26}|[0-9a-f]{24}")  # ULIDs and MongoDB's ids sort by their time


def digest_of(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def latest_plausible() -> datetime:
    """A row with a later time is a mistake or a placeholder. As the last value, it would hide all rows to come."""
    return datetime.now(UTC) + timedelta(hours=14)  # the furthest that a local time is ahead


@dataclass(frozen=True)
class Increment:
    settings: Incremental
    series: str
    """Stands for the source and the column. If either changes, the fetch starts again from the first row."""
    since: str | None
    previous: Mapping[str, Any]
    """The bookmark of the last fetch."""

    def delivery(self, name: str, content: str, last: str | None) -> tuple[str, str]:
        """The location and bookmark of what was fetched. It is a new delivery, unless it repeats the last one."""
        repeats = content == self.previous.get("content")
        number = self.previous["id"] if repeats else digest_of(content, self.previous.get("id"))[:12]
        values = {"since": self.since, "last": last or self.since}
        return f"{name} ({number})", json.dumps({"series": self.series, "id": number, "content": content, **values})

    def last_in(self, pages: Iterable[tuple[str, list[dict[str, Any]]]], table: TableContract) -> str | None:
        """The highest value in an API's pages, spelled as the API spelled it. Each page is its title and its rows."""
        name, last = self.settings.column, self.since
        column = table.columns.get(name)
        header, limit = (column and column.header) or name, latest_plausible()
        for title, rows in pages:
            if not (key := next((key for key in rows[0] if header in (key, fold(key))), None) if rows else None):
                raise UnreadableFile(title, f"its records have no {header}. Correct `incremental` in the contract.")
            for text in {str(row[key]) for row in rows if row.get(key) not in (None, "")}:
                try:
                    order = _order(text)
                    if not (isinstance(order, datetime) and order > limit) and (last is None or order > _order(last)):
                        last = text
                except (ValueError, TypeError):
                    raise UnreadableFile(
                        title,
                        f"it is unclear whether the {key} {text[:100]!r} is later than the others. `incremental` needs "
                        "a column of numbers or of ISO dates.",
                    ) from None
        return last


def _order(text: str) -> Any:
    if _IDENTIFIER.fullmatch(text):
        return text
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def increment_of(request: SourceRequest, table: str, source: str) -> Increment | None:
    """None where the table is to be fetched whole. `source` says what is fetched, without credentials."""
    if (settings := request.incremental(table)) is None:
        return None
    series, reached = digest_of(source, settings.column), {None}
    previous: dict[str, Any] = {}
    for bookmark in (json.loads(unit.bookmark) for unit in request.loaded(table) if unit.bookmark):
        # A fetch that began before a rollback may start beyond what the table holds.
        if bookmark["series"] == series and bookmark["since"] in reached:
            previous = bookmark
            reached.add(bookmark["last"])
    return Increment(settings, series, previous.get("last"), previous)
