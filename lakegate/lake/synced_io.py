"""Iceberg file access for a local disk, where a file is synced before the catalog can point to it."""

import io
import os
from pathlib import Path

from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile, OutputStream

from lakegate.lake.store import plain


class _SyncedWriter(io.BufferedWriter):
    def close(self) -> None:
        try:
            if not self.closed:
                self.flush()
                os.fsync(self.fileno())
        finally:
            super().close()


class _LocalFile(InputFile, OutputFile):
    @property
    def _path(self) -> Path:
        return Path(plain(self.location))

    def __len__(self) -> int:
        return self._path.stat().st_size

    def exists(self) -> bool:
        return self._path.exists()

    def open(self, seekable: bool = True) -> InputStream:
        return self._path.open("rb")

    def create(self, overwrite: bool = False) -> OutputStream:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        return _SyncedWriter(io.FileIO(self._path, "w" if overwrite else "x"))

    def to_input_file(self) -> InputFile:
        return self


class SyncedFileIO(FileIO):
    def new_input(self, location: str) -> InputFile:
        return _LocalFile(location)

    def new_output(self, location: str) -> OutputFile:
        return _LocalFile(location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        Path(plain(location if isinstance(location, str) else location.location)).unlink()
