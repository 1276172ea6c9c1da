"""Reads a file through a profile's mappers. Its parts are the tables that they feed."""

from collections.abc import Iterator

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Chunk, Input


def read(source: Input) -> Iterator[Chunk]:
    if source.mapped is None:
        raise UnreadableFile(source.name, "it was loaded through a profile, and the contract names none. Restore it.")
    return source.mapped()
