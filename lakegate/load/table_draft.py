"""A table as its contract and its files call for it: the columns that files are read by, and the table they make."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from lakegate.commit.definition import Definition
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.reading import ReadWith
from lakegate.conform.column import Column
from lakegate.conform.draft import Draft
from lakegate.conform.dropped_rows import DroppedRows
from lakegate.conform.masks import MaskKey
from lakegate.conform.recipe import Recipe
from lakegate.contracts.columns import VALUE_SETTINGS, ColumnContract
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import LINEAGE, POSITION, SOURCE_DATE, SOURCE_ITEM, fold
from lakegate.contracts.types import spell
from lakegate.errors import LakegateError
from lakegate.lake.parts import field_id
from lakegate.lake.schemas import Wanted, evolved
from lakegate.load.drafting import annotated, is_undrafted
from lakegate.load.senders import Senders
from lakegate.load.shaped_columns import with_inherited
from lakegate.readers.chunks import DeclaredTable
from lakegate.sources.opening import Opener, Sample

_LINEAGE_TYPES = dict(zip(LINEAGE, (pa.string(), pa.string(), pa.int64(), pa.date32(), pa.int32()), strict=True))


@dataclass(frozen=True, eq=False)
class TableDraft:
    dataset: Dataset
    name: str
    contract: TableContract
    """Its columns are those known before any file is read; `draft` has them as they are now."""
    live: LiveFiles
    ledger: Ledger
    opener: Opener
    draft: Draft
    mask_key: MaskKey | None
    declared: DeclaredTable | None
    samples: Sequence[Sample]
    dropped_rows: DroppedRows | None
    parent: "TableDraft | None"
    """For a list's table."""
    senders: Senders

    @property
    def root(self) -> "TableDraft":
        """The table that the files are given to."""
        return self.parent.root if self.parent else self

    @property
    def positions(self) -> dict[str, str]:
        """The columns that tell the rows of one line apart, each under its name in the tables of this one's lists."""
        if not self.parent:
            return {}
        return {name: name for name in self.parent.positions} | {f"{self.name}{POSITION}": POSITION}

    @property
    def handed_down(self) -> dict[str, str]:
        """All the columns that those tables get from this one."""
        keys = [*(self.parent.handed_down if self.parent else ()), *self.contract.key]
        drafted = {column.name for column in self.draft.columns()}
        return {name: name for name in keys if name in drafted} | self.positions

    def handing_down(self, contract: TableContract, ledger: Ledger) -> TableContract:
        """The contract of one of its lists' tables, which reads the same files in the same way."""
        former = ledger.commit.inherited if ledger.commit else ()
        contract = with_inherited(contract, self.draft.contracts(), self.handed_down, former)
        return contract.model_copy(update={"reader": self.contract.reader})

    @property
    def purged_columns(self) -> list[str]:
        purged, columns = self.ledger.commit.purged_columns if self.ledger.commit else (), self.contract.columns
        return [name for name in purged if name in columns and columns[name].mask == "drop"]

    @property
    def identifier(self) -> str:
        return self.dataset.identifier(self.name)

    @property
    def drafting(self) -> bool:
        """Nothing has stated its columns yet, so there is nothing to drift from."""
        return is_undrafted(self.contract, self.live.table, self.parent.handed_down if self.parent else ())

    @property
    def may_show_masked(self) -> bool:
        """A table that the contract lacks may be a misnamed file of one with masks."""
        return self.dataset.contract.has_masks and self.name not in self.dataset.contract.tables

    def columns(self, sparse: Iterable[str] = (), with_nulls: Collection[str] = ()) -> dict[str, ColumnContract]:
        """As the contract is to state them. A key is required where the first files have it in every row."""
        columns, declared = self.draft.contracts(sparse), self.declared
        primary = self.draft.named(declared.key) if declared else ()
        required = [name for name in self.contract.key if name in primary or name not in with_nulls]
        return annotated(columns, declared, required) if self.drafting else columns

    def recipe(self, read_with: ReadWith) -> Recipe:
        """For the files that were read with those settings."""
        contract, parent = self.contract, self.parent
        above, inherited = (parent.recipe(read_with), parent.handed_down) if parent else (None, {})
        stated_in, columns = f"{self.dataset.shown_path}: tables.{self.name}", self._columns_under(read_with)
        conventions = read_with.in_force if self.senders.conventions else None
        return Recipe(
            stated_in, columns, contract.unpivot, contract.where, contract.parent, above, inherited, conventions
        )

    def _columns_under(self, read_with: ReadWith) -> tuple[Column, ...]:
        is_common = self.senders.common_reader == self.contract.reader == read_with.reader
        if is_common and not (read_with.columns or read_with.conventions):
            return self.draft.columns()
        then = read_with.applied_to(self.contract.model_copy(update={"columns": self.draft.contracts()}))
        return tuple(
            _read_like(column, Column.of(column.name, then.columns[column.name], then.reader))
            for column in self.draft.columns()
        )

    @property
    def definition(self) -> Definition:
        """The table that the draft calls for."""
        return self._defined[0]

    @property
    def fits(self) -> bool:
        """Whether the table's data files have the types and partitions of `definition`."""
        return self._defined[1]

    @cached_property
    def _defined(self) -> tuple[Definition, bool]:
        table, contract = self.live.table, self.contract
        columns = contract.model_copy(update={"columns": self.columns()}).stored_columns
        current = table.schema() if table else None
        present = set(current.column_names) if current else set()
        wanted = []
        for name, column in columns.items():
            former = next((old for old in map(fold, column.aliases) if old in present and old not in columns), None)
            wanted.append(Wanted(name, column.dtype, column.description, None if name in present else former))
        arranged_by = [*contract.key, *contract.sort_by, *(field.column for field in contract.partition_fields)]
        was_dated = table is None and any(entry.unit.date for entry in self.ledger.entries)
        is_dated = SOURCE_DATE in (*arranged_by, *present, *contract.names_in_rules, *contract.scope) or was_dated
        is_mapped = self.opener.mappers.gives_items if self.opener.mappers else False
        has_items = contract.reshapes or is_mapped or (SOURCE_ITEM in present and bool(self.dataset.contract.profile))
        is_needed = {SOURCE_DATE: is_dated, SOURCE_ITEM: has_items}
        wanted += [Wanted(POSITION, pa.int32())] * bool(contract.parent)
        wanted += [Wanted(name, dtype) for name, dtype in _LINEAGE_TYPES.items() if is_needed.get(name, True)]
        self._check_layout({column.name: column.dtype for column in wanted}, arranged_by)
        schema, retyped = evolved(current, table.metadata.last_column_id if table else 0, wanted)
        definition = Definition(schema, contract.partition_fields, contract.sort_by)
        definition = definition.following(table, self.ledger.commit)
        retypes = not all(name in self.draft.blank and self._is_empty(name) for name in retyped)
        return definition, not (retypes or definition.repartitions(table))

    def _is_empty(self, column: str) -> bool:
        """By the data files' statistics. A file that has some, but none for the column, is older than it."""
        identity = field_id(self.live.schema.field(column))
        return all(
            part.nulls and part.nulls.get(identity, part.rows) == part.rows and identity not in part.constants
            for part in self.live.parts
        )

    def _check_layout(self, types: dict[str, pa.DataType], arranged_by: Sequence[str]) -> None:
        contract, where = self.contract, f"Correct it in {self.dataset.shown_path} or on the command line."
        named = [*arranged_by, *filter(None, [contract.latest_by])]
        for name in (*named, *(name for gate in contract.gates for name in gate.subjects)):
            if name not in types:
                raise LakegateError(f"{self.identifier} has no column {name}; it has {', '.join(types)}. {where}")
            if name in named and pa.types.is_nested(types[name]):
                raise LakegateError(f"{self.identifier}: {name} is nested, so it cannot be a key or order. {where}")
        readable = [*types, *contract.masks]
        for name in sorted(contract.names_in_rules.difference(readable)):
            raise LakegateError(
                f"{self.identifier} has no column {name} for its `where` or expression to read; it has "
                f"{', '.join(types)}. Text goes in 'single quotes'. {where}"
            )
        for column, transform in contract.partition_fields:
            dtype = types[column]
            moment = pa.types.is_timestamp(dtype) or (pa.types.is_date(dtype) and transform != "hour")
            if pa.types.is_floating(dtype) if transform == "identity" else not moment:
                raise LakegateError(
                    f"{self.identifier} cannot be partitioned by {transform} of {column}, a {spell(dtype)}. {where}"
                )


def _read_like(column: Column, other: Column) -> Column:
    """With the other's value settings, and so for their nested fields."""
    theirs = {field.name: field for field in other.fields}
    fields = tuple(_read_like(field, theirs.get(field.name, field)) for field in column.fields)
    return replace(column, fields=fields, **{setting: getattr(other, setting) for setting in VALUE_SETTINGS})
