"""Iceberg's file access, through the store. A local file is synced before the catalog can point to it."""

import io

import pyarrow as pa
from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile, OutputStream
from pyiceberg.table import Table

from lakegate.lake.s3_access import S3Access
from lakegate.lake.store import Store, is_local, plain


class _File(InputFile, OutputFile):
    """A metadata file costs one request to read or write. Its name is random, so writing it overwrites nothing."""

    def __init__(self, location: str, store: Store) -> None:
        super().__init__(location)
        self.store = store
        self.written: int | None = None

    def __len__(self) -> int:
        return self.written or self.store.size(self.location) or 0

    def exists(self) -> bool:
        return self.store.size(self.location) is not None

    def open(self, seekable: bool = True) -> InputStream:
        if self.location.endswith((".avro", ".json")):
            return io.BytesIO(self.store.read(self.location))
        # Arrow's own file, since its threads can abort the interpreter's exit while they hold a Python one.
        return pa.OSFile(plain(self.location)) if is_local(self.location) else self.store.open(self.location)

    def create(self, overwrite: bool = False) -> OutputStream:
        return _WrittenOnClose(self)

    def to_input_file(self) -> InputFile:
        return self


class _WrittenOnClose(io.BytesIO):
    def __init__(self, file: _File) -> None:
        self._file = file

    def close(self) -> None:
        if not self.closed:
            content = self.getvalue()
            super().close()
            self._file.store.write(self._file.location, content)
            self._file.written = len(content)


def store_of(table: Table) -> Store:
    """Reaches the table's files, with the keys that its catalog vended if it did."""
    return Store(plain(table.location()), S3Access.from_properties(table.io.properties))


class StoreFileIO(FileIO):
    def new_input(self, location: str) -> _File:
        return _File(location, Store(location, S3Access.from_properties(self.properties)))

    new_output = new_input

    def delete(self, location: str | InputFile | OutputFile) -> None:
        file = self.new_input(location if isinstance(location, str) else location.location)
        file.store.remove(file.location)
