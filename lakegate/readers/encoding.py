"""Which encoding a text file is in."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input

# Left to choose among everything it knows, chardet garbles short Western texts.
_LEGACY = ("cp1252", "cp1250", "cp1251", "cp1253", "cp932", "gb18030", "cp949", "big5hkscs")
_WIDE = ("utf-16-le", "utf-16-be")
# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_START_BYTES = 4096
_SCAN_BYTES = 2**20
_EVIDENCE_BYTES = 2**14
_CONTEXT_BYTES = 100
_EVIDENCE_BLOCKS = 16
# None of these edges can be half of a character in the legacy encodings.
_CELL_EDGE = re.compile(rb'[\r\n\t,;"<>]')
_REST_OF_CELL = re.compile(rb'[\x80-\xff][^\r\n\t,;"<>]*')
_PART_OF_A_WORD = re.compile(rb"[\x80-\xff][\x40-\xff]|[A-Za-z][\x80-\xff]")


def text_encoding(source: Input) -> str:
    """The Python codec for a file; it drops any byte-order mark. Damaged bytes may still fail to decode."""
    with source.path.open("rb") as file:
        start = file.read(_START_BYTES)
    return evident_encoding(source, start) or guessed_encoding(source.path)


def evident_encoding(source: Input, start: bytes) -> str | None:
    """The codec that the setting or the first bytes settle; None where ASCII bytes mean what they seem to."""
    marked = next((codec for mark, codec in _MARKS.items() if start.startswith(mark)), None)
    if source.settings.encoding:
        # A mark is the file's own word, and outranks a setting made for its neighbours.
        stated = _codec_named(source, source.settings.encoding)
        return marked or stated
    if not marked and b"\0" in start[:_START_BYTES]:
        detected = _detect(start[:_START_BYTES], ("utf-8", *_WIDE, *_LEGACY))
        return detected if detected in _WIDE else None
    return marked


def guessed_encoding(path: Path) -> str:
    """UTF-8 or a legacy codec, judged by the first text that is not ASCII, however late that comes."""
    blocks = islice(_blocks_beyond_ascii(path), _EVIDENCE_BLOCKS)
    first = next(blocks, None)
    if first is None or _is_mostly_utf8(first):
        return "utf-8"
    evidence = b""
    for words in chain.from_iterable(map(_cells_beyond_ascii, chain([first], blocks))):
        evidence += words + b" "
        if len(evidence) > _EVIDENCE_BYTES:
            break
    # Lone signs such as the pound's are in no language, and chardet's answer to them is chance.
    return _detect(evidence, _LEGACY) if _PART_OF_A_WORD.search(evidence) else "cp1252"


def is_ascii(data: bytes) -> bool:
    """As `bytes.isascii`, but other threads run meanwhile."""
    return data.isascii() if len(data) < 2**17 else bool(np.frombuffer(data, np.uint8).max() < 0x80)


def _codec_named(source: Input, name: str) -> str:
    try:
        "\n".encode(name)
    except (LookupError, ValueError):
        problem = f"`reader: encoding` is {name!r}, which is no known encoding. Try utf-8, cp1252 or utf-16."
        raise UnreadableFile(source.name, problem) from None
    return codecs.lookup(name).name


def _blocks_beyond_ascii(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_SCAN_BYTES) + file.readline(_SCAN_BYTES):
            if not is_ascii(block):
                yield block


def _is_mostly_utf8(block: bytes) -> bool:
    """One damaged byte must not turn every sound accent of a file into two wrong letters."""
    sound = block.decode(errors="ignore")
    damaged_bytes = len(block) - len(sound.encode())
    return not damaged_bytes or len(sound) - len(sound.encode("ascii", "ignore")) >= damaged_bytes


def _cells_beyond_ascii(block: bytes) -> Iterator[bytes]:
    """Given whole tables, chardet weighs the ASCII too, and misjudges those with few other letters."""
    done = 0
    for match in _REST_OF_CELL.finditer(block):
        yield _CELL_EDGE.split(block[max(done, match.start() - _CONTEXT_BYTES) : match.start()])[-1] + match[0]
        done = match.end()


def _detect(data: bytes, candidates: tuple[str, ...]) -> str:
    import chardet  # slow to import, and most files never need it

    found = chardet.detect(data, max_bytes=len(data), include_encodings=candidates, compat_names=False)
    return codecs.lookup(found["encoding"] or "cp1252").name
