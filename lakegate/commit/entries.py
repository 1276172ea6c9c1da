"""The ledger's records. docs/reference/storage.md describes how they are stored."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from lakegate.contracts.model import Mode
from lakegate.contracts.reader_settings import DateOrder
from lakegate.sources.units import PURGED, Unit

LEDGER_FORMAT = 3
READING_RULES = 2
"""Goes up with each release that reads some file differently under the same contract."""

State = Literal["held", "replaced", "copy", "unchanged", "absent", "declined", "undone", "dropped"]
"""held: loaded, and not since emptied. replaced: its rows are gone. copy: the table held this content already.
unchanged: a new version of an archive, database or workbook with the same rows for this table. absent: a new version
that lacks this member, part or page. declined: by --skip. undone: by a rollback. dropped: by `drop`."""


class Entry(NamedTuple):
    """One unit that a table was given. A later record with the same number takes its place."""

    number: int
    unit: Unit
    label: str
    """Its rows' `_source_file`. With the hash, it tells them from those of every other entry that `counts`."""
    slot: str
    """The location of the file that this is a version of: its own, unless it was delivered as a correction."""
    load_id: str
    state: State
    rows_read: int = 0
    rows_written: int = 0
    rows_rejected: int = 0
    rows_duplicate: int = 0
    rows_held: int = 0
    rejects: tuple[str, ...] = ()
    """Files in the store that hold its rejected rows and skipped lines, among others."""
    read_at: str = ""
    """When its file was read, in UTC to the microsecond. Of two versions of a file, the one read later is newer."""
    corrected: bool = False
    """A later version took its place, so it no longer counts as delivered."""
    overwritten: bool | None = False
    """An overwrite took some of its rows, which must never come back. None if that is not known."""
    whole: bool = False
    """Its delivery is the whole table, and so removes the keys that it lacks."""
    reading_rules: int = 0
    """The `READING_RULES` under which its rows were read."""
    read_with: str = "{}"
    """The settings under which they were read, as the JSON of a `ReadWith`."""
    on_duplicate: str = ""
    """`skip` or `replace`, if it was loaded under one of them."""
    by_flag: bool = False
    """That policy was chosen for its load, so an edit of the contract's does not reach it."""
    lines: str = ""
    """Where the table holds only some of its rows: the file in the store that says which."""
    lines_skipped: int = 0
    digests: tuple[str, ...] = ()
    """Once it is purged: all by which its file is known if it comes again."""

    @property
    def accepted(self) -> bool:
        return self.state not in ("declined", "undone", "dropped")

    @property
    def purged(self) -> bool:
        return self.unit.location == PURGED

    def as_dropped(self) -> "Entry":
        kept: dict[str, Any] = {"read_at": self.read_at, "read_with": self.read_with}
        return Entry(self.number, self.unit, self.label, self.slot, self.load_id, "dropped", **kept)

    @property
    def has_file(self) -> bool:
        """Bronze was given its unit."""
        return not self.purged and self.state not in ("declined", "absent")

    @property
    def is_current(self) -> bool:
        """It was neither taken back nor corrected, so the table may read it again."""
        return self.counts or (self.accepted and not self.corrected and self.state != "absent")

    @property
    def stands(self) -> bool:
        """It was loaded and has not been corrected, whether or not later rows have replaced its own."""
        return self.state in ("held", "replaced") and not self.corrected

    @property
    def counts(self) -> bool:
        """Its rows have a say in what the table holds. A whole delivery's have, even after it was corrected."""
        return self.stands or (self.whole and self.accepted)

    @property
    def skips_by_contract(self) -> bool:
        return self.on_duplicate == "skip" and not self.by_flag

    @property
    def lineage(self) -> tuple[str, str]:
        return self.label, self.unit.sha256

    @property
    def intact(self) -> bool:
        """The table holds every row that was not rejected."""
        return self.rows_held == self.rows_read - self.rows_rejected


@dataclass(frozen=True)
class Counts:
    rows_read: int = 0
    rows_written: int = 0
    rows_rejected: int = 0
    rows_duplicate: int = 0
    rows_replaced: int = 0
    lines_skipped: int = 0


def commit_time(previous: "Commit | None") -> str:
    """Now, or just after the table's previous commit if that was made by a clock that runs ahead."""
    now = datetime.now(UTC)
    if previous:
        now = max(now, datetime.fromisoformat(previous.at) + timedelta(microseconds=1))
    return now.isoformat(timespec="microseconds")


class Commit(BaseModel):
    """What one commit did to a table, and which files make up the ledger after it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = LEDGER_FORMAT
    kind: Literal["load", "rollback", "drop", "purge"] = "load"
    load_id: str
    at: str
    """UTC, to the microsecond. It orders commits across a dataset's tables."""
    user: str | None = None
    note: str | None = None
    decision: Literal["accept", "decline"] | None = None
    """For a load that settled a waiting file."""
    snapshot_id: int
    schema_id: int
    counts: Counts = Counts()
    rows_total: int = 0
    files: int = 0
    reloaded: bool = False
    arrived: int | None = None
    """How many of the `files` were new. None if that was not recorded."""
    dropped: str | None = None
    """For a drop or purge, and a rollback to one: `table`, `files`, `rows`, or `column` and its name."""
    part: str | None = None
    """The same, where it took only that from a table which stays dropped."""
    column: str | None = None
    """The column that it dropped or purged."""
    purged_columns: tuple[str, ...] = ()
    """Those that were purged and are still dropped."""
    dropped_rows: str | None = None
    """The file that tells the rows which `drop --where` took."""
    contract: dict[str, Any] = {}
    """The table's contract at this commit. The held rows are as its columns say."""
    mode: Mode = "append"
    path_date_order: DateOrder | None = None
    mask_key: str | None = None
    """The fingerprint of the key that its columns are hashed with."""
    filled: tuple[str, ...] = ()
    """The columns that have had a value."""
    tombstones: tuple[tuple[str, int], ...] = ()
    """The files that hold the rows which deleted a key, each with its length."""
    history_of: str | None = None
    """In the ledger of a history table: the name of the table whose history it is."""
    parent_ledger: str | None = None
    """In the ledger of a list's table: the commit record of its parent, by which that table's rows were read."""
    inherited: tuple[str, ...] = ()
    """There too: the columns that it has from its parent."""
    warned: dict[str, list[str]] | None = None
    """Each gate that the load failed without being refused, with the dates that failed it if they were judged apart."""
    figures: dict[str, dict[str, int | float]] = {}
    """What each gate counted in the load."""
    restores: str | None = None
    """For a rollback: the load's commit that it returned to, or None if it emptied the table."""
    undoes: tuple[str, ...] = ()
    """For a rollback: the loads that it took back."""
    previous: str | None = None
    segments: tuple[tuple[str, int], ...] = ()
    """Each file of entries, oldest first, with its length."""

    @property
    def brings_files(self) -> bool:
        return not self.reloaded if self.arrived is None else self.arrived > 0

    @property
    def parent(self) -> str | None:
        """The table of whose lists this one is made."""
        name: str | None = self.contract.get("parent", {}).get("table")
        return name

    @property
    def follows(self) -> str | None:
        """The table that this one is committed with."""
        return self.history_of or self.parent

    @property
    def shown_time(self) -> str:
        return datetime.fromisoformat(self.at).isoformat(timespec="seconds")
