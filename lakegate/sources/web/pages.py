"""How the pages of one address are known. The first has the location that a plain download would have."""

import re
from dataclasses import dataclass

from lakegate.sources.listing import Listing

_LATER_PAGE = re.compile(r" \(page \d+\)$")


@dataclass(frozen=True)
class Pages(Listing):
    """All that an address answers with now, so a known page that is not among them has vanished."""


def page_location(first: str, number: int) -> str:
    return first if number == 1 else f"{first} (page {number})"


def first_page_of(location: str) -> str:
    return _LATER_PAGE.sub("", location)
