"""Works out what the arguments of `drop` stand for, and refuses what cannot be dropped."""

import glob
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from lakegate.commit.dropped import digest
from lakegate.commit.entries import Entry
from lakegate.commit.expiry import may_delete
from lakegate.commit.former import former_entries, listed_records
from lakegate.commit.originals import Originals
from lakegate.commit.rivals import Seen
from lakegate.contracts.expressions import names_in
from lakegate.contracts.files import Dataset
from lakegate.contracts.gate_specs import Sql
from lakegate.contracts.mistakes import validating
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import LINEAGE, NANOS_SUFFIX, bare, fold, identity
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.duck import words_of
from lakegate.lake.workspace import Workspace
from lakegate.load.open_dataset import OpenDataset, open_dataset
from lakegate.proof.inventory import LedgeredTable, identifiers_named, ledgered_tables, with_followers
from lakegate.readers.chunks import missing_comment
from lakegate.readers.formats import MAPPED
from lakegate.sources.units import Unit, exact_or_pattern

_ESCAPED = re.compile(r"\[([*?[])]")


@dataclass(frozen=True)
class DropRequest:
    name: str
    column: str | None = None
    file: str | None = None
    where: str | None = None
    purging: bool = False


@dataclass(frozen=True)
class DropSelection:
    dataset: Dataset
    tables: Sequence[LedgeredTable]
    """With the tables that follow them, and with those that are dropped already."""
    column: str | None = None
    file: str | None = None
    where: str | None = None
    purging: bool = False
    former: Mapping[str, Sequence[Entry]] = field(default_factory=dict)
    """For a purge, by table: the files that it was once given, and that its ledger does not have."""

    @property
    def main(self) -> LedgeredTable:
        return next(table for table in self.tables if not table.commit.follows)

    @property
    def what(self) -> str:
        names = [table.shown for table in self.tables if not table.commit.follows or table is self.tables[0]]
        parts = {
            "the column {} of ": self.column,
            "the files {} in ": self.file and _ESCAPED.sub(r"\1", self.file),
            "the rows with {} in ": self.where,
        }
        part = "".join(words.format(value) for words, value in parts.items() if value)
        return part + (", ".join(names) or f"nothing more in {self.dataset.namespace}")

    @property
    def fact(self) -> str:
        """For the ledger. A pattern can itself be personal, so only its digest is kept."""
        if self.file:
            return f"files #{digest(self.file)[:12]}"
        return f"column {self.column}" if self.column else "rows" if self.where else "table"

    def facts(self, table: LedgeredTable, kind: str) -> dict[str, Any]:
        """For the record of a commit. A dropped table stays dropped."""
        stays_dropped = table.commit.dropped == "table" and self.fact != "table"
        what = {"dropped": "table", "part": self.fact} if stays_dropped else {"dropped": self.fact}
        return {"kind": kind, "column": self.column, **what}

    @property
    def seen(self) -> Seen:
        return {table.identifier: table.table for table in self.tables}

    def opened(self, workspace: Workspace) -> AbstractContextManager[OpenDataset]:
        maps = any(entry.unit.format == MAPPED for table in self.tables for entry in self.entries_of(table))
        return open_dataset(workspace, self.dataset, maps=maps, writes=True)

    def columns_of(self, table: LedgeredTable) -> tuple[str, ...]:
        """The column with its companions, in a table or in its history."""
        main = next((one for one in self.tables if one.name == table.commit.history_of), table)
        return with_companions(self.column, main.contract) if self.column else ()

    def entries_of(self, table: LedgeredTable) -> list[Entry]:
        return [*table.ledger.entries, *self.former.get(table.name, ())]

    @property
    def followed(self) -> set[str]:
        """The tables whose history is being kept."""
        contract = self.dataset.contract
        return {name for name, table in (contract.tables | contract.dropped).items() if table.history}

    def concerns(self, entry: Entry) -> bool:
        """Another delivery that merely has the same content as a named file is not concerned."""
        if not self.file or self._is_named(entry):
            return True
        return (entry.state == "copy" or not entry.accepted) and entry.unit in self._copies

    def _is_named(self, entry: Entry) -> bool:
        return not entry.purged and (entry.label == self.file or entry.unit.matches(self.file or ""))

    @cached_property
    def _copies(self) -> set[Unit]:
        """The skipped copies that lose their original, and would be loaded in its place."""
        copies = set()
        for entries in map(self.entries_of, self.tables):
            going = Originals(entry.unit for entry in entries if self._is_named(entry))
            staying = Originals(entry.unit for entry in entries if entry.stands and not self._is_named(entry))
            units = (entry.unit for entry in entries if not entry.counts)
            copies |= {unit for unit in units if going.of(unit) and not staying.of(unit)}
        return copies


def with_companions(column: str, contract: TableContract) -> tuple[str, ...]:
    """With those that a reader makes of it: its nanoseconds, and the codes of a statistical file's missing values."""
    header = (column in contract.columns and contract.columns[column].header) or column
    codes = (name for name, one in contract.columns.items() if one.description == missing_comment(header))
    return column, column + NANOS_SUFFIX, *codes


def select(workspace: Workspace, request: DropRequest) -> DropSelection:
    column, file, where, purging = request.column, request.file, request.where, request.purging
    parts = {
        flag: value for flag, value in {"column": column, "file": file, "where": where}.items() if value is not None
    }
    if len(parts) > 1:
        raise UsageError("Choose one of --column, --file and --where.")
    for flag in (flag for flag, value in parts.items() if not value.strip()):
        # An unset shell variable must not drop the whole table.
        raise UsageError(f"--{flag} is empty. Give it a value, or leave it out.")
    selection = replace(_named(workspace, request.name), purging=purging)
    if purging:
        records = listed_records(workspace.home(selection.dataset), "ledger")
        former = {one.name: former_entries(one.ledger, records.get(one.name, ())) for one in selection.tables}
        selection = replace(selection, former=former)
    if parts and selection.tables and (parent := selection.tables[0].commit.parent):
        raise _follows(selection.tables[0], selection.dataset.contract.root_of(parent))
    if parts:
        selection = replace(selection, tables=list(_holding_rows(selection)), file=file, where=where)
        selection = _of_column(selection, column) if column else _of_files(selection) if file else _of_rows(selection)
    for table in selection.tables if parts else ():
        is_stated = table.commit.history_of in selection.followed or table.name in selection.dataset.contract.tables
        if (main := table.commit.follows) and not is_stated and table.commit.dropped != "table":
            raise LakegateError(f"{table.shown} no longer follows {main}, and would keep these rows. Drop it first.")
    for table in selection.tables if purging else ():
        if not may_delete(table.table):
            raise LakegateError(f"{table.shown} has gc.enabled=false, so its files may not be deleted. Unset that.")
        if any(fold(key) == selection.column for entry in table.ledger.entries for key in entry.unit.added_columns):
            raise UsageError(f"{column} comes from the paths of the files of {table.shown}. Purge those with --file.")
    return selection


def _follows(table: LedgeredTable, root: str) -> UsageError:
    return UsageError(
        f"{table.shown} is made of the lists of {table.commit.parent}, which would keep the same values. Drop from "
        f"{root}, or give {table.name} a `where` or a `mask` in the contract."
    )


def _holding_rows(selection: DropSelection) -> Iterator[LedgeredTable]:
    """A dropped table has rows only in its past. The sweep of a standing table takes its dropped history along."""
    dropped = {table.name for table in selection.tables if table.commit.dropped == "table"}
    for table in selection.tables:
        if table.name not in dropped or (selection.purging and (table.commit.follows or table.name) in dropped):
            yield table


def _of_rows(selection: DropSelection) -> DropSelection:
    names = [table.name for table in selection.tables if not table.commit.follows]
    if len(names) != 1:
        example = f", such as {selection.dataset.name}.{names[0]}" if names else " that is loaded and not dropped"
        raise UsageError(f"--where is for one table. Name one{example}.")
    return selection


def _named(workspace: Workspace, name: str) -> DropSelection:
    catalog, datasets, name = workspace.catalog, workspace.datasets.all(), name.lower()
    meanings: dict[str, DropSelection] = {}
    for dataset in datasets:
        stated = [table for table in dataset.contract.dropped if f".{dataset.identifier(table)}".endswith(f".{name}")]
        named = [one for one in identifiers_named(catalog, name, True) if one.startswith(f"{dataset.namespace}.")]
        whole = name in (dataset.short_name, dataset.namespace)
        tables = ledgered_tables(catalog, dataset.namespace, dropped=True) if whole or named else []
        tables = with_followers(tables, [table.name for table in tables])
        if whole:
            meanings[dataset.namespace] = DropSelection(dataset, tables)
        own = next((table.name for table in tables if table.identifier in named), stated[0] if stated else None)
        family = with_followers(tables, [own] if own else [])
        if own and not (whole and family == tables):
            meanings[dataset.identifier(own)] = DropSelection(dataset, family)
    if len(meanings) > 1:
        raise UsageError(f"{name} could be {' or '.join(meanings)}. Give its full name.")
    if not meanings:
        raise UsageError(f"This project has no dataset or table {name}. `lakegate tables` lists the tables.")
    (selection,) = meanings.values()
    names = {table.name for table in selection.tables}
    for table in selection.tables:
        if (main := table.commit.history_of) in selection.followed - names:
            raise UsageError(
                f"{table.shown} follows {main}. Drop from {main}, or remove `history` from "
                f"{selection.dataset.shown_path} first."
            )
    return selection


def _of_files(selection: DropSelection) -> DropSelection:
    standing, pattern = selection.tables, selection.file or ""
    # A purge erases the files' names. The ledger then tells that this one is being run again.
    facts = {t.name: {commit.part or commit.dropped for _, commit in t.ledger.history()} for t in standing}
    exact = replace(selection, file=glob.escape(pattern))
    units = (entry.unit for table in standing for entry in selection.entries_of(table))
    shown = (name for unit in units for name in (unit.shown, unit._replace(part="").shown))
    if any(exact.fact in found for found in facts.values()) or exact_or_pattern(pattern, shown) != pattern:
        selection = exact
    names = {table.name for table in standing if any(map(selection.concerns, selection.entries_of(table)))}
    names |= {name for name, found in facts.items() if selection.fact in found}
    if not names:
        known = [entry.unit.shown for table in standing for entry in table.ledger.entries if entry.has_file][:5]
        raise UsageError(f"--file {pattern} matches no loaded file. They have names such as {', '.join(known)}.")
    return replace(selection, tables=with_followers(standing, names))


def _of_column(selection: DropSelection, wanted: str) -> DropSelection:
    standing = [table for table in selection.tables if not table.commit.parent]
    for table in (table for table in selection.tables if table.commit.parent and wanted in table.contract.columns):
        if not any(wanted in other.contract.columns for other in standing):
            raise _follows(table, selection.dataset.contract.root_of(table.name))
    columns = [(name, column) for table in standing for name, column in table.contract.columns.items()]
    spelled = (name for name, column in columns if identity(wanted) == identity(bare(column.header or name)))
    name = wanted if wanted in dict(columns) else next(spelled, None)
    if name is None:
        known = ", ".join(dict(columns))
        problem = "says where a row came from, and must stay" if wanted in LINEAGE else f"is not one of {known}"
        raise UsageError(f"--column {wanted} {problem}.")
    names = {table.name for table in standing if name in table.contract.columns}
    for table in (table for table in standing if table.name in names):
        contract = selection.dataset.contract.tables.get(table.name) or table.contract
        others = {other: column for other, column in contract.stored_columns.items() if other != name}
        if not others:
            raise UsageError(f"{name} is the only column of {table.shown}. Drop the table instead.")
        layout = table.table.spec().fields, table.table.sort_order().fields
        if name in {table.table.schema().find_column_name(field.source_id) for fields in layout for field in fields}:
            raise UsageError(f"{table.shown} is partitioned or sorted by {name}. Change that and load it first.")
        rules = [contract.deleted_when or "", *(gate.query for gate in contract.gates if isinstance(gate, Sql))]
        remedy = f"Change that in {selection.dataset.shown_path} first."
        sql = (contract.where, *(column.expression for column in others.values()))
        used = [rule for rule in rules if name in words_of(rule)] + [
            one for one in sql if one and name in names_in(one)
        ]
        if used:
            raise UsageError(f"{table.shown} still needs {name}, for `{used[0]}`. {remedy}")
        lists = (one.parent for one in selection.dataset.contract.tables.values() if one.parent)
        if any((parent.table, parent.column) == (table.name, name) for parent in lists):
            raise UsageError(f"Another table is made of {table.shown}'s {name}. Drop that table first.")
        if contract.unpivot and name in contract.unpivot.made:
            raise UsageError(f"{table.shown} still needs {name}, for `unpivot`. {remedy}")
        with validating(f"{table.shown} still needs {name}", remedy):
            type(contract).model_validate(contract.model_dump(exclude_defaults=True) | {"columns": others})
    return replace(selection, tables=[t for t in standing if names & {t.name, t.commit.history_of}], column=name)
