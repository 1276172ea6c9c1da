"""Looks at each page of an API: whether it has records, and where the next one is."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, urljoin, urlsplit

from lakegate.contracts.api_settings import ApiSettings
from lakegate.contracts.names import fold
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.readers.formats import format_for
from lakegate.sources.opening import Opener
from lakegate.sources.paths import split_name
from lakegate.sources.units import Unit
from lakegate.sources.web.fetching import Answer

_LINK_KEY = re.compile(r"(.*\.)?(odata)?next(page)?(url|uri|link)?(\.(href|url))?")
_CURSOR_KEY = re.compile(r"(.*\.)?(next(page)?(cursor|token)?|endcursor|cursor|after|continuation(token)?)")
_MORE_KEY = re.compile(r"(.*\.)?(has(more|next)(pages?)?|more)")
_TOTAL_KEY = re.compile(r"(.*\.)?(count|total(count|results|records|items)?)")
_LINK = re.compile(r"https?://|[/?]")
_PAGE_BYTES = 64 * 2**20
_DEPTH = 3


@dataclass(frozen=True)
class Page:
    name: str
    """The same for all pages of an address."""
    next: str | None = None
    records: str | None = None
    """The key that its records are under."""
    digest: str = ""
    """Of its records; empty if it has none to load, or is a plain download."""


def with_parameter(url: str, name: str, value: object) -> str:
    """The other parameters keep their spelling."""
    parts, name = urlsplit(url), quote(name, safe="[]")
    others = [item for item in parts.query.split("&") if item and item.partition("=")[0] != name]
    return parts._replace(query="&".join([*others, f"{name}={quote(str(value), safe='')}"])).geturl()


@dataclass
class Pager:
    source: str
    api: ApiSettings
    opener: Opener
    pages: list[Page] = field(default_factory=list)

    @property
    def _parameter(self) -> str:
        return self.api.parameter or self.api.paging or ""

    def first(self) -> str:
        return self._numbered(0) if self.api.paging == "page" else self.source

    def _numbered(self, done: int) -> str:
        stated = parse_qs(urlsplit(self.source).query).get(self._parameter, [""])[0]
        start = int(stated) if stated.isdecimal() else self.api.first_page
        return with_parameter(self.source, self._parameter, start + done)

    def look(self, answer: Answer, path: Path, name: str) -> Page:
        paging, envelope = self.api.paging, _envelope(path, name)
        unpaged = not (paging or self.pages or answer.next_link or self.api.next or _says_more(envelope))
        if paging == "none" or unpaged:
            return Page(name)
        page, rows = self._read(path, name)
        if not (paging or self.pages or answer.next_link or self.api.next or page.records):
            return Page(name)  # one record, whose `next` is a field of its own
        if any(value is False for value in _under(_MORE_KEY, envelope)):
            return page
        if paging == "page":
            return self._by_number(page, rows, bool(envelope))
        following = self._cursor(envelope) if paging == "cursor" else self._link(answer, envelope)
        totals = [total for total in _under(_TOTAL_KEY, envelope) if type(total) is int and not self.pages]
        if following is None and rows and (_says_more(envelope) or max(totals, default=0) > rows):
            wanted = f"no {paging} is found" if paging else "it has no next link"
            raise LakegateError(
                f"{self._title(name)} says that there are more records, and {wanted} (its keys: "
                f"{', '.join(envelope)[:300]}). Set --paging or api.paging to cursor, page or none, and name the key "
                "in api.next."
            )
        if following and (following == self.source or any(following == other.next for other in self.pages)):
            if not rows:
                return page
            raise LakegateError(f"{self._title(name)} leads back to an earlier page. Check api.parameter and api.next.")
        return replace(page, next=following)

    def _title(self, name: str) -> str:
        return f"Page {len(self.pages) + 1} of {name}"

    def _read(self, path: Path, name: str) -> tuple[Page, int]:
        """As the load will, so that a page that it would take otherwise than the first is noticed here."""
        first = next((page for page in self.pages if page.digest), None)
        if self.pages and not path.stat().st_size:
            return Page(name), 0
        found = format_for(split_name(name)[1])
        kind = self.opener.settings.format or (found.name if found else "csv")
        unit = Unit(self._title(name), name, path.name, 0, kind)
        like_first = self.opener
        if first and first.records:
            like_first = replace(like_first, settings=like_first.settings.model_copy(update={"records": first.records}))
        rows = sum(len(chunk.lines) + len(chunk.rejects) for chunk in like_first.read(unit, path))
        if not rows:
            return Page(name), 0
        records = self.opener.sample(unit, path).notes.facts.get("records")
        if first and records != first.records:
            raise UnreadableFile(
                unit.location,
                "it would be read otherwise than the first page. Name the key of the records in the contract, as "
                "`reader: {records: KEY}` under the table.",
            )
        return Page(name, records=records, digest=self.opener.digest(unit, path)), rows

    def _by_number(self, page: Page, rows: int, is_object: bool) -> Page:
        if rows and is_object and not (page.records or self.opener.settings.records):
            raise UnreadableFile(
                self._title(page.name),
                "no list of records is found in it. If it has one, name its key as `reader: {records: KEY}` under the "
                "table in the contract.",
            )
        if rows and self.pages and page.digest == self.pages[-1].digest:
            if len(self.pages) > 1:
                return replace(page, digest="")  # past the end, some servers repeat the last page
            raise LakegateError(
                f"{self._title(page.name)} repeats the first, so the server may not know the parameter "
                f"`{self._parameter}`. Set api.parameter; or, if there is only one page, api.paging: none."
            )
        return replace(page, next=self._numbered(len(self.pages) + 1) if rows else None)

    def _stated(self, usual: re.Pattern[str], envelope: dict[str, Any]) -> list[Any]:
        values = [envelope.get(self.api.next)] if self.api.next else _under(usual, envelope)
        return [value for value in values if value and type(value) in (str, int)]

    def _cursor(self, envelope: dict[str, Any]) -> str | None:
        # A plain `cursor` may be the page's own, so it counts only where no key is called next.
        named = {key: value for key, value in envelope.items() if "next" in key.lower() and _is(_CURSOR_KEY, key)}
        cursors = self._stated(_CURSOR_KEY, envelope if self.api.next else named or envelope)
        cursor = next((cursor for cursor in cursors if not str(cursor).startswith(("http://", "https://"))), None)
        return None if cursor is None else with_parameter(self.source, self._parameter, cursor)

    def _link(self, answer: Answer, envelope: dict[str, Any]) -> str | None:
        stated = (str(link) for link in self._stated(_LINK_KEY, envelope))
        link = next((link for link in stated if self.api.next or _LINK.match(link)), answer.next_link)
        try:
            return link and urljoin(answer.url, link)
        except ValueError:
            raise LakegateError(f"Page {len(self.pages) + 1} has a next link that is no address.") from None


def _envelope(path: Path, name: str) -> dict[str, Any]:
    """What a JSON page has outside its lists, by dotted key."""
    if split_name(name)[1:] not in ((".json", None), (".geojson", None)) or path.stat().st_size > _PAGE_BYTES:
        return {}
    try:
        return dict(_flattened(json.loads(path.read_bytes()), "", _DEPTH))
    except (ValueError, RecursionError):  # the reader says what is wrong with it
        return {}


def _flattened(document: Any, lead: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in document.items() if isinstance(document, dict) else ():
        if key in ("link", "links") and isinstance(value, list):  # as FHIR and OGC list them
            links = (link for link in value if isinstance(link, dict))
            value = {
                str(link.get("rel") or link.get("relation")): link.get("href") or link.get("url") for link in links
            }
        if isinstance(value, dict) and depth > 1:
            yield from _flattened(value, f"{lead}{key}.", depth - 1)
        else:
            yield lead + key, None if isinstance(value, list | dict) else value


def _is(pattern: re.Pattern[str], key: str) -> bool:
    return bool(pattern.fullmatch(".".join(fold(step).replace("_", "") for step in key[-200:].split("."))))


def _under(pattern: re.Pattern[str], envelope: dict[str, Any]) -> list[Any]:
    return [value for key, value in envelope.items() if _is(pattern, key)]


def _says_more(envelope: dict[str, Any]) -> bool:
    nexts = {key: value for key, value in envelope.items() if "next" in key.lower()}
    return any([*_under(_LINK_KEY, nexts), *_under(_CURSOR_KEY, nexts)]) or True in _under(_MORE_KEY, envelope)
