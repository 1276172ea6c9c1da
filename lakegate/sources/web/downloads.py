"""An http(s) source, which is one download or the pages of an API."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from lakegate.contracts.api_settings import ApiSettings
from lakegate.contracts.names import fold
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import LakegateError
from lakegate.lake.secrets import MASK, public_url, redact
from lakegate.sources.kinds import SourceRequest
from lakegate.sources.listing import Listing, SourceFile
from lakegate.sources.opening import Opener
from lakegate.sources.paths import split_name
from lakegate.sources.web.address import Address
from lakegate.sources.web.checkpoints import Checkpoint
from lakegate.sources.web.envelope import NEXT_HEADER, Fields, header_fields, list_lengths
from lakegate.sources.web.fetching import Fetcher, FetchFailed
from lakegate.sources.web.pages import Page, page_location
from lakegate.sources.web.paging import Pager
from lakegate.sources.web.replies import Body, charset, file_name
from lakegate.sources.web.styles import OFFSET, PAGE_NUMBER, mentions_paging, number

_NO_SUCH_PAGE = (400, 404, 416, 422)


def list_files(request: SourceRequest) -> Listing:
    download = _Download(request)
    pages = download.fetch()
    name, shown = pages[0].name, public_url(request.written)
    if "${" in shown.partition("?")[0].rpartition("/")[2]:  # `orders_${DAY}.csv` is another file each day
        shown = f"{shown} ({name})"
    first, table = name if request.own else shown, fold(split_name(name)[0]) or "download"
    files: list[SourceFile] = []
    for place in [place for place, page in enumerate(pages) if page.digest] or [0]:
        path, location = download.path(place), page_location(first, len(files) + 1)
        file = SourceFile(str(path), location, name, table, path.stat().st_size, one_off=not request.own)
        files.append(replace(file, paged=True, encoding=pages[place].encoding))
    return Listing(tuple(files), tuple(download.passed_over.items()), lone=True)


class _Download:
    def __init__(self, request: SourceRequest) -> None:
        contract, workspace = request.dataset.contract, request.workspace
        # A one-off address elsewhere gets neither the contract's token nor its way of paging.
        hosts = {urlsplit(public_url(url))[:2] for url in (request.source, contract.source or "")}
        api = (contract.api if request.own or len(hosts) == 1 else ApiSettings()).overridden(request.api_flags)
        table = contract.tables.get("".join(request.tables[:1])) or next(iter(contract.tables.values()), None)
        self.request, self.api = request, api
        self.opener = Opener(request.folder, table.reader if table else ReaderSettings())
        self.address = Address(request.written, api, workspace.environment)
        self.fetcher, self.pager = Fetcher(self.address, api.attempts), Pager(self.address.url, api)
        fetch = f"{redact(public_url(request.source))} {api.paging}"
        self.checkpoint = Checkpoint(workspace.home(request.dataset), fetch, self.address, not request.dry_run)
        self.passed_over: dict[str, str] = {}

    def path(self, place: int) -> Path:
        return self.request.folder / f"page-{place + 1}"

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
            reply = self.fetcher.get(url, path)
        except FetchFailed as error:
            if error.status not in _NO_SUCH_PAGE or not self.pager.may_have_ended:
                raise
            path.write_bytes(b"")
            return Page(pages[0].name)
        name = pages[0].name if pages else file_name(self.address, reply, path)
        body = Body(self.opener, f"Page {len(pages) + 1} of {name}", Page(name, charset(reply, name, path)), path)
        envelope = body.fields()
        if envelope and body.mask(self.address):
            self.passed_over[f"The secret in the links of {name}"] = f"it is stored as {MASK}"
        fields = header_fields(reply.headers) | envelope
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
        page = self.pager.follow(page, fields, str(reply.url))
        if pages and page.total > pages[-1].total > 0:
            earlier = replace(body, page=pages[-1], path=self.path(len(pages) - 1))
            if body.rows()[:1] and body.rows()[0] in earlier.rows():
                raise LakegateError(f"{body.title} repeats records, since others were added meanwhile. Load again.")
        return page

    def _hides_a_page(self, page: Page, fields: Fields) -> bool:
        """Of a document that is read as one record. Its `total` may be a price, unless it also gives its place."""
        if number(f"{OFFSET}|{PAGE_NUMBER}", fields) is None:
            fields = fields | {"total": None}
        return any(self.pager.shows_more(replace(page, rows=rows), fields) for rows in list_lengths(fields))
