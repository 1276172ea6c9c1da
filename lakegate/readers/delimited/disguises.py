"""Recognises files that are named as delimited text but are something else."""

import re
from functools import cache

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input

_Kinds = tuple[tuple[bytes, str, str], ...]
_SIGNATURES = (
    (rb"PAR1[\x00-\x1f]", "a Parquet file", "Rename it to .parquet, or set `reader: format: parquet`."),
    (rb"Obj\x01", "an Avro file", "Rename it to .avro, or set `reader: format: avro`."),
    (rb"SQLite format 3\x00", "a SQLite database", "Rename it to .sqlite, or set `reader: format: sqlite`."),
    (rb"PK\x03\x04|PK\x05\x06", "a zip archive or a workbook", "Rename it to .zip, .xlsx or .ods."),
    (rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ", "compressed", "Unpack it, or add .gz, .zst, .bz2 or .xz."),
    (rb"\xd0\xcf\x11\xe0", "an old or password-protected Office file", "Rename it to .xls, or save it as CSV."),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*|RIFF.{4}WEBP", "an image", "Leave it out with --skip."),
    (rb"%PDF-", "a PDF document", "Export its data as CSV."),
)
_HTML = rb"(?i:(?:<!--.*?-->\s*)?<(?:!doctype html|html|head|body|table)[\s>])"
_OPENINGS = (
    (_HTML, "an HTML page", "A download may have saved a login or error page: fetch the raw file again."),
    (rb"<\?xml\s", "XML", "Rename it to .xml, or set `reader: format: xml`."),
    (rb'(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*\[', "JSON", "Rename it to .json or .jsonl, or set `reader: format: json`."),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself with `git lfs pull`."),
)
_CONTROLS = bytes(set(range(32)) - set(b"\x01\t\n\r\x0b\x0c\x1a\x1b"))


def refuse_other_formats(source: Input, start: bytes, kinds: _Kinds = _SIGNATURES) -> None:
    """Judges the file's first bytes as they are stored."""
    if found := _any_of(kinds).match(start):
        _, kind, remedy = kinds[(found.lastindex or 1) - 1]
        raise UnreadableFile(source.name, f"It seems to be {kind}, not delimited text. {remedy}")


def refuse_other_text(source: Input, text: bytes) -> None:
    """Judges the file's first text, as UTF-8. Whoever sets a separator has said that it is a table."""
    start = text[:4096].replace((source.settings.separator or " ").encode(), b" ")
    if not source.settings.separator:
        refuse_other_formats(source, start.lstrip(), _OPENINGS)
    controls = len(start) - len(start.translate(None, _CONTROLS))
    if controls > 4 and 50 * controls > len(start):
        remedy = "If it is text, set `reader: encoding` or `reader: separator`; if not, leave it out with --skip."
        raise UnreadableFile(source.name, f"It seems to be binary data, not delimited text. {remedy}")


@cache
def _any_of(kinds: _Kinds) -> re.Pattern[bytes]:
    return re.compile(b"|".join(b"(%b)" % pattern for pattern, _, _ in kinds), re.DOTALL)
