"""Where an export goes and in which format. It appears whole or not at all, and takes no file's place unasked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lakegate.durable import flushed
from lakegate.errors import LakegateError, UsageError
from lakegate.export.package import RECEIPT
from lakegate.export.verify import files_in
from lakegate.lake.scratch import scratch_folder
from lakegate.proof.receipt import read_receipt

_SUFFIXES = {
    "csv": (".csv",),
    "parquet": (".parquet", ".pq"),
    "xlsx": (".xlsx",),
    "duckdb": (".duckdb", ".ddb", ".db"),
    "odcs": (".yaml", ".yml"),
}
_ALWAYS_ONE_FILE = ("duckdb", "odcs")


@dataclass(frozen=True)
class Destination:
    path: Path
    format: str
    is_folder: bool
    replaces: bool

    @classmethod
    def of(cls, text: str, stated: str | None, force: bool) -> "Destination":
        if "://" in text or text in ("", "-"):
            raise UsageError(f"--to {text}: give the path of a file or folder on this machine.")
        path, stated = Path(text).expanduser(), stated and stated.lower()
        if stated not in (None, *_SUFFIXES):
            raise UsageError(f"--format {stated}: use one of {', '.join(_SUFFIXES)}.")
        suffix = "" if text.endswith("/") or path.is_dir() else path.suffix.lower()
        named = next((name for name, suffixes in _SUFFIXES.items() if suffix in suffixes), None)
        if stated and named not in (None, stated):
            raise UsageError(f"{text} is named as {named}, and --format is {stated}. Change one of them.")
        if not named and suffix[1:].isalpha():
            known = ", ".join(suffixes[0] for suffixes in _SUFFIXES.values())
            raise UsageError(f"{text}: lakegate writes no {suffix} files. Use one of {known}, or end a folder with /.")
        if stated in _ALWAYS_ONE_FILE and (text.endswith("/") or path.is_dir()):
            raise UsageError(f"--format {stated} writes one file. Name it, as in {path / 'x'}{_SUFFIXES[stated][0]}.")
        target = cls(path, named or stated or "csv", not named and stated not in _ALWAYS_ONE_FILE, force)
        target.require_free()
        return target

    def require_free(self) -> None:
        if not os.path.lexists(self.path) or (self.path.is_dir() and not any(self.path.iterdir())):
            return
        if self.is_folder and not self._is_an_export():
            raise UsageError(f"{self.path} exists, and is not only an earlier export. Name a new or empty folder.")
        if not self.replaces:
            raise UsageError(f"{self.path} exists. Name another, or pass --force to replace it.")

    def _is_an_export(self) -> bool:
        with suppress(LakegateError):
            exported = read_receipt(self.path / RECEIPT).exported
            return bool(exported) and files_in(self.path) <= exported.keys()
        return False

    @contextmanager
    def written(self) -> Iterator[Path]:
        """Gives the path to write to, which then takes the target's place."""
        path = self.path.resolve()
        with scratch_folder(path.parent) as folder:
            with flushed(draft := folder / "new"):
                yield draft
            self.require_free()
            path.parent.mkdir(parents=True, exist_ok=True)
            if self.is_folder and path.exists():
                path.rename(folder / "old")
            elif self.format == "duckdb":  # DuckDB would replay it over the new file
                path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
            draft.replace(path)
