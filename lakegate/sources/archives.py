"""Takes gzip, zstd, bzip2, xz and zip off a file, within the limits on expansion.

In some formats a table is a folder of files. It is hashed and kept in bronze as one zip, which is called a bundle.
"""

import bz2
import gzip
import hashlib
import lzma
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import IO, Any, NamedTuple

import pyarrow as pa

from lakegate.errors import UnreadableFile
from lakegate.limits import FREE_EXPANSION_BYTES, MAX_ARCHIVE_MEMBERS, MAX_EXPANSION
from lakegate.readers.formats import FORMATS
from lakegate.readers.journals import JOURNAL_SUFFIXES, apply_journals, may_have_journal
from lakegate.small_files import first_bytes
from lakegate.sources.paths import split_name
from lakegate.sources.units import Unit

_TABLE_FOLDER = "table"
_GZIP = b"\x1f\x8b\x08"
Members = tuple[tuple[str, str], ...]
"""Each file's name in the bundle, and its path."""
_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda packed: pa.CompressedInputStream(pa.PythonFile(packed, "r"), "zstd"),
}
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_OPEN_ARCHIVES = 4
_open_archives: dict[Path, dict[Path, zipfile.ZipFile]] = {}
_opening = Lock()


class Bundle(NamedTuple):
    folder: str
    marker: str
    """The path of the file that marks the folder as a table."""
    members: Members


def find_bundles(paths: Collection[str], exists: Callable[[str], bool]) -> dict[str, Bundle]:
    """The tables among `paths`, each under its folder's path with its format's suffix."""
    bundles = {}
    for kind in (kind for kind in FORMATS.values() if kind.folder_marker):
        markers = {path.rpartition("/")[0]: path for path in paths if path.rpartition("/")[2] == kind.folder_marker}
        files = {
            folder: kind.module.shared_files(folder, lambda path: path in paths or ("/" in path and exists(path)))
            for folder in markers
        }
        for path in paths if markers else ():
            folder, _, name = path.rpartition("/")
            if folder in markers:
                files[folder][f"{_TABLE_FOLDER}/{name}"] = path
        for folder, marker in markers.items():
            bundles[folder + kind.suffixes[0]] = Bundle(folder, marker, tuple(sorted(files[folder].items())))
    return bundles


def write_bundle(members: Iterable[tuple[str, Path]], path: Path) -> None:
    """An uncompressed zip without times or owners, so that the same files give the same bytes anywhere."""
    with zipfile.ZipFile(path, "w") as bundle:
        for name, member in members:
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3
            with member.open("rb") as source, bundle.open(entry, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target, 2**20)


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def zip_members(unit: Unit, path: Path, folder: Path) -> list[str]:
    """The files in a zip, with each table that is a folder as one."""
    path, location = _without_unnamed_gzip(unit, path, folder), unit.location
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


def has_unnamed_gzip(unit: Unit, path: Path) -> bool:
    """Whether the file is gzip and its name does not say so, as with an object that has `Content-Encoding: gzip`."""
    return _is_gzip(path, unit.sha256) and split_name(unit.name)[2] != "gzip"


@lru_cache(maxsize=4096)
def _is_gzip(path: Path, sha256: str) -> bool:
    """The hash tells apart what a path has held."""
    return first_bytes(path, len(_GZIP)) == _GZIP


def _without_unnamed_gzip(unit: Unit, path: Path, folder: Path) -> Path:
    if not has_unnamed_gzip(unit, path):
        return path
    return _once(folder, unit.sha256, lambda target: _copy(path.open("rb"), target, unit, "gzip", _allowance(path)))


def unpacked(unit: Unit, path: Path, folder: Path) -> Path:
    """The unit's file as its reader wants it: `path` itself, or a copy in `folder` that later calls share."""
    path = _without_unnamed_gzip(unit, path, folder)
    if not is_packed(unit):
        return path
    unpack = _unpack_bundle if FORMATS[unit.format].folder_marker else _unpack_file
    return _once(folder, f"{unit.sha256}/{unit.member}", lambda target: unpack(unit, path, folder, target))


def _once(folder: Path, key: str, write: Callable[[Path], None]) -> Path:
    # Never a member's own name, which could point anywhere.
    target = folder / "unpacked" / hashlib.sha256(key.encode()).hexdigest()
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    write(partial := target.with_name(uuid.uuid4().hex))
    with suppress(OSError):  # another thread was first with the same folder
        partial.rename(target)
    return target


def _unpack_file(unit: Unit, path: Path, folder: Path, target: Path) -> None:
    compression, allowance = split_name(unit.member or unit.name)[2], _allowance(path)
    if not unit.member:
        _copy(path.open("rb"), target, unit, compression, allowance)
        return
    with _damage_named(unit.shown, "zip"):
        archive = _zip(path, folder)
    if compression:  # members share the archive's allowance, or each could be a small bomb
        allowance = max(archive.getinfo(unit.member).compress_size * MAX_EXPANSION, allowance // len(archive.filelist))
    _copy(_member(archive, unit.member, unit), target, unit, compression, allowance)
    if may_have_journal(target):
        suffixes = [suffix for suffix in JOURNAL_SUFFIXES if unit.member + suffix in archive.namelist()]
        for suffix in suffixes:
            _copy(_member(archive, unit.member + suffix, unit), Path(f"{target}{suffix}"), unit, None, allowance)
        if suffixes:
            apply_journals(target, unit.shown)


def _unpack_bundle(unit: Unit, path: Path, folder: Path, target: Path) -> None:
    with _damage_named(unit.shown, f"{unit.format} bundle"):
        archive = _zip(path, folder)
    bundle = _bundles_in(path, folder).get(unit.member or _TABLE_FOLDER + FORMATS[unit.format].suffixes[0])
    (target / _TABLE_FOLDER).mkdir(parents=True)
    for name, member in bundle.members if bundle else ():
        if not name.endswith("/.."):
            _copy(_member(archive, member, unit), target / name, unit, None, _allowance(path))


def _member(archive: zipfile.ZipFile, name: str, unit: Unit) -> IO[bytes]:
    with _damage_named(unit.shown, "zip"):
        return archive.open(name)


def _copy(packed: IO[bytes], path: Path, unit: Unit, compression: str | None, allowance: int) -> None:
    with packed, path.open("wb") as target:
        stream = _OPENERS[compression](packed) if compression else packed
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
