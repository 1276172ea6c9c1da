"""Reads a text file in any encoding as blocks of UTF-8 that end where a line ends."""

import codecs
import io
import re
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate import limits
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Input
from lakegate.readers.encoding import guessed_encoding, is_ascii

Offsets = NDArray[np.int64]

DAMAGE = "\ufdd0"
"""Stands for bytes that the encoding does not have. Unlike U+FFFD it is never found in real text."""
_MARK_DAMAGE = "lakegate.mark-damage"
codecs.register_error(_MARK_DAMAGE, lambda error: (DAMAGE, getattr(error, "end", 0)))

_EXTENDS_ASCII = re.compile(r"utf-8.*|ascii|cp125\d|iso8859-\d+|mac-roman")
_WORD_BEYOND_ASCII = re.compile(r"[A-Za-z]{0,12}[^\x00-\x7f][^\x00-\x40\x7c]{0,12}")
_LINE_END = re.compile(rb"\r?\n|\r(?=.)")
_PEEK_BYTES = 2**14


class TextBlocks:
    """With no encoding given, it is guessed at the first byte beyond ASCII, so that most files are read only once."""

    def __init__(self, source: Input, file: BinaryIO, encoding: str | None, start: int, end: int) -> None:
        self.source, self.encoding, self.offset, self.end = source, encoding, start, end
        self.exhausted = start >= end
        self.damaged = False
        self.guessed_words = ""
        self._file = file
        self._text: io.TextIOWrapper | None = None
        if not self.extends_ascii:
            file.seek(0)
            self._text = io.TextIOWrapper(file, encoding, _MARK_DAMAGE, newline="")

    @property
    def extends_ascii(self) -> bool:
        """Whether every ASCII byte is that character, so that records can be found without decoding."""
        return self.encoding is None or bool(_EXTENDS_ASCII.fullmatch(self.encoding))

    def describe_encoding(self) -> str:
        if self.guessed_words:
            return f"{self.encoding}, guessed: {self.guessed_words}"
        return "utf-8" if self.encoding in (None, "utf-8-sig") else str(self.encoding)

    def read(self, size: int) -> bytes:
        if self._text:
            return self._read_decoded(self._text, size)
        at_start = self.offset == 0
        block = self.read_raw(size)
        if at_start:
            block = block.removeprefix(codecs.BOM_UTF8)
        if self.encoding is None or self.extends_ascii:
            if is_ascii(block):
                return block
            self.settle_encoding(block)
        is_utf8 = self.encoding in ("utf-8", "utf-8-sig")
        if is_utf8 and _is_utf8(block):
            return block
        return self._encoded(block.decode("utf-8" if is_utf8 else str(self.encoding), _MARK_DAMAGE))

    def read_raw(self, size: int) -> bytes:
        stop = self._line_end_from(self.offset + size)
        self._file.seek(self.offset)
        block = self._file.read(stop - self.offset)
        self.offset, self.exhausted = stop, stop >= self.end
        return block

    def settle_encoding(self, block: bytes) -> None:
        """Guesses the encoding, if it is still open and this block shows that it matters."""
        if self.encoding is not None or is_ascii(block):
            return
        self.encoding = guessed_encoding(self.source.path)
        if self.encoding != "utf-8":
            first = int(np.argmax(np.frombuffer(block, np.uint8) >= 0x80))
            text = block[max(0, first - 12) : first + 2**14].decode(self.encoding, "ignore")
            self.guessed_words = ", ".join(list(dict.fromkeys(_WORD_BEYOND_ASCII.findall(text)))[:4])

    def _line_end_from(self, position: int) -> int:
        for at in range(position, self.end, _PEEK_BYTES):
            self._file.seek(at)
            window = self._file.read(_PEEK_BYTES + 1)
            if (b"\n" in window or b"\r" in window) and (found := _LINE_END.search(window)):
                return min(at + found.end(), self.end)
            if at - position > limits.MAX_RECORD_BYTES:
                raise record_too_long(self.source, "A line")
        return self.end

    def _read_decoded(self, file: io.TextIOWrapper, size: int) -> bytes:
        try:
            text, rest = file.read(size), file.readline(limits.MAX_RECORD_BYTES)
        except UnicodeError as error:
            raise UnreadableFile(
                self.source.name, f"It is not {self.encoding} ({error}). Set `reader: encoding`."
            ) from None
        if len(rest) == limits.MAX_RECORD_BYTES:
            raise record_too_long(self.source, "A line")
        self.exhausted = not rest.endswith(("\n", "\r"))
        return self._encoded(text + rest)

    def _encoded(self, text: str) -> bytes:
        self.damaged = self.damaged or DAMAGE in text
        return text.encode()


def record_too_long(source: Input, which: str) -> UnreadableFile:
    return UnreadableFile(
        source.name,
        f"{which} is longer than the limit of {limits.MAX_RECORD_BYTES // 2**20} MB. "
        'If a quote is never closed, close it, or make quotes plain text with `reader: quote: ""`.',
    )


def line_bounds(block: bytes) -> Offsets:
    """Where each line starts, and then the block's length. LF, CRLF and CR all end a line, as they do for pyarrow."""
    codes = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    if b"\r" in block:
        returns = np.flatnonzero(codes == ord("\r"))
        lone_returns = returns[codes.take(returns + 1, mode="clip") != ord("\n")]
        if len(lone_returns):
            ends = np.union1d(ends, lone_returns)
    is_cut_short = bool(block) and block[-1] not in b"\r\n"
    bounds = np.empty(len(ends) + 1 + is_cut_short, np.int64)
    bounds[0], bounds[-1] = 0, len(block)
    np.add(ends, 1, out=bounds[1 : len(ends) + 1])
    return bounds


def pieces(block: bytes, bounds: Offsets, dtype: pa.DataType) -> pa.Array:
    """The stretches between bounds as a large-string or large-binary array, without a copy."""
    return pa.Array.from_buffers(dtype, len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(block)])


def _is_utf8(block: bytes) -> bool:
    try:
        pieces(block, np.array([0, len(block)], np.int64), pa.large_string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
