"""Looks into a reply: its file name, its charset, its records, and the secrets that it repeats."""

import codecs
import json
import mimetypes
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx

from lakegate.contracts.api_settings import PARENT_VALUE
from lakegate.contracts.json_paths import is_jmespath, search
from lakegate.contracts.names import with_bare_keys
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.lake.secrets import MASK
from lakegate.readers.encoding import text_encoding
from lakegate.readers.envelope import LONG_BYTES, WHOLE_DOCUMENT, Fields
from lakegate.readers.formats import DEFAULT_FORMAT, FORMATS, Format, format_for, suffix_of_reply
from lakegate.sources.archives import is_packed, is_zip
from lakegate.sources.increments import digest_of
from lakegate.sources.opening import Opener, as_table
from lakegate.sources.paths import split_name
from lakegate.sources.units import Unit
from lakegate.sources.web.address import Address, spellings
from lakegate.sources.web.endpoints import Endpoint
from lakegate.sources.web.failures import failure_in, is_failure_element

LARGEST_PAGE_BYTES = 32 * 2**20
"""A longer reply is taken for a file, unless something says that it is a page."""
_FIRST_ELEMENT = re.compile(rb"<(?:[\w.-]+:)?([A-Za-z_][\w.-]*)")


def file_name(address: Address, reply: httpx.Response, path: Path, endpoint: Endpoint) -> str:
    """An endpoint's files are named after its table, and a parent's value says nothing of their format."""
    described = Message()
    for header in ("content-disposition", "content-type"):
        described[header] = reply.headers.get(header, "")
    names = []
    answered = "" if endpoint.table.parent_table else reply.url.path
    for text in (PARENT_VALUE.sub("_", address.path), described.get_filename(""), answered):
        for secret in address.secrets.values():
            text = spellings(secret).sub(MASK, text)
        name = "".join(filter(str.isprintable, text.replace("\\", "/").rstrip("/").rpartition("/")[2]))
        names.append(name.lstrip(".").encode()[-200:].decode(errors="ignore"))
    if not (name := next((name for name in names if format_for(split_name(name)[1]) or is_zip(name)), "")):
        media = described.get_content_type()
        with path.open("rb") as file:
            suffix = suffix_of_reply(media, file.read(256)) or mimetypes.guess_extension(media)
        name = next(filter(None, names), "download") + (suffix or "")
    return endpoint.name + name.removeprefix(split_name(name)[0]) if endpoint.table.endpoint else name


def charset(reply: httpx.Response, name: str, path: Path) -> str:
    """The one that the server states, unless the body is UTF-8, which many servers call Latin-1 by default."""
    stated = (reply.charset_encoding or "utf-8").lower()
    try:
        codec = codecs.lookup(stated).name
        if codec in ("utf-8", "ascii") or is_zip(name) or split_name(name)[2]:
            return ""
        with path.open(encoding="utf-8") as file:
            is_ascii = [block.isascii() for block in iter(lambda: file.read(2**20), "")]
        return stated if all(is_ascii) else ""
    except UnicodeError:
        return "cp1252" if codec == "iso8859-1" else stated  # as browsers read it
    except LookupError:
        return ""


@dataclass(frozen=True)
class Page:
    name: str
    """The same for all pages of an address."""
    encoding: str = ""
    answered_at: str = ""
    """By the server's clock, if it tells that."""
    records: str | None = None
    """The key that its records are under."""
    guessed: str | None = None
    """The key that a reader finds without being told."""
    shape: list[str] = field(default_factory=list)
    """What all pages of an address have in common; empty if its records were not counted."""
    rows: int = 0
    digest: str = ""
    """Of its records; empty if it has none, or they were not counted."""
    total: int = 0
    """The count of all records that it states."""
    more: bool | None = None
    """Whether there are more records, if it says."""
    next: str | None = None
    posted: Fields = field(default_factory=dict)
    """The parameters that the body of the next call gets."""
    style: dict[str, Any] = field(default_factory=dict)
    """The settings that say how `next` was found."""
    doubt: str = ""
    """The refusal, if it has as many records as a page would, and nothing explains that."""


@dataclass
class ReplyBody:
    """A reply's file, read as the load will read it."""

    opener: Opener
    title: str
    page: Page
    path: Path
    key: str | None = None
    """Of its records, where the contract has none and the fetch has settled one."""

    @property
    def format(self) -> Format:
        stated = FORMATS.get(self.opener.settings.format or "")
        return stated or format_for(split_name(self.page.name)[1]) or DEFAULT_FORMAT

    @property
    def _unit(self) -> Unit:
        return Unit(self.title, self.page.name, self.path.name, 0, self.format.name, encoding=self.page.encoding)

    @property
    def _reader(self) -> Opener:
        return self.opener.with_settings({"records": self.key} if self.key else {})

    @property
    def is_one_table(self) -> bool:
        return not (self.format.has_parts or is_zip(self.page.name))

    @property
    def is_json(self) -> bool:
        return self.format.keyed and not self.format.rooted

    @cached_property
    def fields(self) -> Fields:
        if is_zip(self.page.name):
            return {}
        return self.format.envelope_fields(self.opener.input(self._unit, self.path))

    def stated_fields(self, *paths: object) -> Fields:
        """The values at those of the contract's paths that `fields` lacks."""
        found = {}
        for path in (path for path in paths if isinstance(path, str) and path not in self.fields and self.is_json):
            try:
                found[path] = search(path, self._document)
            except ValueError as error:
                if is_jmespath(path):  # or else it is a key that only other pages have, such as @odata.nextLink
                    raise UnreadableFile(self.title, f"{error}. Correct it under api in the contract.") from None
        return {path: value for path, value in found.items() if value is not None}

    @cached_property
    def _document(self) -> Any:
        """None unless it is one JSON value."""
        with suppress(LakegateError, ValueError, RecursionError):
            source = self.opener.input(self._unit, self.path)
            return json.loads(source.path.read_text(text_encoding(source)))

    @cached_property
    def _start(self) -> bytes:
        """Empty for a packed file."""
        with self.path.open("rb") as file:
            return b"" if is_packed(self._unit) else file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()

    def require_data(self, address: Address, is_later_page: bool) -> None:
        """Neither an error with status 200 nor an empty body is a record, or the end."""
        size, stated = self.path.stat().st_size, self.opener.settings.records
        if is_later_page and size < 4096 and not self.path.read_bytes().strip():
            raise UnreadableFile(self.title, "its body is empty, which is not how a list ends. Try again later.")
        if stated == WHOLE_DOCUMENT:
            return
        said = self._start if self._start.startswith(b"<") and is_failure_element(self._root) else b""
        is_short = self._start.startswith((b"{", b"[")) and size <= LONG_BYTES
        # A long reply is parsed whole only if the fields around its records give cause.
        is_suspect = is_short or failure_in(
            {key.partition(".")[0]: value for key, value in self.fields.items()}, stated
        )
        if is_suspect and (failure := failure_in(self._document, stated)):
            said = json.dumps(failure, ensure_ascii=False).encode(errors="replace")
        if said:
            raise UnreadableFile(
                self.title,
                f"the server sent an error: {address.excerpt(said)}\nCorrect the request, or try again later. If that "
                "is a record, set `reader: {records: .}` under its table in the contract.",
            )

    @property
    def _root(self) -> str:
        element = _FIRST_ELEMENT.search(self._start)
        return element[1].decode() if element else ""

    @cached_property
    def guess(self) -> str | None:
        """The key of the records, by the contract or else by the reader's own rules. None if it has no envelope."""
        if self.opener.settings.records or not self.fields:
            return self.opener.settings.records
        with suppress(UnreadableFile):  # reading it will explain
            found = self.opener.sample(self._unit, self.path).notes.facts.get("records")
            return None if self.format.rooted and "/" not in (found or "") else found
        return None

    def rows(self) -> list[dict[str, Any]]:
        chunks = self._reader.read(self._unit, self.path)
        rows = [row for chunk in chunks for row in as_table(chunk.data, chunk.records_kind, self._unit).to_pylist()]
        return list(map(with_bare_keys, rows)) if self.format.rooted else rows

    def counted(self, first: Page | None) -> Page:
        """The page with its records. One that is unlike the `first` with records is refused."""
        rows, shape = 0, [self._root if self.format.rooted else self._start[:1].hex() if self.is_json else "table"]
        for chunk in self._reader.read(self._unit, self.path):
            rows += len(chunk.lines) + len(chunk.rejects)
            if self.format.has_header and not isinstance(chunk.data, list):
                shape = [str(chunk.data.num_columns), digest_of(chunk.data.column_names)]
        compared = slice(1 if rows else None)  # a later page may lack the header, but a message is no empty page
        if first and shape[compared] != first.shape[compared]:
            raise UnreadableFile(self.title, "it is not of the same form as the first page. Try again later.")
        records = self.key or self.guess
        if first and rows and records != first.records:
            raise self.needs_records_key("it would be read otherwise than the first page")
        digest = self._reader.digest(self._unit, self.path) if rows else ""
        return replace(self.page, records=records, guessed=self.guess, shape=shape, rows=rows, digest=digest)

    def needs_records_key(self, problem: str) -> UnreadableFile:
        remedy = "Name the key of the records in the contract, as `reader: {records: KEY}` under the table"
        return UnreadableFile(self.title, f"{problem}. {remedy}; or pass --paging none to load only this reply.")

    def mask(self, address: Address) -> bool:
        """Masks hidden values around the records, and inside them only secrets in links. Says if it met those."""
        in_records = False
        may_echo = self.fields or (self.is_json and self.path.stat().st_size <= LARGEST_PAGE_BYTES)
        for name, value in address.hidden.items() if may_echo and not is_packed(self._unit) else ():
            word, is_secret = spellings(value).pattern, name in address.secrets
            in_records |= self._masked(rf"(?:(?<=[=/])(?<!</)|(?<=%3D)|(?<=%2F)){word}", in_records_too=is_secret)
            if is_secret or name in address.sent:
                is_echo = is_secret and self._is_beside_a_list(word)
                in_records |= self._masked(rf'(?:(?<=[">])|(?<=[A-Za-z] )){word}(?!"\s*:)', in_records_too=is_echo)
        return in_records

    def _is_beside_a_list(self, word: str) -> bool:
        """A reply may repeat a secret in a field for whose sake it is kept whole, as one record."""
        values = self.fields.values()
        has_list = any(isinstance(value, range) for value in values)
        return has_list and any(isinstance(value, str) and re.search(word, value) for value in values)

    def _masked(self, pattern: str, in_records_too: bool) -> bool:
        """Whether that changed the records."""
        content = self.path.read_bytes()
        if (masked := re.sub(pattern.encode(), MASK.encode(), content)) == content:
            return False
        before = self._reader.digest(self._unit, self.path)
        self.path.write_bytes(masked)
        changed = self._reader.digest(self._unit, self.path) != before
        if changed and not in_records_too:
            self.path.write_bytes(content)
        return changed and in_records_too
