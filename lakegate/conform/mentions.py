"""Finds values in text that has no columns: a broken row, a footnote, a path.

A *mention* is the phrases that a text must all have. Only their digests are stored, so a text is searched by making
each of its own phrases.
"""

import html
import re
import unicodedata
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

from lakegate.contracts.names import bare

_MOST_WORDS = 6
_LEAST_LETTERS, _LEAST_DIGITS = 3, 6
_WORD = re.compile(r"[^\W_]+")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_SEPARATOR = re.compile(r"[,;|\t]")


def mention_of(cells: Iterable[tuple[str, str | None]]) -> list[str]:
    """From each column's header and cell. A short value, such as 7, counts only after or beneath its header."""
    phrases = []
    for header, cell in cells:
        if words := _words(cell or ""):
            joined = "".join(words)
            is_short = len(joined) < (_LEAST_DIGITS if joined.isdigit() else _LEAST_LETTERS)
            phrases.append(_headed(header, words) if is_short else " ".join(words[:_MOST_WORDS]))
    return phrases


def phrases_in(text: str, headers: Sequence[str] = ()) -> set[str]:
    words = _words(text)
    runs = (words[start : start + length] for start in range(len(words)) for length in range(1, _MOST_WORDS + 1))
    cells = zip(headers, _SEPARATOR.split(text), strict=False)
    return {*map(" ".join, runs), *(_headed(header, _words(cell)) for header, cell in cells)}


def _headed(header: str, words: Sequence[str]) -> str:
    return " ".join([*_words(bare(header)), *words][-_MOST_WORDS:])


def _words(text: str) -> list[str]:
    """As JSON, XML or a URL may have escaped them."""
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", html.unescape(unquote(text)))
    return _WORD.findall(unicodedata.normalize("NFC", text).casefold())
