"""Finds the way from each page of an API to the next, and refuses a fetch that would be short."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, quote, urljoin, urlsplit

from lakegate.contracts.api_settings import ApiSettings, Paging
from lakegate.errors import LakegateError
from lakegate.readers.envelope import Fields
from lakegate.sources.web import styles
from lakegate.sources.web.replies import Page
from lakegate.sources.web.styles import NEXT_HEADER, STYLES, Style, is_said, number, under

_LINK = re.compile(r"https?://|[/?]|[\w./-]+\?\w+=")
_PLACES: dict[Paging, str] = {"offset": styles.OFFSET, "page": styles.PAGE_NUMBER}
_SETTINGS = (
    "Set --paging to page, offset or cursor, with api.parameter and api.next where the names are unusual; or to none, "
    "to load only the first page."
)


def with_parameter(url: str, name: str, value: object) -> str:
    """The other parameters keep their spelling."""
    parts, name = urlsplit(url), quote(name, safe="[]$")
    others = [item for item in parts.query.split("&") if item and item.partition("=")[0] != name]
    return parts._replace(query="&".join([*others, f"{name}={quote(str(value), safe='')}"])).geturl()


@dataclass
class Pager:
    source: str
    api: ApiSettings
    pages: list[Page] = field(default_factory=list)

    @property
    def next_url(self) -> str | None:
        if self.pages:
            return self.pages[-1].next
        parameter = self.api.parameter or "page"
        unnumbered = self.api.paging == "page" and parameter not in _parameters(self.source)
        return with_parameter(self.source, parameter, self.api.first_page) if unnumbered else self.source

    @property
    def may_have_ended(self) -> bool:
        """Whether the page that is asked for was only counted to, and need not exist."""
        return bool(self.pages) and self.pages[-1].paging in _PLACES and not self.pages[-1].more

    def follow(self, page: Page, fields: Fields, answered_url: str) -> Page:
        """The page, with the way to the next one if there is more."""
        title, url = f"Page {len(self.pages) + 1} of {page.name}", self.next_url or ""
        if page.rows and self.pages and page.digest == self.pages[-1].digest and self.pages[-1].paging != "next-link":
            if len(self.pages) > 1 and self.may_have_ended:  # past the end, some servers repeat the last page
                return Page(page.name)
            if len(self.pages) == 1 or self.pages[-1].paging in _PLACES:
                earlier = "first" if len(self.pages) == 1 else "one before"
                raise LakegateError(f"{title} repeats the {earlier}, so the server ignores the parameter. {_SETTINGS}")
        page = replace(page, total=self._total(fields, max(each.rows for each in (*self.pages, page))))
        if is_said(False, styles.HAS_MORE, fields):
            return page
        more = self._more(page, fields)
        for paging, following in self._ways(page, fields, more, answered_url):
            if following not in (url, self.source, *(earlier.next for earlier in self.pages)):
                return replace(page, next=following, paging=paging, more=bool(more))
            if page.rows and (self.pages or paging == "next-link"):  # a first page may repeat what it was asked for
                raise LakegateError(f"{title} leads back to an earlier page. Check api.parameter and api.next.")
        if more and not (self.pages and page.total):  # a count is checked at the end
            raise LakegateError(
                f"{title} says that there are more records, and no {self.api.paging or 'way to them'} is found (its "
                f"keys: {', '.join(fields)[:300]}). {_SETTINGS}"
            )
        return page

    def shows_more(self, page: Page, fields: Fields) -> bool:
        """Whether a first page would be followed, or refused, with no settings."""
        try:
            return Pager(self.source, ApiSettings()).follow(page, fields, self.source).next is not None
        except LakegateError:
            return True

    def check_count(self) -> None:
        """Holds the count that the server stated against the records that it sent."""
        stated, received = max(page.total for page in self.pages), sum(page.rows for page in self.pages)
        asked = _parameters(self.source)
        began_later = (number(styles.PAGE_NUMBER, asked) or 0) > 1 or any(under("cursor|pagetoken", asked))
        if stated and not began_later and stated not in (received, received + (number(styles.OFFSET, asked) or 0)):
            raise LakegateError(
                f"The API states {stated:,} records, and sent {received:,} of {self.pages[0].name}. If they changed "
                "meanwhile, load again. If it serves only so many, ask for fewer at a time. If its count is an "
                "estimate, or counts something else, set `total: false` under api in the contract."
            )

    def _total(self, fields: Fields, rows: int) -> int:
        """0 unless it is above the size of a page, which some APIs state under the same names."""
        if isinstance(self.api.total, str):
            fields = {"total": fields.get(self.api.total)}
        total = next(filter(None, (number(key, fields) for key in styles.TOTALS)), 0)
        return total if self.api.total and total > rows else 0

    def _more(self, page: Page, fields: Fields) -> bool | None:
        """None where the reply does not say."""
        if is_said(True, f"{styles.HAS_MORE}|{styles.IS_CUT_SHORT}", fields) or is_said(False, styles.IS_LAST, fields):
            return True
        if any(value for _, value in under(styles.UNKNOWN_WAYS, fields)):
            return True
        if page.total:
            skipped = number(styles.OFFSET, _parameters(self.source)) or 0
            unread = page.total - sum(earlier.rows for earlier in (*self.pages, page))
            return unread > (skipped if skipped > 1 else 0)  # 1 may be where the server starts counting
        if (count := number(styles.PAGE_COUNT, fields)) is not None:
            place = number(f"{styles.PAGE_NUMBER}|number", fields | _parameters(self.next_url or ""))
            return max(place or 0, len(self.pages) + 1) < count
        return False if number(styles.TOTALS[0] + "|total", fields) == page.rows else None

    def _ways(self, page: Page, fields: Fields, more: bool | None, base: str) -> Iterator[tuple[Paging, str]]:
        """The addresses that could be next, the surest first. Later pages keep to the style of the first."""
        api, asked = self.api, _parameters(self.next_url or "")
        paging = api.paging or (self.pages[0].paging if self.pages else None)
        full = page.rows == number(styles.PAGE_SIZE, fields | asked)
        counts_on = page.rows and (more or api.paging or (more is None and (self.pages or full)))
        has_next_key = any(under("next.*", fields))  # beside it, a plain `cursor` is the page's own
        for style, name, value in self._clues(fields, asked):
            parameter = api.parameter or (api.paging in ("page", "cursor") and api.paging) or style.parameter or name
            if paging not in (None, style.paging) or (style.key in ("cursor", "endcursor") and has_next_key):
                continue
            if style.counted and counts_on:
                place = number("at", {"at": asked.get(parameter, value)}) or 0
                value = place + (1 if style.paging == "page" else page.rows)
            elif style.counted or not value or type(value) not in (str, int):
                continue
            is_link = bool(_LINK.match(str(value)))
            if style.paging == "next-link" and (is_link or api.next or style.key == "link"):
                yield style.paging, _joined(base, str(value))
            elif style.paging != "next-link" and not str(value).startswith(("http://", "https://")):
                yield style.paging, with_parameter(self.source, parameter, value)

    def _clues(self, fields: Fields, asked: Fields) -> Iterator[tuple[Style, str, object]]:
        """Each style that the contract, the reply or the address suggests, with the parameter's name and its value."""
        api = self.api
        if api.next:
            yield Style(api.paging or "next-link", api.next), api.paging or "", fields.get(api.next)
        yield Style("next-link", "link"), "", fields.get(NEXT_HEADER)
        for style in () if api.next else STYLES:
            for name, value in under(style.key, fields):
                if not style.counted or value is True or str(value).isdecimal():
                    yield style, _less_next(name), value
        for paging, key in _PLACES.items():
            for name, value in under(key, asked):
                yield Style(paging, key, counted=True), name, value
        if api.paging in _PLACES and not api.next:
            yield Style(api.paging, "", counted=True), api.paging, 0


def _parameters(url: str) -> Fields:
    return dict(parse_qsl(urlsplit(url).query))


def _less_next(key: str) -> str:
    """`nextPageToken` is sent as `pageToken` and `next_page` as `page`, but `NextToken` keeps its name."""
    rest = re.sub("^next[-_]?", "", key)
    return key if rest in (key, "token", "Token") else rest[:1].lower() + rest[1:]


def _joined(base: str, link: str) -> str:
    try:
        return urljoin(base, link)
    except ValueError:
        raise LakegateError("A page has a next link that is not a valid address.") from None
