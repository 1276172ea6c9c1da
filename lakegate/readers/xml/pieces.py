"""Reads the records of a large document in pieces, on every core.

A piece is cut where a record seems to start, and is parsed between the document's own opening and the tags that close
it. If that is well-formed, the cut was outside any record, comment or CDATA section, so the next piece starts soundly
too. From the first piece that is not, and for the last, the document is read as one stream.
"""

import re
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from lxml import etree

from lakegate.cores import core_count, run_ahead
from lakegate.errors import LakegateError
from lakegate.processes import may_start_processes, worker_processes
from lakegate.readers.chunks import Chunk, Input
from lakegate.readers.xml.records import PARSING, Records, TagPath, TakenRecords
from lakegate.readers.xml.values import Element

LEAST_BYTES = 12 * 2**20
"""A shorter document is read before the processes have started."""
PIECE_BYTES = 2**20
_OPENING_BYTES = 2**17
_USUAL_RECORD_BYTES, _LONGEST_RECORD_BYTES = 2**14, 2**22
_AHEAD_A_WORKER = 4
_MOST_WORKERS = 8
"""The one thread that takes their rows cannot keep up with more."""
_Range = tuple[int, int]


@dataclass(frozen=True)
class _Frame:
    source: Input
    path: TagPath
    opening: bytes
    """All that comes before the first record."""
    closing: bytes
    depth: int
    """How many elements the opening leaves open."""

    def parsed(self, text: bytes) -> Element:
        parser = etree.XMLParser(encoding=self.source.settings.encoding, **PARSING)
        return etree.fromstring(self.opening + text + self.closing, parser)

    def count_in(self, text: bytes) -> int:
        (found := Records(self.source, self.path)).take(self.parsed(text).iter("{*}" + self.path[-1]))
        return found.count

    def read(self, place: _Range) -> TakenRecords | None:
        """None if it cannot be read on its own."""
        with self.source.path.open("rb") as file:
            file.seek(place[0])
            text = file.read(place[1] - place[0])
        with suppress(etree.XMLSyntaxError, LakegateError, RecursionError):
            root, found = self.parsed(text), Records(self.source, self.path)
            # An element around the records that ends here may be followed by one with other namespaces.
            if self._widths(root) == self._widths(self.parsed(b"")):
                found.take_all(root.iter("{*}" + self.path[-1]), root)
                return found.as_piece()
        return None

    def _widths(self, element: Element) -> list[int]:
        """How many children each element above the records' parent has."""
        widths: list[int] = []
        while len(widths) < self.depth - 1 and len(element):
            widths.append(len(element))
            element = element[-1]
        return widths


def read_in_pieces(source: Input, file: BinaryIO, found: Records) -> Generator[Chunk, None, bytes]:
    """Reads on as far as it can. It returns the opening that makes a document of the rest of the file."""
    start = file.tell()
    if source.path.stat().st_size < LEAST_BYTES or not may_start_processes():
        return b""
    record_start = re.compile(rb"<(?:[\w.-]+:)?%b[\s>/]" % re.escape(found.path[-1].encode()))
    if not (frame := _frame(source, found.path, file.read(_OPENING_BYTES), record_start)):
        file.seek(start)
        return b""
    done = start + len(frame.opening)
    count = min(core_count(), _MOST_WORKERS)
    with suppress(BrokenExecutor), worker_processes(count) as pool:  # the stream needs less memory than they did
        for (_, end), reading in run_ahead(pool, frame.read, _cuts(file, done, record_start), count * _AHEAD_A_WORKER):
            if not (piece := reading.result()):
                break
            yield found.add(piece)
            done = end
    file.seek(done)
    return frame.opening


def _frame(source: Input, path: TagPath, head: bytes, record_start: re.Pattern[bytes]) -> _Frame | None:
    """None unless the first thing that looks like the start of a record is that."""
    if not (first := record_start.search(head)):
        return None
    parser, open_tags = etree.XMLPullParser(["start", "end"], encoding=source.settings.encoding, **PARSING), []
    try:
        parser.feed(opening := head[: first.start()])
        for event, element in parser.read_events():
            if event == "start":
                open_tags.append(":".join(filter(None, (element.prefix, etree.QName(element).localname))))
            else:
                open_tags.pop()
        closing = "".join(f"</{tag}>" for tag in reversed(open_tags)).encode()
        frame = _Frame(source, path, opening, closing, len(open_tags))
        is_first_record = (frame.count_in(b""), frame.count_in(first[0][:-1] + b"/>")) == (0, 1)
    except (etree.XMLSyntaxError, LakegateError, ValueError):
        return None
    return frame if open_tags and is_first_record else None


def _cuts(file: BinaryIO, start: int, record_start: re.Pattern[bytes]) -> Iterator[_Range]:
    """The pieces that another seems to follow."""
    while True:
        position = file.seek(start + PIECE_BYTES)
        near = file.read(_USUAL_RECORD_BYTES)
        if not (found := record_start.search(near) or record_start.search(near + file.read(_LONGEST_RECORD_BYTES))):
            return
        yield start, (start := position + found.start())
