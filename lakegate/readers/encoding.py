"""Which encoding a text file is in."""

import codecs
import re
from collections.abc import Iterator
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
_EVIDENCE_BYTES = 2**15
_CONTEXT_BYTES = 100
_NOT_ASCII = re.compile(rb"[\x80-\xff][^\r\n]{0,2000}")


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
    evidence = b""
    for block in _blocks_beyond_ascii(path):
        if not evidence and _is_mostly_utf8(block):
            return "utf-8"
        for passage in _passages(block):
            evidence += passage + b"\n"
            if len(evidence) > _EVIDENCE_BYTES:
                return _detect(evidence, _LEGACY)
    return _detect(evidence, _LEGACY) if evidence else "utf-8"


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


def _passages(block: bytes) -> Iterator[bytes]:
    """The text around each stretch that is not ASCII; the rest tells encodings apart no better than silence."""
    done = 0
    for match in _NOT_ASCII.finditer(block):
        if match.start() >= done:
            start = max(done, match.start() - _CONTEXT_BYTES)
            # A very long line is left at a byte that cannot be half of a character.
            pause = re.compile(rb"[\x00-\x2f]|\Z").search(block, match.end())
            done = pause.start() if pause else len(block)
            yield block[max(start, block.rfind(b"\n", start, match.start()) + 1) : done]


def _detect(data: bytes, candidates: tuple[str, ...]) -> str:
    import chardet  # slow to import, and most files never need it

    found = chardet.detect(data, max_bytes=len(data), include_encodings=candidates, compat_names=False)
    return codecs.lookup(found["encoding"] or "cp1252").name
