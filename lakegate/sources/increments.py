"""`incremental`: from which value on a source is asked for rows.

The value lies in the ledger entries of the fetched rows, so it is committed and rolled back with them.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from lakegate.contracts.api_settings import Incremental
from lakegate.errors import LakegateError
from lakegate.sources.kinds import SourceRequest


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


def increment_of(request: SourceRequest, table: str, source: str) -> Increment | None:
    """None where the table is to be fetched whole. `source` says what is fetched, without credentials."""
    contract = request.dataset.contract
    if table not in contract.tables or (settings := contract.tables[table].incremental) is None:
        return None
    if request.mode not in (None, "append"):
        return None
    if (mode := request.mode or contract.tables[table].mode or contract.mode) not in (None, "append"):
        raise LakegateError(
            f"{request.dataset.shown_path}: {table} is incremental, and `mode: {mode}` would remove the rows that are "
            "not fetched again. Set `mode: append` for it, or remove `incremental`."
        )
    series, reached = digest_of(source, settings.column), {None}
    previous: dict[str, Any] = {}
    for bookmark in (json.loads(unit.bookmark) for unit in request.loaded(table) if unit.bookmark):
        # A fetch that began before a rollback may start beyond what the table holds.
        if bookmark["series"] == series and bookmark["since"] in reached:
            previous = bookmark
            reached.add(bookmark["last"])
    return Increment(settings, series, previous.get("last"), previous)
