"""Opens a `.sql` file as UTF-8 bytes, without reading it into memory."""

import codecs
import mmap
import re
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import IO

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import CHUNK_BYTES, Input
from lakegate.readers.encoding import text_encoding
from lakegate.readers.sql.statements import Script

_STATED_ENCODING = re.compile(
    rb"^(?:/\*!\d+ )?SET\s+(?:NAMES\s+|client_encoding\s*(?:=|TO)\s*)'?(\w+)", re.IGNORECASE | re.MULTILINE
)
_CODECS = {"utf8mb3": "utf-8", "utf8mb4": "utf-8", "unicode": "utf-8", "binary": "utf-8", "utf8": "utf-8"}
_LEGACY_CODECS = {"latin1": "cp1252", "latin2": "iso8859-2", "latin9": "iso8859-15", "koi8r": "koi8-r"}


def _script_encoding(source: Input) -> str:
    """A dump that says it is UTF-8 is believed, since raw blobs in it would mislead a guess."""
    with source.path.open("rb") as file:
        stated = _STATED_ENCODING.search(file.read(8192))
    name = stated[1].decode().lower() if stated and not source.settings.encoding else ""
    if re.fullmatch(r"(?:win|cp)125\d", name):
        return "cp" + name[-4:]
    encoding = _CODECS.get(name) or text_encoding(source)
    # MySQL's latin1 is often a label on UTF-8, so it only settles which legacy encoding is meant.
    return encoding if encoding.startswith("utf") else _LEGACY_CODECS.get(name, encoding)


def open_script(source: Input, encoding: str | None = None) -> Script:
    encoding, status = encoding or _script_encoding(source), source.path.stat()
    if not status.st_size:
        return Script(b"", source.name)
    try:
        with source.path.open("rb") as original:
            is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig", "ascii")
            file = original if is_utf8 else _as_utf8(source.path, encoding, status.st_size, status.st_mtime_ns)
            # The map is closed with its last reference: a pattern match in a traceback may still hold it.
            return Script(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), source.name, encoding)
    except ValueError as error:
        raise UnreadableFile(source.name, f"is not {encoding} text ({error}). Set `reader: encoding`.") from error


@lru_cache(maxsize=1)
def _as_utf8(path: Path, encoding: str, size: int, modified: int) -> IO[bytes]:
    """A nameless copy, kept for the script's other tables."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with path.open(encoding=encoding, newline="") as text:
        while block := text.read(CHUNK_BYTES):
            copy.write(block.encode())
    copy.flush()
    return copy
