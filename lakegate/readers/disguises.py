"""Recognises files that are named as delimited text but are something else."""

import re

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input

_EXPORT = "Export its data as CSV."
_BY_FIRST_BYTES = (
    (rb"PAR1[\x00-\x1f]", "a Parquet file", "Rename it to .parquet, or set `reader: format: parquet`."),
    (rb"Obj\x01", "an Avro file", "Rename it to .avro, or set `reader: format: avro`."),
    (rb"SQLite format 3\x00", "a SQLite database", "Rename it to .sqlite, or set `reader: format: sqlite`."),
    (rb"PK\x03\x04|PK\x05\x06", "a zip archive or an Excel workbook", "Rename it to .zip or .xlsx."),
    (rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ", "compressed", "Unpack it, or add .gz, .zst, .bz2 or .xz."),
    (rb"\xd0\xcf\x11\xe0", "an old or password-protected Office file", "Save it as .xlsx or CSV."),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*|RIFF.{4}WEBP", "an image", "Leave it out with --skip."),
    (rb"%PDF-", "a PDF document", _EXPORT),
)
_BY_FIRST_TEXT = (
    (
        rb"(?i:(?:<!--.*?-->\s*)?<(?:!doctype html|html|head|body|table)[\s>])",
        "an HTML page",
        "A download may have saved a login or error page: fetch the raw file again.",
    ),
    (rb"<\?xml\s", "XML", "Rename it to .xml, or set `reader: format: xml`."),
    (
        rb'(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*\[',
        "JSON",
        "Rename it to .json or .jsonl, or set `reader: format: json`.",
    ),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself with `git lfs pull`."),
)
_BYTES, _TEXT = (
    re.compile(b"|".join(b"(%b)" % pattern for pattern, _, _ in kinds), re.DOTALL)
    for kinds in (_BY_FIRST_BYTES, _BY_FIRST_TEXT)
)
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\x0b\x0c\x1a\x1b"))


def refuse_other_formats(source: Input, start: bytes) -> None:
    """Judges the file's first bytes as they are stored."""
    if not start:
        raise UnreadableFile(source.name, "It is empty (0 bytes). Export it again, or leave it out with --skip.")
    if found := _BYTES.match(start):
        raise _disguised(source, *_BY_FIRST_BYTES[(found.lastindex or 1) - 1][1:])


def refuse_other_text(source: Input, block: bytes) -> None:
    """Judges the file's first text, as UTF-8. Whoever sets a separator has said that it is a table."""
    start, separator = block[:4096], source.settings.separator
    if not separator and (found := _TEXT.match(start.lstrip())):
        raise _disguised(source, *_BY_FIRST_TEXT[(found.lastindex or 1) - 1][1:])
    if separator:
        start = start.replace(separator.encode(), b" ")
    controls = len(start) - len(start.translate(None, _CONTROLS))
    if controls > 4 and 50 * controls > len(start):
        remedy = "If it is text, set `reader: encoding` or `reader: separator`; if not, leave it out with --skip."
        raise _disguised(source, "binary data", remedy)


def _disguised(source: Input, kind: str, remedy: str) -> UnreadableFile:
    return UnreadableFile(source.name, f"It seems to be {kind}, not delimited text. {remedy}")
