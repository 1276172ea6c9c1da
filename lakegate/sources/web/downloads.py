"""An http(s) source, which is one download or the pages of an API."""

from dataclasses import replace
from urllib.parse import urlsplit

from lakegate.contracts.api_settings import ApiSettings
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import fold
from lakegate.errors import LakegateError
from lakegate.lake.secrets import public_url, redact
from lakegate.sources import increments
from lakegate.sources.kinds import SourceRequest
from lakegate.sources.listing import Listing, SourceFile
from lakegate.sources.paths import split_name
from lakegate.sources.web.last_value import last_value
from lakegate.sources.web.page_by_page import Download
from lakegate.sources.web.pages import Page, page_location


def list_files(request: SourceRequest) -> Listing:
    contract, source = request.dataset.contract, redact(public_url(request.source))
    # A one-off address elsewhere gets neither the contract's token nor its way of paging.
    hosts = {urlsplit(url)[:2] for url in (source, public_url(contract.source or ""))}
    api = (contract.api if request.own or len(hosts) == 1 else ApiSettings()).overridden(request.api_flags)
    name = next((name for name in (*request.tables, *contract.tables) if name in contract.tables), "")
    table = contract.tables.get(name, TableContract())
    increment = increments.increment_of(request, name, public_url(request.source)) if request.own else None
    if increment and not increment.settings.parameter:
        raise LakegateError(f"{request.dataset.shown_path}: give {name}'s `incremental` the API's `parameter`.")

    download = Download(request, api, table.reader, increment)
    pages = download.fetch()
    places = [place for place, page in enumerate(pages) if page.digest] or [0]
    first, bookmark = _location(request, pages[0]), download.validators.bookmark if len(pages) == 1 else ""
    if increment:
        last = last_value((download.body(place) for place in places if pages[place].rows), increment, table)
        first, bookmark = increment.delivery(first, increments.digest_of(*(page.digest for page in pages)), last)
    files: list[SourceFile] = []
    for place in places:
        path, page, location = download.path(place), pages[place], page_location(first, len(files) + 1)
        stem = fold(split_name(page.name)[0]) or "download"
        file = SourceFile(str(path), location, page.name, stem, path.stat().st_size, one_off=not request.own)
        files.append(replace(file, paged=True, encoding=page.encoding, bookmark=bookmark))
    routes = {file.location: name for file in files if increment}
    return Listing(tuple(files), tuple(download.passed_over.items()), lone=True, routes=routes)


def _location(request: SourceRequest, first: Page) -> str:
    if request.own:
        return first.name
    shown = public_url(request.written)
    varies = "${" in shown.partition("?")[0].rpartition("/")[2]  # `orders_${DAY}.csv` is another file each day
    return f"{shown} ({first.name})" if varies else shown
