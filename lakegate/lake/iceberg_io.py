"""Iceberg's file access, through the store. A local file is synced before the catalog can point to it."""

import io
import os
from pathlib import Path

import pyarrow as pa
from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile, OutputStream

from lakegate.lake.store import S3Access, Store, is_local, plain

_S3_PROPERTIES = {
    "endpoint": "s3.endpoint",
    "region": "s3.region",
    "access_key": "s3.access-key-id",
    "secret_key": "s3.secret-access-key",
    "session_token": "s3.session-token",
    "profile": "s3.profile-name",
}


def s3_properties(access: S3Access) -> dict[str, str]:
    return {name: value for field, name in _S3_PROPERTIES.items() if (value := getattr(access, field))}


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
        # Arrow's own file, since its threads can abort the interpreter's exit while they hold a Python one.
        file: InputStream = pa.OSFile(str(self._path)) if self._path.suffix == ".parquet" else self._path.open("rb")
        return file

    def create(self, overwrite: bool = False) -> OutputStream:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        return _SyncedWriter(io.FileIO(self._path, "w" if overwrite else "x"))

    def to_input_file(self) -> InputFile:
        return self


class _Upload(io.BytesIO):
    def __init__(self, file: "_RemoteFile") -> None:
        super().__init__()
        self._file = file

    def close(self) -> None:
        if not self.closed:
            content = self.getvalue()
            super().close()
            self._file.write(content)


class _RemoteFile(InputFile, OutputFile):
    """A metadata file costs one request to read or write. Its name is random, so nothing can be in its way."""

    def __init__(self, location: str, store: Store) -> None:
        super().__init__(location)
        self._store = store
        self._written: int | None = None

    def __len__(self) -> int:
        return self._written or int(self._store.filesystem(self.location).size(plain(self.location)))

    def exists(self) -> bool:
        return self._store.has_file(self.location)

    def open(self, seekable: bool = True) -> InputStream:
        if self.location.endswith((".avro", ".json")):
            return io.BytesIO(self._store.read(self.location))
        return self._store.open(self.location)

    def create(self, overwrite: bool = False) -> OutputStream:
        return _Upload(self)

    def write(self, content: bytes) -> None:
        self._store.write(self.location, content)
        self._written = len(content)

    def to_input_file(self) -> InputFile:
        return self


class StoreFileIO(FileIO):
    def new_input(self, location: str) -> InputFile:
        return self._file(location)

    def new_output(self, location: str) -> OutputFile:
        return self._file(location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        url = location if isinstance(location, str) else location.location
        self._store(url).remove(url)

    def _file(self, location: str) -> _LocalFile | _RemoteFile:
        return _LocalFile(location) if is_local(location) else _RemoteFile(location, self._store(location))

    def _store(self, location: str) -> Store:
        given = {field: self.properties[name] for field, name in _S3_PROPERTIES.items() if self.properties.get(name)}
        return Store(location, S3Access(**given))
