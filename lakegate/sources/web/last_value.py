"""The highest value of an API's `incremental` column, spelled as the API spelled it."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from lakegate.contracts.model import TableContract
from lakegate.contracts.names import fold
from lakegate.errors import UnreadableFile
from lakegate.sources.increments import Increment, latest_plausible
from lakegate.sources.web.replies import Body

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_IDENTIFIER = re.compile(r"[0-9A-Z]{26}|[0-9a-f]{24}")  # ULIDs and MongoDB's ids sort by their time


def last_value(bodies: Iterable[Body], increment: Increment, table: TableContract) -> str | None:
    name, last = increment.settings.column, increment.since
    column = table.columns.get(name)
    header, limit = (column and column.header) or name, latest_plausible()
    for body in bodies:
        rows = body.rows()
        if not (key := next((key for key in rows[0] if header in (key, fold(key))), None) if rows else None):
            raise UnreadableFile(body.title, f"its records have no {header}. Correct `incremental` in the contract.")
        for text in {str(row[key]) for row in rows if row.get(key) not in (None, "")}:
            try:
                order = _order(text)
                if not (isinstance(order, datetime) and order > limit) and (last is None or order > _order(last)):
                    last = text
            except (ValueError, TypeError):
                raise UnreadableFile(
                    body.title,
                    f"it is unclear whether the {key} {text[:100]!r} is later than the others. `incremental` needs a "
                    "column of numbers or of ISO dates.",
                ) from None
    return last


def _order(text: str) -> Any:
    if _IDENTIFIER.fullmatch(text):
        return text
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
