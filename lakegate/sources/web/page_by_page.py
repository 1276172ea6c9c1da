"""Fetches an address page by page into a load's temporary folder. A plain download is one page."""

from dataclasses import replace
from pathlib import Path

import httpx

from lakegate.contracts.api_settings import ApiSettings
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import LakegateError
from lakegate.lake.secrets import MASK, public_url, redact
from lakegate.readers.envelope import Fields
from lakegate.sources.increments import Increment, digest_of
from lakegate.sources.kinds import SourceRequest
from lakegate.sources.opening import Opener
from lakegate.sources.web.address import Address
from lakegate.sources.web.checkpoints import Checkpoint
from lakegate.sources.web.fetching import Fetcher, FetchFailed
from lakegate.sources.web.pages import Page
from lakegate.sources.web.paging import Pager, with_parameter
from lakegate.sources.web.replies import Body, charset, file_name
from lakegate.sources.web.styles import (
    NEXT_HEADER,
    OFFSET,
    PAGE_NUMBER,
    header_fields,
    list_lengths,
    mentions_paging,
    number,
)
from lakegate.sources.web.validators import Validators

_NO_SUCH_PAGE = (400, 404, 416, 422)


class Download:
    def __init__(
        self, request: SourceRequest, api: ApiSettings, reader: ReaderSettings, increment: Increment | None
    ) -> None:
        workspace = request.workspace
        self.request, self.api, self.is_increment = request, api, increment is not None
        self.opener, self.address = Opener(request.folder, reader), Address(request.written, api, workspace.environment)
        url, fetch = self.address.url, f"{redact(public_url(request.source))} {api.paging}"
        if increment and increment.since is not None:
            url, fetch = (
                with_parameter(url, increment.settings.parameter or "", increment.since),
                fetch + increment.since,
            )
        self.fetcher, self.pager = Fetcher(self.address, api.attempts, request.check_url), Pager(url, api)
        self.checkpoint = Checkpoint(workspace.home(request.dataset), fetch, self.address, not request.dry_run)
        self.validators = Validators(request, digest_of(public_url(url), api.paging, self.is_increment))
        self.passed_over: dict[str, str] = {}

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
        try:
            reply = self.fetcher.get(url, path, {} if pages else self.validators.conditions)
        except FetchFailed as error:
            if error.status not in _NO_SUCH_PAGE or not self.pager.may_have_ended:
                raise
            path.write_bytes(b"")
            return Page(pages[0].name)
        if reply.status_code == httpx.codes.NOT_MODIFIED:
            if unchanged := self.validators.restore(reply, path):
                return unchanged
            reply = self.fetcher.get(url, path, {})
        self.validators.note(reply.headers)
        name = pages[0].name if pages else file_name(self.address, reply, path)
        body = Body(self.opener, f"Page {len(pages) + 1} of {name}", Page(name, charset(reply, name, path)), path)
        envelope = body.fields()
        if envelope and body.mask(self.address):
            self.passed_over[f"The secret in the links of {name}"] = f"it is stored as {MASK}"
        page = self._paged(body, envelope, header_fields(reply.headers) | envelope, str(reply.url))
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
