"""Fetches an http(s) source, which is one download or the pages of an API, into a load's temporary folder."""

import mimetypes
from dataclasses import replace
from email.message import Message
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lakegate.contracts.api_settings import ApiSettings
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import LakegateError
from lakegate.lake.secrets import public_url, redact
from lakegate.readers.formats import format_for
from lakegate.sources.archives import is_zip
from lakegate.sources.kinds import SourceRequest
from lakegate.sources.listing import Listing, SourceFile
from lakegate.sources.opening import Opener
from lakegate.sources.paths import split_name
from lakegate.sources.web.checkpoints import Checkpoint
from lakegate.sources.web.fetching import Answer, Fetcher, FetchFailed
from lakegate.sources.web.pages import page_location
from lakegate.sources.web.paging import Page, Pager

_SUFFIXES = {"application/x-ndjson": ".jsonl", "application/xml": ".xml", "application/vnd.apache.parquet": ".parquet"}


def list_files(request: SourceRequest) -> Listing:
    contract, environment, folder = request.dataset.contract, request.workspace.environment, request.folder
    # A one-off address elsewhere gets neither the contract's token nor its way of paging.
    at_home = request.own or urlsplit(request.source)[:2] == urlsplit(contract.source or "")[:2]
    api = (contract.api if at_home else ApiSettings()).overridden(request.api_flags)
    stated = contract.tables.get(request.table or "") or next(iter(contract.tables.values()), None)
    shown = redact(public_url(request.source))
    fetcher = Fetcher(request.source, api, environment)
    pager = Pager(fetcher.bare(request.source), api, Opener(folder, stated.reader if stated else ReaderSettings()))
    token, home = environment.get(api.token_env or "", ""), request.workspace.home(request.dataset)
    checkpoint = Checkpoint(home, f"{shown} {pager.api.paging}", token, writes=not request.dry_run)
    fetched = checkpoint.resume(request.resume_from, folder) if request.resume_from else []
    pager.pages += [page for page, _ in fetched]
    try:
        with fetcher.client:
            while url := pager.pages[-1].next if pager.pages else pager.first():
                path = folder / f"page-{len(fetched) + 1}"
                page = _fetch_page(fetcher, pager, url, path)
                checkpoint.add(page, path)
                pager.pages.append(page)
                fetched.append((page, path))
    except LakegateError as error:
        kept = (
            f"\nNothing was loaded. Pages 1 to {checkpoint.pages} are kept: go on with --resume-from {checkpoint.name}"
        )
        raise LakegateError(redact(str(error)) + kept * bool(checkpoint.pages)) from None
    checkpoint.finish()

    filled = [path for page, path in fetched if page.digest] or [fetched[0][1]]
    name = fetched[0][0].name
    first, table = name if request.own else shown, split_name(name)[0]
    files = (
        SourceFile(
            str(path),
            page_location(first, number),
            name,
            table,
            path.stat().st_size,
            one_off=not request.own,
            paged=True,
        )
        for number, path in enumerate(filled, 1)
    )
    return Listing(tuple(files), lone=True)


def _fetch_page(fetcher: Fetcher, pager: Pager, url: str, path: Path) -> Page:
    if len(pager.pages) >= pager.api.max_pages:
        raise FetchFailed(
            url, f"there are more than {pager.api.max_pages:,} pages. If that is so, raise api.max_pages."
        )
    try:
        answer = fetcher.get(url, path)
    except FetchFailed as error:
        if error.status != 404 or pager.api.paging != "page" or not pager.pages:
            raise
        path.write_bytes(b"")  # how many servers say that the pages are at an end
        return Page(pager.pages[0].name)
    page = pager.look(answer, path, pager.pages[0].name if pager.pages else _file_name(url, answer, path))
    if page.next or pager.pages or page.records:
        fetcher.scrub(path)
    return replace(page, next=page.next and fetcher.bare(page.next))


def _file_name(url: str, answer: Answer, path: Path) -> str:
    described = Message()
    for header in ("content-disposition", "content-type"):
        described[header] = answer.headers.get(header, "")
    texts = (unquote(urlsplit(url).path), described.get_filename(""), unquote(urlsplit(answer.url).path))
    names = [redact(text).replace("\\", "/").rstrip("/").rpartition("/")[2] for text in texts]
    names = [
        "".join(filter(str.isprintable, name)).lstrip(".").encode()[-200:].decode(errors="ignore") for name in names
    ]
    names = list(filter(None, names)) or ["download"]
    if known := next((name for name in names if format_for(split_name(name)[1]) or is_zip(name)), None):
        return known
    with path.open("rb") as file:
        is_json = file.read(256).lstrip().startswith((b"{", b"["))
    media = described.get_content_type()
    return names[0] + (_SUFFIXES.get(media) or (".json" if is_json else mimetypes.guess_extension(media)) or "")
