"""Which source files are new, changed or gone, since the last run or since the manifest was written."""

from collections.abc import Collection, Iterable
from pathlib import Path

import duckdb

from lakegate.gates.results import counted
from lakegate.index.checkpoints import held_files
from lakegate.index.database import Database
from lakegate.index.manifest import Manifest, checksums, listed_hashes, read_manifest, records_checksum
from lakegate.index.report import IndexReport
from lakegate.sources.profiles.tasks import CorpusFile


class Drift:
    """It is made before a run, and compares after it."""

    def __init__(self, database: Database, report: IndexReport, listed: Iterable[tuple[str, str]], root: Path) -> None:
        earlier, held = read_manifest(Path(report.manifest)), held_files(database)
        self._report, self._held, self._readable = report, held, earlier is not None
        # The manifest may be older than the index, or be that of an index on someone else's machine.
        self._stated = listed_hashes(earlier) if earlier else {}
        files = (file for source in (earlier or {}).get("sources", ()) for file in source.get("files", ()))
        self._gone_before = {file["path"] for file in files if file.get("gone")}
        unseen = (held.keys() | self._stated.keys()).difference(listed)
        self.gone = {path for source, path in unseen if source not in database.exported and not (root / path).exists()}
        self.edited: dict[str, str] = {}
        """The tables that someone changed since the manifest was written, with the checksums that it states."""
        if (
            earlier
            and earlier.get("duckdb") == duckdb.__version__
            and earlier.get("records_checksum") == records_checksum(database)
        ):
            stated = earlier["table_checksums"]
            self.edited = {
                name: stated[name] for name, now in checksums(database).items() if stated.get(name, now) != now
            }

    def removals(self, database: Database, pruned: Collection[str]) -> list[CorpusFile]:
        """The gone files whose rows go, each as a new version without rows or hash.

        They are those of the `pruned` sources, and those that were only renamed, whose rows are now there twice.
        """
        now = held_files(database) if self.gone else {}
        added = {(file[0], sha256) for file, (_, sha256) in now.items() if sha256 and file not in self._held}
        return [
            CorpusFile(number, source, path, "", 0, known_sha256=sha256)
            for (source, path), (number, sha256) in self._held.items()
            if path in self.gone and (source in pruned or (source, sha256) in added)
        ]

    def compare(self, contents: Manifest) -> bool:
        """Fills in the report. Returns whether the sources have drifted from the earlier manifest."""
        report, now = self._report, listed_hashes(contents)
        before = {file: sha256 for file, (_, sha256) in self._held.items()}
        versions = (*before.items(), *self._stated.items())
        report.added = sorted({path for _, path in now.keys() - before.keys() - self._stated.keys()})
        report.changed = sorted({file[1] for file, sha256 in versions if sha256 and now.get(file, sha256) != sha256})
        report.gone = sorted(self.gone)
        if kept := self.gone & {path for _, path in now}:
            report.warnings.append(
                f"The index has the rows of {counted(len(kept), 'file')} now gone. --prune removes them."
            )
        contents["table_checksums"] |= self.edited
        report.warnings += [
            f"{table} was edited outside lakegate. --force makes its rows again." for table in self.edited
        ]
        return not self._readable or bool(self.gone - self._gone_before) or bool(self._stated.items() - now.items())
