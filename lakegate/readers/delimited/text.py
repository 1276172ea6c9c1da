"""Reads a text file in any encoding as pieces of UTF-8 that end where a line ends."""

import codecs
import io
import re
from itertools import islice
from typing import BinaryIO, NamedTuple

from lakegate import limits
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input
from lakegate.readers.delimited.disguises import refuse_other_formats
from lakegate.readers.encoding import evident_encoding, find_utf8_word, guessed_encoding, is_ascii, is_utf8

DAMAGE = "\ufdd0"
"""Stands for bytes that the encoding does not have. Unlike U+FFFD it is never found in real text."""
_MARK_DAMAGE = "lakegate.mark-damage"
codecs.register_error(_MARK_DAMAGE, lambda error: (DAMAGE, getattr(error, "end", 0)))
_EXTENDS_ASCII = re.compile(r"utf-8.*|ascii|cp125\d|iso8859-\d+|mac-roman")
_PADDING = re.compile(rb"\0(?:(?<![^\r\n]\0)\0*+|(?<!\0\0)\0*+(?=[\r\n,;|\t\x1a]|\Z))")
_WORD_BEYOND_ASCII = re.compile(r"[A-Za-z]{0,12}[^\x00-\x7f][^\x00-\x40\x7c]{0,12}")


class Encoding(NamedTuple):
    codec: str | None
    """None while it is yet to be guessed, which happens at the first byte beyond ASCII, so most files are read once."""
    is_guessed: bool
    words: str = ""
    """Some words as a guessed legacy codec decodes them, by which a person can check it."""

    @property
    def extends_ascii(self) -> bool:
        """Whether every ASCII byte is that character, so that records can be found without decoding."""
        return bool(_EXTENDS_ASCII.fullmatch(self.name))

    @property
    def name(self) -> str:
        return (self.codec or "utf-8").removesuffix("-sig")


class TextFile:
    def __init__(self, source: Input, stream: BinaryIO, encoding: Encoding, start: int, end: int) -> None:
        self.source, self.encoding, self.offset, self.end = source, encoding, start, end
        self.exhausted, self._is_raw = start >= end, encoding.extends_ascii
        self.is_damaged = self.is_padded = False
        stream.seek(start)
        # Latin-1 has a character for each byte, so its positions and lengths are the file's.
        self._lines = io.TextIOWrapper(stream, "latin-1" if self._is_raw else encoding.codec, _MARK_DAMAGE, newline="")

    def read(self, size: int) -> bytes:
        """Without the NULs that pad lines, cells and files, or the Control-Z that ends a DOS file."""
        text = self._read_bytewise(size) if self._is_raw else self._read_decoded(size)
        if b"\0" in text:
            text, count = _PADDING.subn(b"", text)
            self.is_padded = self.is_padded or count > 0
        return text.rstrip(b"\x1a") if self.exhausted else text

    def seek(self, offset: int) -> None:
        self.offset, self.exhausted = offset, offset >= self.end

    def last_line(self) -> bytes:
        """Roughly, since it is not decoded."""
        stream, place = self._lines.buffer, self._lines.buffer.tell()
        stream.seek(max(0, self.end - 2**14))
        end = stream.read(min(self.end, 2**14))
        stream.seek(place)
        return last_line(end.replace(b"\0", b""))

    def _read_bytewise(self, size: int) -> bytes:
        mark = codecs.BOM_UTF8 if self.offset == 0 else b""
        data = self._next_lines(size).removeprefix(mark)
        if is_ascii(data) or (not self.encoding.codec and self._guess(data)):
            return data
        if (codec := self.encoding.name) == "utf-8" and is_utf8(data):
            return data
        if self.encoding.is_guessed and codec != "utf-8" and (word := find_utf8_word(data)):
            return self._encoded(data[: word.start()].decode(codec, _MARK_DAMAGE) + DAMAGE + "\n")
        return self._encoded(data.decode(codec, _MARK_DAMAGE))

    def read_raw(self, size: int) -> bytes:
        data = self._next_lines(size)
        if not (self.encoding.codec or is_ascii(data)):
            self._guess(data)
        return data

    def _next_lines(self, size: int) -> bytes:
        stop = min(self.offset + size, self.end)
        if stop < self.end:
            self._lines.seek(stop)
            stop = min(stop + len(self._rest_of_line()), self.end)
        self._lines.buffer.seek(self.offset)
        data = self._lines.buffer.read(stop - self.offset)
        self.seek(stop)
        return data

    def _guess(self, data: bytes) -> bool:
        """Settles the encoding at the first data beyond ASCII, and says whether that is a whole file of UTF-8."""
        is_sound = len(data) == self.end and is_utf8(data)
        codec = "utf-8" if is_sound else guessed_encoding(self.source.path, self.source.name)
        lines = (line for line in data.splitlines(True) if not line.isascii()) if codec != "utf-8" else ()
        words = dict.fromkeys(_WORD_BEYOND_ASCII.findall(b"".join(islice(lines, 50)).decode(codec, "ignore")))
        self.encoding = Encoding(codec, True, ", ".join(islice(words, 4)))
        return is_sound

    def _read_decoded(self, size: int) -> bytes:
        try:
            text, rest = self._lines.read(size), self._rest_of_line()
        except UnicodeError as error:
            problem = f"It is not {self.encoding.name} ({error}). Set `reader: encoding`."
            raise UnreadableFile(self.source.name, problem) from None
        self.exhausted = not rest.endswith(("\n", "\r"))
        return self._encoded(text + rest)

    def _rest_of_line(self) -> str:
        rest = self._lines.readline(limits.MAX_RECORD_BYTES)
        if len(rest) == limits.MAX_RECORD_BYTES:
            raise record_too_long(self.source, "A line")
        return rest

    def _encoded(self, text: str) -> bytes:
        self.is_damaged = self.is_damaged or DAMAGE in text
        return text.encode()


def last_line(text: bytes) -> bytes:
    """The last that has more than separators."""
    end = text[-(2**14) :]
    stop = len(end.rstrip(b" \t\r\n,;|\x1a"))
    start = max(end.rfind(b"\n", 0, stop), end.rfind(b"\r", 0, stop)) + 1
    return next(iter(end[start:].splitlines()), b"")


def whole_file(source: Input, stream: BinaryIO) -> TextFile:
    if not (start := stream.read(4096)):
        raise UnreadableFile(source.name, "It is empty (0 bytes). Export it again, or leave it out with --skip.")
    refuse_other_formats(source, start)
    codec = evident_encoding(source, start)
    return TextFile(source, stream, Encoding(codec, is_guessed=not codec), 0, stream.seek(0, 2))


def record_too_long(source: Input, which: str) -> UnreadableFile:
    return UnreadableFile(
        source.name,
        f"{which} is longer than the limit of {limits.MAX_RECORD_BYTES // 2**20} MB. "
        'If a quote is never closed, close it, or make quotes plain text with `reader: quote: ""`.',
    )
