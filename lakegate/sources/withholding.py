"""Keeps the text of a table's files out of messages and rejected rows, where the table has a masked column.

All of it is withheld: in a broken row, nobody can tell which text belongs to which column.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Chunk, Reject

WITHHELD = "(withheld: the table has masked columns; bronze has the row)"
_QUOTED = re.compile(r"""(?<!\w)b?['"].*['"](?!\w)""", re.DOTALL)


def unquoted(message: str) -> str:
    """Messages show a file's text only in quotes."""
    return _QUOTED.sub("(withheld)", message)


def withheld(reject: Reject) -> Reject:
    return Reject(reject.line, unquoted(reject.reason), WITHHELD)


def with_unquoted_notes(chunk: Chunk) -> Chunk:
    facts = {name: unquoted(fact) for name, fact in chunk.notes.facts.items()}
    return replace(chunk, notes=replace(chunk.notes, facts=facts, warnings=tuple(map(unquoted, chunk.notes.warnings))))


@contextmanager
def unquoted_errors() -> Iterator[None]:
    try:
        yield
    except UnreadableFile as error:
        raise UnreadableFile(error.file, unquoted(error.problem)) from None
