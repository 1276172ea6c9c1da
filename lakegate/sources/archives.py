"""Takes gzip, zstd, bzip2, xz and zip off a file, within the limits on expansion."""

import bz2
import gzip
import hashlib
import lzma
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import IO, Any

import pyarrow as pa

from lakegate.errors import UnreadableFile
from lakegate.limits import FREE_EXPANSION_BYTES, MAX_ARCHIVE_MEMBERS, MAX_EXPANSION
from lakegate.readers.formats import FORMATS
from lakegate.readers.journals import JOURNAL_SUFFIXES, apply_journals, may_have_journal
from lakegate.sources.bundles import TABLE_FOLDER, Bundle, find_bundles
from lakegate.sources.paths import split_name
from lakegate.sources.units import Unit

_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda packed: pa.CompressedInputStream(pa.PythonFile(packed, "r"), "zstd"),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError, RuntimeError)
_OPEN_ARCHIVES = 4
_open_archives: dict[Path, dict[Path, zipfile.ZipFile]] = {}
_opening = Lock()


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def zip_members(path: Path, location: str, folder: Path) -> list[str]:
    """The files in a zip, with each table that is a folder as one."""
    with _damage_named(location, "zip"):
        entries = [entry for entry in _zip(path, folder).infolist() if not entry.is_dir()]
    names = [entry.filename for entry in entries]
    if len(entries) > MAX_ARCHIVE_MEMBERS or sum(entry.file_size for entry in entries) > _allowance(path):
        raise _too_large(location)
    if len(set(names)) < len(names):
        raise UnreadableFile(location, "two members have the same name. Unpack it, rename one, and load the folder.")
    bundles = _bundles_in(path, folder)
    bundled = {name for bundle in bundles.values() for _, name in bundle.members}
    return [name for name in names if name not in bundled] + list(bundles)


def is_packed(unit: Unit) -> bool:
    return bool(unit.member or FORMATS[unit.format].folder_marker or split_name(unit.name)[2])


def unpacked(unit: Unit, path: Path, folder: Path) -> Path:
    """The unit's file as its reader wants it: `path` itself, or a copy in `folder` that later calls share."""
    if not is_packed(unit):
        return path
    # Never a member's own name, which could point anywhere.
    target = folder / "unpacked" / hashlib.sha256(f"{unit.sha256}/{unit.member}".encode()).hexdigest()
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(uuid.uuid4().hex)
    if FORMATS[unit.format].folder_marker:
        _unpack_bundle(unit, path, folder, partial)
    else:
        compression = split_name(unit.member or unit.name)[2]
        with _damage_named(unit.shown, "zip"):
            packed = _zip(path, folder).open(unit.member) if unit.member else path.open("rb")
        allowance = _allowance(path)
        if unit.member:  # members share the archive's allowance, or each could be a small bomb
            share = _zip(path, folder).getinfo(unit.member).compress_size * MAX_EXPANSION
            allowance = allowance if not compression else max(share, allowance // len(_zip(path, folder).filelist))
        with packed:
            _copy(_OPENERS[compression](packed) if compression else packed, partial, unit, compression, allowance)
        if unit.member and may_have_journal(partial):
            _apply_journals(_zip(path, folder), unit, partial, allowance)
    with suppress(OSError):  # another thread was first with the same folder
        partial.rename(target)
    return target


def _apply_journals(archive: zipfile.ZipFile, unit: Unit, copy: Path, allowance: int) -> None:
    suffixes = [suffix for suffix in JOURNAL_SUFFIXES if unit.member + suffix in archive.namelist()]
    for suffix in suffixes:
        with archive.open(unit.member + suffix) as packed:
            _copy(packed, Path(f"{copy}{suffix}"), unit, None, allowance)
    if suffixes:
        apply_journals(copy, unit.shown)


def _unpack_bundle(unit: Unit, path: Path, folder: Path, target: Path) -> None:
    with _damage_named(unit.shown, f"{unit.format} bundle"):
        archive = _zip(path, folder)
    bundle = _bundles_in(path, folder).get(unit.member or TABLE_FOLDER + FORMATS[unit.format].suffixes[0])
    (target / TABLE_FOLDER).mkdir(parents=True)
    for name, member in bundle.members if bundle else ():
        if not name.endswith("/.."):
            with archive.open(member) as packed:
                _copy(packed, target / name, unit, None, _allowance(path))


def _copy(stream: Any, path: Path, unit: Unit, compression: str | None, allowance: int) -> None:
    with path.open("wb") as target:
        while True:
            with _damage_named(unit.shown, compression or "zip"):
                block = stream.read(2**20)
            if not block:
                return
            target.write(block)
            if target.tell() > allowance:
                raise _too_large(unit.shown)


@contextmanager
def unpacking(folder: Path) -> Iterator[None]:
    """Closes the archives that are opened for unpacking into `folder` when the block ends."""
    try:
        yield
    finally:
        for archive in _open_archives.pop(folder, {}).values():
            archive.close()


def _zip(path: Path, folder: Path) -> zipfile.ZipFile:
    """The last few stay open, since reading the directory again for each member would take quadratic time."""
    with _opening:
        archives = _open_archives.setdefault(folder, {})
        archives[path] = archive = archives.pop(path, None) or zipfile.ZipFile(path)
        if len(archives) > _OPEN_ARCHIVES:
            del archives[next(iter(archives))]  # it closes once no thread reads from it
    return archive


@lru_cache(maxsize=4)
def _bundles_in(path: Path, folder: Path) -> dict[str, Bundle]:
    return find_bundles({name for name in _zip(path, folder).namelist() if not name.endswith("/")}, lambda _: False)


def _allowance(path: Path) -> int:
    return max(FREE_EXPANSION_BYTES, path.stat().st_size * MAX_EXPANSION)


def _too_large(name: str) -> UnreadableFile:
    return UnreadableFile(
        name,
        f"it unpacks to more than {MAX_EXPANSION:,} times its size or {MAX_ARCHIVE_MEMBERS:,} files, which is the "
        "limit. If that is really so, unpack it yourself and load the result.",
    )


@contextmanager
def _damage_named(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UnreadableFile(
            name, f"not a whole, unencrypted {kind} file ({error}). Fetch it again, or correct its suffix."
        ) from None
