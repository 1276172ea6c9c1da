"""One page of an API, and its location in the ledger. The first has the location that a plain download would have."""

import re
from dataclasses import dataclass

from lakegate.contracts.api_settings import Paging

_LATER_PAGE = re.compile(r" \(page \d+\)$")


@dataclass(frozen=True)
class Page:
    name: str
    """The same for all pages of an address."""
    encoding: str = ""
    records: str | None = None
    """The key that its records are under."""
    rows: int = 0
    digest: str = ""
    """Of its records; empty if it has none, or is a plain download."""
    total: int = 0
    """The count of all records that it states."""
    more: bool = False
    """It says that there are more records."""
    next: str | None = None
    paging: Paging | None = None
    """The style by which `next` was found."""


def page_location(first: str, number: int) -> str:
    return first if number == 1 else f"{first} (page {number})"


def first_page_of(location: str) -> str:
    return _LATER_PAGE.sub("", location)
