"""An http(s) source: the pages of an API, fetched into a load's temporary folder. A plain download is one page."""

import json
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from pathlib import Path

import httpx

from lakegate.contracts.api_settings import ApiSettings
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import fold
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import LakegateError
from lakegate.lake.secrets import MASK, public_url, redact
from lakegate.readers.envelope import Fields
from lakegate.sources.increments import Increment, digest_of, increment_of
from lakegate.sources.kinds import SourceRequest
from lakegate.sources.listing import Listing, SourceFile
from lakegate.sources.opening import Opener
from lakegate.sources.paths import split_name
from lakegate.sources.receiving import intact_copy
from lakegate.sources.units import page_location
from lakegate.sources.web.address import Address
from lakegate.sources.web.checkpoints import Checkpoint
from lakegate.sources.web.fetching import Fetcher, FetchFailed
from lakegate.sources.web.paging import Pager, with_parameter
from lakegate.sources.web.replies import Body, Page, charset, file_name
from lakegate.sources.web.styles import (
    NEXT_HEADER,
    OFFSET,
    PAGE_NUMBER,
    header_fields,
    list_lengths,
    mentions_paging,
    number,
)

_NO_SUCH_PAGE = (400, 404, 416, 422)


def list_files(request: SourceRequest) -> Listing:
    contract, source = request.dataset.contract, public_url(request.source)
    # A one-off address elsewhere gets neither the contract's token nor its way of paging.
    is_home = request.own or _server(source) == _server(public_url(contract.source or ""))
    api = (contract.api if is_home else ApiSettings()).overridden(request.api_flags)
    name = next((name for name in (*request.tables, *contract.tables) if name in contract.tables), "")
    table = contract.tables.get(name, TableContract())
    increment = increment_of(request, name, source) if request.own else None
    if increment and not increment.settings.parameter:
        raise LakegateError(f"{request.dataset.shown_path}: give {name}'s `incremental` the API's `parameter`.")

    download = Download(request, api, table.reader, increment)
    pages = download.fetch()
    places = [place for place, page in enumerate(pages) if page.digest] or [0]
    first, bookmark = _location(request, pages[0]), download.bookmark if len(pages) == 1 else ""
    if increment:
        bodies = (download.body(place) for place in places if pages[place].rows)
        last = increment.last_in(((body.title, body.rows()) for body in bodies), table)
        first, bookmark = increment.delivery(first, digest_of(*(page.digest for page in pages)), last)
    files: list[SourceFile] = []
    for place in places:
        path, page, location = download.path(place), pages[place], page_location(first, len(files) + 1)
        stem = fold(split_name(page.name)[0]) or "download"
        file = SourceFile(str(path), location, page.name, stem, path.stat().st_size, one_off=not request.own)
        files.append(replace(file, paged=True, encoding=page.encoding, bookmark=bookmark))
    routes = {file.location: name for file in files if increment}
    return Listing(tuple(files), tuple(download.passed_over.items()), lone=True, routes=routes)


def _server(url: str) -> list[str]:
    return url.partition("?")[0].split("/")[:3]


def _location(request: SourceRequest, first: Page) -> str:
    if request.own:
        return first.name
    shown = public_url(request.written)
    varies = "${" in shown.partition("?")[0].rpartition("/")[2]  # `orders_${DAY}.csv` is another file each day
    return f"{shown} ({first.name})" if varies else shown


class Download:
    def __init__(
        self, request: SourceRequest, api: ApiSettings, reader: ReaderSettings, increment: Increment | None
    ) -> None:
        self.request, self.api, self.is_increment = request, api, increment is not None
        self.opener, self.home = Opener(request.folder, reader), request.workspace.home(request.dataset)
        self.address = Address(request.written, api, request.workspace.environment)
        url, fetch = self.address.url, f"{redact(public_url(request.source))} {api.paging}"
        if increment and increment.since is not None:
            url = with_parameter(url, increment.settings.parameter or "", increment.since)
            fetch += increment.since
        self.fetcher, self.pager = Fetcher(self.address, api.attempts, request.check_url), Pager(url, api)
        self.checkpoint = Checkpoint(self.home, fetch, self.address, not request.dry_run)
        self.passed_over: dict[str, str] = {}
        self.series = digest_of(public_url(url), api.paging, self.is_increment)
        self.bookmark = ""
        """For the ledger: the ETag or date by which the next load asks for the address only if it has changed."""
        units = (unit for table in request.dataset.contract.tables for unit in reversed(request.loaded(table)))
        self.last_loaded = next((unit for unit in units if self.series in unit.bookmark), None)

    def path(self, place: int) -> Path:
        return self.request.folder / f"page-{place + 1}"

    def body(self, place: int) -> Body:
        page = self.pager.pages[place]
        return Body(self.opener, f"Page {place + 1} of {page.name}", page, self.path(place))

    def fetch(self) -> list[Page]:
        pages, checkpoint = self.pager.pages, self.checkpoint
        for page, content in checkpoint.resume(self.request.resume_from) if self.request.resume_from else ():
            self.path(len(pages)).write_bytes(content)
            pages.append(page)
        try:
            with self.fetcher.client:
                while url := self.pager.next_url:
                    page = self._fetch_page(url, path := self.path(len(pages)))
                    checkpoint.add(page, path)
                    pages.append(page)
        except LakegateError as error:
            kept = f"Pages 1 to {checkpoint.pages} are kept: go on with --resume-from {checkpoint.name}"
            raise LakegateError(f"{error}\nNothing was loaded. {kept}" if checkpoint.pages else str(error)) from None
        checkpoint.finish()
        self.pager.check_count()
        return pages

    def _fetch_page(self, url: str, path: Path) -> Page:
        pages = self.pager.pages
        if len(pages) >= self.api.max_pages:
            raise FetchFailed(pages[0].name, f"has more than {len(pages):,} pages. If that is so, raise api.max_pages.")
        known = None if pages else self.last_loaded
        try:
            reply = self.fetcher.get(url, path, json.loads(known.bookmark)["conditions"] if known else {})
        except FetchFailed as error:
            if error.status not in _NO_SUCH_PAGE or not self.pager.may_have_ended:
                raise
            path.write_bytes(b"")
            return Page(pages[0].name)
        headers = header_fields(reply.headers)
        if known and reply.status_code == httpx.codes.NOT_MODIFIED:
            # Bronze has what the server would send, unless that is lost or further pages may exist.
            if not headers and intact_copy(self.home.store, self.home.bronze(known.sha256, known.name), known, path):
                self.bookmark = known.bookmark
                return Page(known.name, known.encoding)
            reply = self.fetcher.get(url, path, {})
            headers = header_fields(reply.headers)
        if not headers and (conditions := _conditions(reply.headers)):
            self.bookmark = json.dumps({"series": self.series, "conditions": conditions})
        name = pages[0].name if pages else file_name(self.address, reply, path)
        body = Body(self.opener, f"Page {len(pages) + 1} of {name}", Page(name, charset(reply, name, path)), path)
        envelope = body.fields()
        if envelope and body.mask(self.address):
            self.passed_over[f"The secret in the links of {name}"] = f"it is stored as {MASK}"
        page = self._paged(body, envelope, headers | envelope, str(reply.url))
        return body.counted(None) if self.is_increment and not (pages or page.digest or page.next) else page

    def _paged(self, body: Body, envelope: Fields, fields: Fields, answered_url: str) -> Page:
        """The page, with the way to the next. Its records are counted only where that takes them."""
        pages, name = self.pager.pages, body.page.name
        if self.api.paging == "none":
            if self.pager.shows_more(replace(body.page, rows=max(list_lengths(fields), default=0)), fields):
                self.passed_over[f"The later pages of {name}"] = "paging is none"
            return body.page
        is_paged = bool(pages or self.api.paging or self.api.next or NEXT_HEADER in fields)
        if not (is_paged or mentions_paging(fields)):
            return body.page
        page = body.counted(next((page for page in pages if page.digest), None))
        if envelope and page.rows and not (page.records or self.opener.settings.records):
            if self.api.paging in ("page", "offset") or (not is_paged and self._hides_a_page(page, fields)):
                raise body.needs_records_key("it is one page of several, and no list of records is found in it")
            if not is_paged:
                return body.page
        page = self.pager.follow(page, fields, answered_url)
        if pages and page.total > pages[-1].total > 0:
            earlier = self.body(len(pages) - 1).rows()
            if any(first in earlier for first in body.rows()[:1]):
                raise LakegateError(f"{body.title} repeats records, since others were added meanwhile. Load again.")
        return page

    def _hides_a_page(self, page: Page, fields: Fields) -> bool:
        """Of a document that is read as one record. Its `total` may be a price, unless it also gives its place."""
        if number(f"{OFFSET}|{PAGE_NUMBER}", fields) is None:
            fields = fields | {"total": None}
        return any(self.pager.shows_more(replace(page, rows=rows), fields) for rows in list_lengths(fields))


def _conditions(headers: httpx.Headers) -> dict[str, str]:
    """The headers with which a request asks for this reply only if it has changed."""
    conditions = {"if-none-match": headers["etag"]} if "etag" in headers else {}
    with suppress(KeyError, ValueError, TypeError):
        # A file that was written in the second of the reply can change again under the same date.
        if parsedate_to_datetime(modified := headers["last-modified"]) < parsedate_to_datetime(headers["date"]):
            conditions = conditions or {"if-modified-since": modified}
    return conditions if str(conditions).isascii() else {}
