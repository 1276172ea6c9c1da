"""Fetches a direct http(s) download into a load's temporary folder."""

import mimetypes
from email.message import Message
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx
import stamina

from lakegate.errors import LakegateError
from lakegate.readers.formats import format_for
from lakegate.secrets import public_url
from lakegate.sources.archives import is_zip
from lakegate.sources.listing import Listing, SourceFile
from lakegate.sources.paths import split_name

ATTEMPTS = 4
_PASSING = (408, 429, 500, 502, 503, 504)
_SUFFIXES = {"application/x-ndjson": ".jsonl", "application/xml": ".xml", "application/vnd.apache.parquet": ".parquet"}

stamina.instrumentation.set_on_retry_hooks([])  # its log lines would show the URL


def list_download(url: str, one_off: bool, folder: Path) -> Listing:
    shown, path = public_url(url), folder / "download"
    try:
        for attempt in stamina.retry_context(on=_passing, attempts=ATTEMPTS, timeout=None, wait_initial=0.3):
            with attempt:
                name = _fetch(url, path)
    except httpx.HTTPStatusError as error:
        answer = f"{error.response.status_code} {error.response.reason_phrase}"
        raise LakegateError(f"{shown}: the server answered {answer}. Check the address and its token.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise LakegateError(f"{shown}: the download failed or was cut off ({error}). Try again later.") from None
    folder_name = split_name(name)[0]
    file = SourceFile(str(path), shown if one_off else name, name, folder_name, path.stat().st_size, one_off=one_off)
    return Listing((file,), lone=True)


def _passing(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in _PASSING
    return isinstance(error, httpx.TransportError)


def _fetch(url: str, path: Path) -> str:
    # Uncompressed, since only a stated length or chunking shows that the body is whole.
    headers = {"Accept-Encoding": "identity"}
    with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as response:
        response.raise_for_status()
        name = _file_name(url, response.headers)
        with path.open("wb") as file:
            file.writelines(response.iter_raw() if split_name(name)[2] else response.iter_bytes())
    return name


def _file_name(url: str, headers: httpx.Headers) -> str:
    described = Message()
    for header in ("content-disposition", "content-type"):
        described[header] = headers.get(header, "")
    names = [
        text.replace("\\", "/").rpartition("/")[2] for text in (unquote(urlsplit(url).path), described.get_filename(""))
    ]
    names = [name.lstrip(".")[-200:] for name in names if name.strip(".")] or ["download"]
    known = next((name for name in names if format_for(split_name(name)[1]) or is_zip(name)), None)
    media = described.get_content_type()
    return known or names[0] + (_SUFFIXES.get(media) or mimetypes.guess_extension(media) or "")
