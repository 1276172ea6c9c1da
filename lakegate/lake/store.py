"""The object store: a folder on a disk or a prefix on S3. Storage libraries stay behind this module."""

import errno
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeVar

from lakegate import durable
from lakegate.errors import LakegateError, UsageError, missing_extra
from lakegate.lake.remotes.register import REMOTE_SCHEMES, is_remote, remote_at
from lakegate.lake.s3_access import S3Access
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.secrets import with_quoted_login

FILE_SCHEMES = ("file", "s3", "s3a", "gs", *REMOTE_SCHEMES)
TRANSFERS = 16
PART_BYTES = 8 * 2**20
_MOST_PARTS = 10_000
# Google unpacks an object with `Content-Encoding: gzip` unless the request accepts gzip, and aiohttp does if it does.
_GCS_SESSION = {"auto_decompress": False, "headers": {"Accept-Encoding": "identity"}}
Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(transfer: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Runs transfers in threads. The first failure cancels those that have not begun."""
    with ThreadPoolExecutor(TRANSFERS) as pool:
        return list(pool.map(transfer, items))


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file:/")


def plain(url: str) -> str:
    """One spelling for each place: `file:///x` and Hadoop's `file:/x` as `/x`, and `s3a://` as `s3://`."""
    if url.startswith("file:/"):
        return url.removeprefix("file://").removeprefix("file:")
    return "s3://" + url.removeprefix("s3a://") if url.startswith("s3a://") else url


def is_s3(url: str) -> bool:
    return plain(url).startswith("s3://")


def resolve(url: str, base: Path) -> str:
    """A URL with its password escaped, or a path made absolute."""
    if "\0" in url:
        raise UsageError("A path or address cannot hold a NUL character. Correct it.")
    url = plain(url)
    # Path.expanduser would take `./~x` for the home of a user x.
    return str((base / os.path.expanduser(url)).resolve()) if is_local(url) else with_quoted_login(url)  # noqa: PTH111


@dataclass(frozen=True)
class Store:
    """Methods take whole URLs or paths, inside the store or not; `url` makes one inside it."""

    root: str
    s3: S3Access = field(default_factory=S3Access)
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False, compare=False)
    """For sources on SFTP servers and in Azure."""

    @property
    def local(self) -> bool:
        return is_local(self.root)

    def url(self, *parts: str) -> str:
        return "/".join((self.root.rstrip("/"), *parts))

    def scratch(self) -> AbstractContextManager[Path]:
        """A temporary folder whose files `place` can rename into a local store, and need not copy."""
        return scratch_folder(Path(self.root) if self.local else None)

    def filesystem(self, url: str) -> Any:
        import fsspec

        scheme = "file" if is_local(url) else plain(url).partition("://")[0]
        if scheme == "s3":
            from lakegate.lake.s3 import CheckedS3

            s3 = self.s3.resolved()
            keys = {"key": s3.access_key, "secret": s3.secret_key, "token": s3.session_token}
            place = {"endpoint_url": s3.endpoint, "client_kwargs": {"region_name": s3.region}}
            return CheckedS3(anon=not s3.access_key, default_block_size=PART_BYTES, **keys, **place)
        if is_remote(url):
            return remote_at(url, self.variables)
        if scheme not in ("file", "gs"):
            raise LakegateError(f"{scheme}:// is not supported. Use a path, s3:// or gs://.")
        options = {"session_kwargs": _GCS_SESSION} if scheme == "gs" else {}
        try:
            return fsspec.filesystem(scheme, use_listings_cache=False, **options)
        except ImportError:
            raise missing_extra("gs://", "gcs") from None

    def open(self, url: str, mode: str = "rb") -> IO[bytes]:
        if not is_local(url):
            remote: IO[bytes] = self.filesystem(url).open(plain(url), mode)
            return remote
        path = Path(plain(url))
        if mode != "rb":
            path.parent.mkdir(parents=True, exist_ok=True)
        return path.open(mode)

    def read(self, url: str) -> bytes:
        if is_local(url):
            return Path(plain(url)).read_bytes()
        options = {"max_concurrency": 1} if is_s3(url) else {}  # which saves asking for the size first
        return bytes(self.filesystem(url).cat_file(plain(url), **options))

    def read_range(self, url: str, start: int, end: int) -> bytes:
        return bytes(self.filesystem(url).cat_file(plain(url), start=start, end=end))

    def write(self, url: str, data: bytes) -> None:
        """Readers see the old content or the new, never a part."""
        if is_local(url):
            durable.write_atomically(Path(plain(url)), data)
        else:
            self.filesystem(url).pipe_file(plain(url), data)

    def append(self, url: str, data: bytes) -> None:
        if is_local(url):
            durable.append(Path(plain(url)), data)
        elif is_s3(url):
            self.filesystem(url).append(plain(url), data)
        else:
            self.write(url, (self.read(url) if self.exists(url) else b"") + data)

    def exists(self, url: str) -> bool:
        return Path(plain(url)).exists() if is_local(url) else bool(self.filesystem(url).exists(plain(url)))

    def size(self, url: str) -> int | None:
        """None where there is no such file. On S3 this takes one request, where `exists` may take two."""
        try:
            if is_s3(url):
                return int(self.filesystem(url).head(plain(url))["ContentLength"])
            return os.stat(plain(url)).st_size if is_local(url) else int(self.filesystem(url).size(url))  # noqa: PTH116
        except FileNotFoundError:
            return None

    def find(self, url: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Every file at or below a URL, with the details that its filesystem gives."""
        if is_remote(url):
            yield from self.filesystem(url).files(url).items()
            return
        if is_local(url) and not os.path.lexists(plain(url)):  # which spares most loads the import of fsspec
            return
        scheme = "" if is_local(url) else plain(url).partition("://")[0] + "://"
        for path, details in self.filesystem(url).find(plain(url), detail=True).items():
            if not path.endswith("/"):
                yield scheme + path, details

    def children(self, url: str, wanted: Callable[[str], bool]) -> list[tuple[str, dict[str, Any]]]:
        """The files and folders with a `wanted` name that lie directly in a folder of a server or object store."""
        filesystem, found = self.filesystem(url), []
        if is_remote(url):
            return list(filesystem.children(url, wanted))
        with suppress(FileNotFoundError):
            found = filesystem.list_folder(plain(url)) if is_s3(url) else filesystem.ls(url, detail=True)
        named = ((details["name"][len(url.partition("://")[2]) + 1 :], details) for details in found)
        return [(f"{url}/{name}", details) for name, details in named if name and wanted(name)]

    def remove(self, url: str) -> None:
        """Removes a file or a whole folder, if it is there. The URL is never taken for a pattern."""
        if not is_local(url):
            side_by_side(self.filesystem(url).rm_file, [found for found, _ in self.find(url)])
        elif (path := Path(plain(url))).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def download(self, url: str, path: Path) -> str | None:
        """Writes the stored bytes, whatever their Content-Encoding. From S3, it returns the ETag that they bore."""
        if is_s3(url):
            return str(self.filesystem(url).download(plain(url), str(path)))
        if is_local(url):
            shutil.copyfile(plain(url), path)
        elif is_remote(url):
            self.filesystem(url).get_file(url, str(path))
        else:
            self.filesystem(url).get_file(url, str(path), headers={"Accept-Encoding": "gzip"})
        return None

    def etag(self, url: str) -> str:
        details = self.filesystem(url).info(plain(url)) or {}
        return str(details.get("ETag") or details.get("etag"))

    def place(self, moves: Collection[tuple[str, str]], origin: "Store | None" = None) -> None:
        """Puts files at their final URLs, where each appears whole or not at all. Local ones may be moved.

        `origin` has the keys to the files, if this store does not.
        """
        _move_files({plain(old): plain(new) for old, new in moves if is_local(old) and is_local(new)})
        if uploads := [(plain(old), plain(new)) for old, new in moves if is_local(old) and is_s3(new)]:
            self.filesystem(uploads[0][1]).upload(((*move, _part_bytes(move[0])) for move in uploads), TRANSFERS)
        others = [(old, new) for old, new in moves if not (is_local(old) and (is_local(new) or is_s3(new)))]
        side_by_side(lambda move: self._transfer(origin or self, *map(plain, move)), others)

    def copy(self, pairs: Collection[tuple[str, str]]) -> None:
        """As `place`, but the files stay where they are too."""
        with self.scratch() as folder:
            sources = (
                shutil.copy(plain(old), f"{folder}/{number}") if is_local(old) else old
                for number, (old, _) in enumerate(pairs)
            )
            self.place([(source, new) for source, (_, new) in zip(sources, pairs, strict=True)])

    def _transfer(self, origin: "Store", source: str, target: str) -> None:
        if is_local(source):
            self.filesystem(target).put_file(source, target, chunksize=_part_bytes(source))
        elif origin.filesystem(source) is self.filesystem(target):
            self.filesystem(target).cp_file(source, target)
        else:
            with scratch_folder() as folder:
                origin.download(source, folder / "file")
                self.place([(str(folder / "file"), target)])


def _part_bytes(path: str) -> int:
    return max(PART_BYTES, Path(path).stat().st_size // _MOST_PARTS + 1)


def _move_files(moves: Mapping[str, str]) -> None:
    """Each file appears whole or not at all. One on another file system is first copied beside its target."""
    durable.flush(moves)
    distant: dict[Path, list[str]] = {}
    for source, target in moves.items():
        os.makedirs(target.rpartition("/")[0], exist_ok=True)  # noqa: PTH103
        try:
            os.replace(source, target)  # noqa: PTH105
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            distant.setdefault(Path(target).parent, []).append(source)
    for folder, sources in distant.items():
        with scratch_folder(folder) as scratch:
            copies = (shutil.copy(source, f"{scratch}/{number}") for number, source in enumerate(sources))
            _move_files({copy: moves[source] for copy, source in zip(copies, sources, strict=True)})
    durable.flush(moves.values())
