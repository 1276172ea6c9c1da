"""The object store: a folder on a disk or a prefix on S3. Storage libraries stay behind this module."""

import fcntl
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, TypeVar

from lakegate import durable
from lakegate.errors import LakegateError
from lakegate.lake.secrets import remember
from lakegate.lake.settings import StorageSettings, expand

TRANSFERS = 16
Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(transfer: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The first failure calls off the transfers that have not begun."""
    with ThreadPoolExecutor(TRANSFERS) as pool:
        return list(pool.map(transfer, items))


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def plain(url: str) -> str:
    """One spelling for each place: no `file://`, and `s3a://` as `s3://`."""
    return "s3://" + url.removeprefix("s3a://") if url.startswith("s3a://") else url.removeprefix("file://")


def is_s3(url: str) -> bool:
    return plain(url).startswith("s3://")


def resolve(url: str, base: Path) -> str:
    """A URL as it is, or a path made absolute."""
    url = plain(url)
    return str((base / Path(url).expanduser()).resolve()) if is_local(url) else url


def _append_whole(path: Path, data: bytes) -> None:
    """A full disk must not leave half a line, to which the next would be glued."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = path.stat().st_size
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(size)
            raise


@dataclass(frozen=True)
class S3Access:
    endpoint: str | None = None
    region: str = "us-east-1"
    access_key: str | None = field(default=None, repr=False)
    secret_key: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)
    profile: str | None = None

    def __post_init__(self) -> None:
        for secret in (self.access_key, self.secret_key, self.session_token):
            remember(secret)

    @classmethod
    def configured(cls, settings: StorageSettings, environment: Mapping[str, str]) -> "S3Access":
        def first(*names: str) -> str | None:
            return next((environment[name] for name in names if environment.get(name)), None)

        endpoint = expand(settings.endpoint or "", environment) or first(
            "MINIO_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"
        )
        if endpoint and "://" not in endpoint:
            secure = environment.get("MINIO_SECURE", "true").lower() not in ("false", "0", "no")
            endpoint = f"{'https' if secure else 'http'}://{endpoint}"
        region = expand(settings.region or "", environment) or first("AWS_REGION", "AWS_DEFAULT_REGION") or cls.region
        if first("MINIO_ACCESS_KEY", "MINIO_SECRET_KEY"):
            return cls(endpoint, region, first("MINIO_ACCESS_KEY"), first("MINIO_SECRET_KEY"))
        keys = map(first, ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"))
        return cls(endpoint, region, *keys)

    def with_keys(self) -> "S3Access":
        """Where no keys are set, with those of an AWS profile or role, if there are any."""
        if self.access_key and self.secret_key:
            return self
        if self.access_key or self.secret_key:
            raise LakegateError(
                "Only one of the object store's two keys is set. Set both MINIO_ACCESS_KEY and MINIO_SECRET_KEY, or "
                "both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        from lakegate.lake.s3 import ambient_keys

        key, secret, token = ambient_keys(self.profile, on_aws=self.endpoint is None)
        return replace(self, access_key=key, secret_key=secret, session_token=token)


@dataclass(frozen=True)
class Store:
    """Methods take whole URLs or paths, inside the store or not; `url` makes one inside it."""

    root: str
    s3: S3Access = S3Access()

    @property
    def local(self) -> bool:
        return is_local(self.root)

    def url(self, *parts: str) -> str:
        return "/".join((self.root.rstrip("/"), *parts))

    def filesystem(self, url: str) -> Any:
        import fsspec

        scheme = "file" if is_local(url) else plain(url).partition("://")[0]
        if scheme == "s3":
            from lakegate.lake.s3 import open_s3

            s3 = self.s3.with_keys()
            return open_s3(s3.endpoint, s3.region, s3.access_key, s3.secret_key, s3.session_token)
        if scheme not in ("file", "gs"):
            raise LakegateError(f"{scheme}:// is not supported. Use a path, s3://, gs:// or an http(s) download.")
        try:
            return fsspec.filesystem(scheme, use_listings_cache=False)
        except ImportError:
            raise LakegateError('gs:// needs an extra: install lakegate with `pip install ".[gcs]"`.') from None

    def open(self, url: str, mode: str = "rb") -> IO[bytes]:
        if not is_local(url):
            remote: IO[bytes] = self.filesystem(url).open(plain(url), mode)
            return remote
        path = Path(plain(url))
        if mode != "rb":
            path.parent.mkdir(parents=True, exist_ok=True)
        return path.open(mode)

    def read(self, url: str) -> bytes:
        return Path(plain(url)).read_bytes() if is_local(url) else bytes(self.filesystem(url).cat_file(plain(url)))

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
            _append_whole(Path(plain(url)), data)
        elif is_s3(url):
            self.filesystem(url).append(plain(url), data)
        else:
            self.write(url, (self.read(url) if self.exists(url) else b"") + data)

    def exists(self, url: str) -> bool:
        return Path(plain(url)).exists() if is_local(url) else bool(self.filesystem(url).exists(plain(url)))

    def has_file(self, url: str) -> bool:
        """As `exists`, in half the requests, since it does not look for a folder of that name."""
        return bool(self.filesystem(url).has_file(plain(url))) if is_s3(url) else self.exists(url)

    def find(self, url: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Every file at or below a URL, with the details that its filesystem gives."""
        scheme = "" if is_local(url) else plain(url).partition("://")[0] + "://"
        for path, details in self.filesystem(url).find(plain(url), detail=True).items():
            if not path.endswith("/"):
                yield scheme + path, details

    def remove(self, url: str) -> None:
        """Removes a file or a whole folder, if it is there. The URL is never taken for a pattern."""
        if not is_local(url):
            side_by_side(self.filesystem(url).rm_file, [found for found, _ in self.find(url)])
        elif (path := Path(plain(url))).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def download(self, url: str, path: Path) -> None:
        if is_local(url):
            shutil.copyfile(plain(url), path)
        else:
            self.filesystem(url).get_file(plain(url), str(path))

    def place(self, moves: Collection[tuple[str, str]]) -> None:
        """Puts temporary files at their lasting URLs, durably. A local source may be gone afterwards."""
        renames = {plain(old): plain(new) for old, new in moves if is_local(old) and is_local(new)}
        durable.flush(renames)
        for source, target in renames.items():
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
        durable.flush(renames.values())
        side_by_side(self._transfer, [move for move in moves if not all(map(is_local, move))])

    def _transfer(self, move: tuple[str, str]) -> None:
        source, target = map(plain, move)
        if is_local(target):
            self.write(target, self.read(source))
        elif is_local(source):
            self.filesystem(target).put_file(source, target)
        else:
            self.filesystem(target).cp_file(source, target)
