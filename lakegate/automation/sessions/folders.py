"""A dataset's staging folder, on a disk or on S3."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lakegate.automation.settling import is_open_for_writing, is_path_settled
from lakegate.contracts.model import Mode
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.secrets import redact
from lakegate.lake.store import is_local
from lakegate.lake.workspace import Workspace
from lakegate.sources.receiving import sha256_of
from lakegate.sources.stamps import local_stamp

READY = "_READY"
REASON_SUFFIX = ".error"
MODES: dict[str, Mode] = {"overwrite": "overwrite", "merge": "append", "append": "append"}
_LONGEST_NAME = 200
_NAMED_MODE = re.compile(r"""\{?\s*(?:["']?mode["']?\s*[:=]\s*)?["']?(\w*)["']?\s*\}?""")

Inventory = dict[str, str]
"""Each file's stamp, by its path inside a session."""


class ChangedAfterReading(Exception):
    """Its argument is the file's path inside the session."""


def is_session_name(name: str) -> bool:
    """The name of one visible folder, which therefore cannot lead out of the staging folder."""
    plain = name.isprintable() and not set(name) & set("/\\") and not name.startswith(".")
    return plain and 0 < len(name.encode()) <= _LONGEST_NAME


def checked_name(name: str) -> str:
    if not is_session_name(name):
        raise UsageError(f"{name[:80]!r} cannot name a session. Give the name of one folder, with no / or leading dot.")
    return name


class StagingFolder:
    def __init__(self, workspace: Workspace, dataset: str) -> None:
        url = f"{workspace.staging.rstrip('/')}/{dataset}"
        self.store = workspace.store
        self.url = str(Path(url).resolve()) if is_local(url) else url

    def create(self) -> None:
        """So that people see where to drop files. An object store has no folders to make."""
        if is_local(self.url):
            with suppress(OSError):
                Path(self.url).mkdir(parents=True, exist_ok=True)

    def session(self, name: str) -> str:
        return f"{self.url}/{checked_name(name)}"

    def entries(self) -> tuple[list[str], list[str]]:
        """The names of its sessions and of its loose files. A link is no session: clearing it would reach outside."""
        found = []
        with suppress(FileNotFoundError, NotADirectoryError):
            found = self.store.filesystem(self.url).ls(f"{self.url}/", detail=True)
        inside = [entry for entry in found if not self.url.endswith(f"://{entry['name'].rstrip('/')}")]
        folders = [Path(e["name"]).name for e in inside if e["type"] == "directory"]
        files = [Path(entry["name"]).name for entry in inside if entry["type"] != "directory"]
        return sorted(filter(is_session_name, folders)), sorted(files)

    def has(self, name: str) -> bool:
        return name in self.entries()[0]

    def is_ready(self, name: str) -> bool:
        return self.store.exists(f"{self.session(name)}/{READY}")

    def marked_mode(self, name: str) -> Mode | None:
        """The mode that the session's marker names, if it has a marker that does."""
        url = f"{self.session(name)}/{READY}"
        text = self.store.read(url).decode("utf-8-sig", "replace").strip().lower() if self.is_ready(name) else ""
        named = _NAMED_MODE.fullmatch(text[:200])
        if not named or (named[1] and named[1] not in MODES):
            raise LakegateError(f"{url} names no mode. Leave it empty, or write one of {', '.join(MODES)} in it.")
        return MODES.get(named[1])

    def inventory(self, name: str) -> Inventory:
        """Every file of a session, hidden ones too. Links are listed and not followed."""
        top = self.session(name)
        if not is_local(top):
            found = self.store.find(f"{top}/")
            return {
                url[len(top) + 1 :]: f"{details.get('ETag')}:{details.get('LastModified')}" for url, details in found
            }
        stamps = {}
        for folder, folders, files in os.walk(top):
            for path in (Path(folder, entry) for entry in (*folders, *files)):
                with suppress(FileNotFoundError):
                    if path.is_symlink() or not path.is_dir():
                        stamps[str(path.relative_to(top))] = local_stamp(path.lstat())
        return stamps

    def unsettled(self, name: str) -> list[str]:
        """The files that may still be being written. On S3 there are none, since an object appears whole."""
        top = self.session(name)
        return sorted(at for at in self.inventory(name) if not is_path_settled(Path(top, at))) if is_local(top) else []

    def clear(self, name: str, kept: Inventory, hashes: Mapping[str, str]) -> list[str]:
        """Removes the `kept` files and the folders that this empties, and returns the files that came later.

        Raises ChangedAfterReading, and removes no more, as soon as one is found to have changed.
        """
        top, now = self.session(name), self.inventory(name)

        def require_unchanged(path: str) -> None:
            if path in changed or (is_local(top) and self._is_rewritten(Path(top, path), kept[path], hashes.get(path))):
                raise ChangedAfterReading(path)

        changed, present = changed_since(kept, now), sorted(now.keys() & kept.keys() - {READY})
        for path in present:
            with suppress(FileNotFoundError):
                require_unchanged(path)
        # The marker goes first, so that whatever is left cannot start as a session of its own.
        for path in (*now.keys() & {READY}, *present):
            with suppress(FileNotFoundError):
                if path != READY:  # again, since clearing a large folder takes time
                    require_unchanged(path)
                self.store.filesystem(top).rm_file(f"{top}/{path}")
        if is_local(top):
            for folder, _, _ in os.walk(top, topdown=False):
                with suppress(OSError):
                    Path(folder).rmdir()
        elif not self.inventory(name):  # some tools make an empty object for each folder
            filesystem = self.store.filesystem(top)
            for marker in filesystem.find(f"{top}/"):
                filesystem.rm_file(marker)
        return sorted(self.inventory(name))

    def _is_rewritten(self, file: Path, stamp: str, sha256: str | None) -> bool:
        now = local_stamp(file.lstat())
        if now.rpartition(":")[0] != stamp.rpartition(":")[0]:
            return True
        if file.is_symlink() or not file.is_file():
            return False
        # A copy can keep the size and the modified time. Only the content tells that from a removed hard link.
        is_other = now != stamp and sha256 is not None and sha256_of(self.store, str(file)) != sha256
        return is_other or is_open_for_writing(file)

    def leave_reason(self, name: str, reason: str) -> None:
        with suppress(OSError):  # the status has the reason too, and the staging folder may be read-only
            self.store.write(f"{self.url}/{name}{REASON_SUFFIX}", f"{redact(reason)}\n".encode())

    def remove_reason(self, name: str) -> None:
        if f"{name}{REASON_SUFFIX}" in self.entries()[1]:
            self.store.remove(f"{self.url}/{name}{REASON_SUFFIX}")


def changed_since(kept: Inventory, now: Inventory) -> set[str]:
    """A stamp's last part is left out: it is the change time, which removing one hard link moves for the others."""
    before = {path: stamp.rpartition(":")[0] for path, stamp in kept.items()}
    return {path for path, stamp in now.items() if path != READY and before.get(path) != stamp.rpartition(":")[0]}
