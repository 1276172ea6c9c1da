"""How the pages of one address are known. The first has the location that a plain download would have."""

import re

_LATER_PAGE = re.compile(r" \(page \d+\)$")


def page_location(first: str, number: int) -> str:
    return first if number == 1 else f"{first} (page {number})"


def first_page_of(location: str) -> str:
    return _LATER_PAGE.sub("", location)
