"""Which encoding a text file is in, and whether bytes are text."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input

_UTF8_WORD = re.compile(
    rb"[\xc2-\xed](?<![\x80-\xff].)"
    rb"(?:(?<=[a-z][\xc3-\xc5])[\x80-\xbf]|(?<=[\xc3-\xc5])[\x80-\xbf][a-z]|(?<=\xe2)[\x80\x82][\x80-\xbf]"
    rb"|(?<=\xc2)[\xa3\xb0]|(?:[\x80-\xbf]{1,2}[\xce-\xed]){5}[\x80-\xbf]{1,2})(?![\x80-\xff])"
)
"""UTF-8 that is no word in a legacy encoding: an accent by a small letter, a sign, or six letters of another script."""
_LONE_SIGN = re.compile(rb"(?<![A-Za-z\x80-\xff])(?:[\xa3\xb5\xbc-\xbe](?:[a-z]|bn)?|.?m\xb3)(?![A-Za-z\x80-\xff.])")
"""Such as £5, µg or ½ in Windows-1252, which are letters in Central Europe."""
_SUPERSETS = {"shift_jis": "cp932", "euc_kr": "cp949", "big5": "big5hkscs"}
"""What chardetng, like a browser, means by these names."""
_AFTER_A_LETTER = re.compile(r"([A-Za-z])([\x80-\u20ff\ufffd])(?=([A-Za-z]?))")
_NEVER_IN_WORDS = {*"\ufffd‚ƒ„‡ˆ‰‹˜¤¦¨¬¯¸", *map(chr, range(0x80, 0xA0))}
_BETWEEN_WORDS = set("’‘´`·–—…“”«»°×•®²³\u00a0\u00ad")
_SCAN_BYTES = 2**20
_SHORT_BYTES = 2**17
"""Below this, to let other threads run costs more than it gives them."""


def text_encoding(source: Input) -> str:
    """The Python codec for a file; it drops any byte-order mark. Damaged bytes may still fail to decode."""
    with source.path.open("rb") as file:
        return evident_encoding(source, file.read(4)) or guessed_encoding(source.path, source.name)


def evident_encoding(source: Input, start: bytes) -> str | None:
    """The codec that a byte-order mark, the setting or the NULs of UTF-16 show, in that order."""
    by_start, stated = json.detect_encoding(start), source.settings.encoding
    if not stated or by_start in ("utf-8-sig", "utf-16", "utf-32"):
        return None if by_start == "utf-8" else by_start
    try:
        "\n".encode(stated)
    except (LookupError, ValueError):
        problem = f"`reader: encoding` is {stated!r}, which is no known encoding. Try utf-8, cp1252 or utf-16."
        raise UnreadableFile(source.name, problem) from None
    return codecs.lookup(stated).name


def guessed_encoding(path: Path, name: str) -> str:
    """UTF-8, or chardetng's guess from the first thousand lines that are not ASCII, however late those come."""
    blocks = _blocks_beyond_ascii(path)
    if is_utf8(first := next(blocks, b"")) or find_utf8_word(first):
        return "utf-8"
    others = (line for block in chain([first], blocks) for line in block.splitlines(True) if not line.isascii())
    sample = b"".join(lines := list(islice(others, 1000)))
    if 2 * sum(b"\xc3" in line and is_utf8(line) for line in lines) >= len(lines):
        return "utf-8"  # with some damaged lines
    from chardetng_py import detect

    guess = codecs.lookup(detect(sample, tld=b"uk" if _LONE_SIGN.search(sample) else None)).name
    # chardetng knows neither Mac Roman nor the code pages of DOS, and answers with something else.
    for codec in (_SUPERSETS.get(guess, guess), "mac-roman"):
        if not _is_garbled(sample.decode(codec, "replace")):
            return codec
    raise UnreadableFile(
        name,
        "Its encoding cannot be told, since the likely ones garble its words. Save it as UTF-8, or set "
        "`reader: encoding`, such as cp1252 (Windows), mac-roman, or cp850 (DOS).",
    )


def _is_garbled(text: str) -> bool:
    """Whether a good part of the characters beyond ASCII that follow a letter could stand there in no word."""
    found = _AFTER_A_LETTER.findall(text)
    wrong = sum(
        sign in _NEVER_IN_WORDS
        or (sign.isupper() and (before.islower() or after.islower()))
        or (bool(after) and not sign.isalpha() and sign not in _BETWEEN_WORDS)
        for before, sign, after in found
    )
    return 4 * wrong > len(found)


def find_utf8_word(data: bytes) -> re.Match[bytes] | None:
    """The pattern is slow. It needs a lead byte before a continuation byte, which Western text seldom has."""
    codes = np.frombuffer(data, np.uint8)
    return _UTF8_WORD.search(data) if (codes[1:][codes[:-1] >= 0xC2] & 0xC0 == 0x80).any() else None


def is_ascii(data: bytes) -> bool:
    """As `bytes.isascii`, but other threads run meanwhile."""
    return data.isascii() if len(data) < _SHORT_BYTES else bool(np.frombuffer(data, np.uint8).max() < 0x80)


def is_utf8(data: bytes) -> bool:
    try:
        if len(data) < _SHORT_BYTES:
            data.decode()
        else:
            _as_one_value(data, pa.large_string()).validate(full=True)
    except ValueError:
        return False
    return True


def has_match(data: bytes, pattern: str) -> bool:
    """For a pattern in RE2's syntax. Unlike Python's own, those let other threads run meanwhile."""
    import pyarrow.compute as pc  # slow to import

    return bool(pc.match_substring_regex(_as_one_value(data, pa.large_binary()), pattern).true_count)


def _as_one_value(data: bytes, dtype: pa.DataType) -> pa.Array:
    """Without a copy."""
    return pa.Array.from_buffers(dtype, 1, [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)])


def as_text(values: pa.Array, encoding: str | None = None) -> tuple[pa.Array, list[int]]:
    """The values as strings, and the positions of those that do not decode (by default as UTF-8), which become null."""
    if not encoding:
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.string()), []
    texts, broken = [], []
    for position, value in enumerate(values.to_pylist()):
        try:
            texts.append(None if value is None else value.decode(encoding or "utf-8"))
        except UnicodeDecodeError:
            texts.append(None)
            broken.append(position)
    return pa.array(texts, pa.string()), broken


def _blocks_beyond_ascii(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_SCAN_BYTES) + file.readline(_SCAN_BYTES):
            if not is_ascii(block):
                yield block
