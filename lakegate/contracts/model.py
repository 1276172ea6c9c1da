"""What a contract can say. The docstrings of its settings become docs/reference/settings.md."""

import re
from collections.abc import Collection, Iterable
from graphlib import CycleError
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from lakegate.contracts.api_settings import PARENT_VALUE, ApiSettings, EndpointSettings, Incremental
from lakegate.contracts.columns import ColumnContract, Texts
from lakegate.contracts.expressions import Expression, in_order, names_in
from lakegate.contracts.gate_specs import GateSpec, Names
from lakegate.contracts.mistakes import Misplaced
from lakegate.contracts.names import CAPTURE, LINEAGE, SOURCE_DATE, SOURCE_ITEM, fold
from lakegate.contracts.reader_settings import DateOrder, ReaderSettings
from lakegate.contracts.reshaping import Parent, Unpivot
from lakegate.contracts.yaml_files import Strict

Mode = Literal["append", "overwrite", "snapshot"]
OnChangedFile = Literal["fail", "replace", "append"]
OnDrift = Literal["fail", "evolve"]
OnDuplicate = Literal["fail", "skip", "replace"]

FORMAT_VERSION = 1
FREQUENCIES = {"on-demand": None, "on-arrival": None, "daily": "0 2 * * *", "weekly": "0 2 * * 1"}
REFUSED_TENANTS = ("staging", "marts")
STANDING_GATES = ("changed_files", "schema_drift", "rejected_rows", "nulls", "duplicates", "row_count", "deletions")
_OF_A_PARENT = (
    *("files", "source_table", "query", "endpoint", "api", "incremental", "reader", "scope", "senders"),
    *("mode", "on_changed_file", "on_duplicate", "latest_by", "deleted_when", "history"),
)
_SQL_CATALOGS = ("main", "memory", "system", "temp")
_CRON = re.compile(r"([\w*/,-]+ +){4}[\w*/,#-]+")
_TRANSFORMED = re.compile(r"(year|month|day|hour)\((.+)\)")


class PartitionField(NamedTuple):
    column: str
    transform: str

    @classmethod
    def parse(cls, text: str) -> "PartitionField":
        match = _TRANSFORMED.fullmatch(text)
        return cls(match[2].strip(), match[1]) if match else cls(text, "identity")

    def __str__(self) -> str:
        return self.column if self.transform == "identity" else f"{self.transform}({self.column})"


class Policies(Strict):
    """Set on a dataset, a table or one load; the narrowest that is set holds."""

    mode: Mode | None = None
    """`append` (the default) adds new files, `overwrite` replaces partitions, and `snapshot` mirrors exports."""
    on_changed_file: OnChangedFile | None = None
    """When a known file has new content: `fail` (the default), `replace` or `append`."""
    on_drift: OnDrift | None = None
    """When columns differ from the contract: `fail` (the default) or `evolve`."""
    on_duplicate: OnDuplicate | None = None
    """When rows share the key: `fail` (the default), `skip` or `replace`."""


class Provenance(Strict):
    """Goes into each table's metadata record; a table's own values win over the dataset's."""

    title: str | None = None
    """A name for people."""
    description: str | None = None
    """What it holds."""
    origin: str | None = None
    """Where the data comes from."""
    author: str | None = None
    """Who made the data."""
    version: str | None = None
    """The data's version."""
    contributors: Texts = ()
    """Who else had a part in it."""


class TableContract(Policies, Provenance):
    files: Texts = ()
    """Patterns such as `sales/*.csv`, `book.xlsx#Totals` or `{office}/*.csv`. `**` takes what no other table does."""
    source_table: str | None = None
    """Its name in the source's database, where that is not its own."""
    query: str | None = None
    """The SQL that gives its rows, where the source is a database."""
    endpoint: str | None = Field(None, min_length=1)
    """Its path below the source, where that is an API."""
    api: EndpointSettings = EndpointSettings()
    """Its own request and paging settings."""
    incremental: Incremental | None = None
    """Fetches only what is new."""
    reader: ReaderSettings = ReaderSettings()
    """How its files are read. What is not set is worked out from each file."""
    unpivot: Unpivot | None = None
    """Turns columns into rows."""
    parent: Parent | None = None
    """Makes its rows of a list in another table's rows."""
    where: Expression | None = None
    """A SQL condition. The other rows become skipped lines."""
    scope: Names = ()
    """Columns from a file's path. A delivery speaks only for their values."""
    senders: dict[str, ReaderSettings] = {}  # noqa: RUF012
    """Reader settings for each sender that needs its own. Join the values that name one with `/`."""
    key: Names = ()
    """The columns that identify a row. Nulls in them count as equal."""
    latest_by: str | None = None
    """The column whose greatest value wins among the rows of a key."""
    deleted_when: str | None = None
    """A SQL condition under which a row deletes its key."""
    history: bool = False
    """Keeps each version of each row in `<table>_history`. It needs `key`."""
    partition_by: Names = ()
    """Columns, `_source_date`, or `year(c)`, `month(c)`, `day(c)` and `hour(c)`."""
    sort_by: Names = ()
    """The columns by which each data file is sorted."""
    gates: tuple[GateSpec, ...] = ()
    """Further checks, and limits for the usual ones."""
    columns: dict[str, ColumnContract] = {}  # noqa: RUF012
    """A block for each column. `name: long` is short for `name: {type: long}`."""

    @model_validator(mode="before")
    @classmethod
    def _empty_block(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _require_folded(self.columns, "columns")
        uses: list[tuple[str, tuple[str | int, ...]]] = [(name, ("key",)) for name in self.key]
        for setting in ("history", "latest_by", "deleted_when"):
            if getattr(self, setting) and not self.key:
                raise Misplaced("this needs the table's `key`; add one", setting)
        uses += [(self.latest_by, ("latest_by",))] if self.latest_by else []
        uses += [(name, ("unpivot",)) for name in self.unpivot.made] if self.unpivot else []
        uses += [(name, ("scope",)) for name in self.scope]
        uses += [(name, ("sort_by",)) for name in self.sort_by]
        uses += [(field.column, ("partition_by",)) for field in self.partition_fields]
        uses += [(name, ("gates", place)) for place, gate in enumerate(self.gates) for name in gate.subjects]
        for name, keys in uses:
            if name in self.columns and self.columns[name].mask == "drop":
                raise Misplaced(f"{name} has `mask: drop`, so the table lacks it; `mask: hash` would keep it", *keys)
            self._require_column(name, keys)
        titles: set[str] = set()
        for place, gate in enumerate(self.gates):
            if gate.title in titles or (gate.title in STANDING_GATES and gate.title != gate.check):
                raise Misplaced(f"another gate is called {gate.title}; give this one its own name", "gates", place)
            titles.add(gate.title)
        return self

    def _require_column(self, name: str, keys: Iterable[str | int]) -> None:
        """A parent's key is not known here, so the load is the one to check a list's table."""
        unpivoted = (*self.unpivot.made, *map(fold, self.unpivot.keep)) if self.unpivot else ()
        if (
            self.states_columns
            and not self.parent
            and name not in (*self.columns, *LINEAGE, *unpivoted, *self.captures)
        ):
            raise Misplaced(f"{name} is not a column; the columns are {', '.join(self.columns)}", *keys)

    @model_validator(mode="after")
    def _sound_rules(self) -> Self:
        for name in sorted(names_in(self.where)) if self.where else ():
            self._require_column(name, ["where"])
        for name, column in self.columns.items():
            keys = ("columns", name, "expression")
            for other in sorted(column.inputs):
                self._require_column(other, keys)
                if other in self.masks and not column.mask:
                    raise Misplaced(f"{other} is masked, and this would show its values; mask {name} too", *keys)
        try:
            self.computed  # noqa: B018
        except CycleError as error:
            circle = error.args[1]
            problem = f"the expressions need each other ({' -> '.join(circle)}); change one"
            raise Misplaced(problem, "columns", circle[0], "expression") from None
        if self.senders and not self.scope:
            raise Misplaced("this needs the table's `scope`, whose values name the senders; add one", "senders")
        for sender in (sender for sender, reader in self.senders.items() if reader.format):
            raise Misplaced(
                "a file's format goes by its suffix, or by `reader`; remove it", "senders", sender, "format"
            )
        if self.unpivot and self.parent:
            raise Misplaced("a table has either `unpivot` or `parent`; remove one", "unpivot")
        return self

    @property
    def computed(self) -> list[str]:
        """The columns that have an expression, each after those that it reads."""
        return in_order({name: column.inputs for name, column in self.columns.items() if column.expression})

    def depending_on(self, names: Iterable[str]) -> set[str]:
        """The columns, and those whose expressions read them, at whatever remove."""
        found = set(names)
        for name in self.computed:
            found |= {name} if self.columns[name].inputs & found else set()
        return found

    def is_read(self, name: str) -> bool:
        """Whether a column takes its values from the files, and not only from other columns."""
        return not self.columns[name].expression or name in self.columns[name].inputs

    @property
    def names_in_rules(self) -> frozenset[str]:
        in_where = names_in(self.where) if self.where else frozenset()
        return in_where.union(*(column.inputs for column in self.columns.values()))

    def stated_for(self, sender: str | None) -> dict[str, Any]:
        """The sender's own reader settings."""
        own = (reader for name, reader in self.senders.items() if name.casefold() == sender)
        return next((reader.model_dump(exclude_defaults=True) for reader in own), {})

    @property
    def captures(self) -> list[str]:
        """The columns that `files` takes from paths."""
        return list(dict.fromkeys(name for pattern in self.files for name in CAPTURE.findall(pattern)))

    @property
    def has_senders(self) -> bool:
        return bool(set(self.scope) - {SOURCE_DATE} or self.captures)

    @property
    def by_line(self) -> "TableContract":
        """With only the columns that are the same in all the rows of a line, and the part of the key that tells it."""
        if not self.unpivot:
            return self
        varying = self.depending_on([*self.unpivot.made, SOURCE_ITEM])
        columns = {name: column for name, column in self.columns.items() if name not in varying}
        key = tuple(name for name in self.key if name not in self.unpivot.name)
        return self.model_copy(update={"columns": columns, "key": key if varying.isdisjoint(key) else ()})

    @property
    def reshapes(self) -> bool:
        """Whether one record can make several rows."""
        return bool(self.unpivot or self.parent)

    @model_validator(mode="after")
    def _sound_endpoint(self) -> Self:
        path = (self.endpoint or "").partition("?")[0]
        if "://" in path:
            raise Misplaced("write only the path below `source`, such as issues", "endpoint")
        if "{" in PARENT_VALUE.sub("", path).replace("${", ""):
            raise Misplaced("name a table and its column in the braces, as in {issues.number}", "endpoint")
        if len({table for table, _ in PARENT_VALUE.findall(self.endpoint or "")}) > 1:
            raise Misplaced("all the values must come from one table", "endpoint")
        if self.parent_table and self.incremental:
            raise Misplaced(
                f"this table is fetched whole for each row of {self.parent_table}; remove it", "incremental"
            )
        return self

    @property
    def parent_table(self) -> str | None:
        """The table for each of whose rows its endpoint is fetched."""
        found = PARENT_VALUE.search(self.endpoint or "")
        return found[1] if found else None

    @property
    def states_columns(self) -> bool:
        """Columns with a mask or a rule may be listed ahead of a first load, which drafts the others."""
        made = (*(self.unpivot.made if self.unpivot else ()), *self.captures)
        return any(not (column.mask or column.rules or name in made) for name, column in self.columns.items())

    @property
    def masks(self) -> dict[str, str]:
        return {name: masking for name, column in self.columns.items() if (masking := column.masking)}

    @property
    def key_labels(self) -> dict[str, str]:
        """What a rejected row calls each column of its key, so that a hash is never taken for a plain value."""
        return {name: f"{name}#hash" if name in self.masks else name for name in self.key}

    @property
    def stored_columns(self) -> dict[str, ColumnContract]:
        """As the table has them: a hash is a string, and a dropped column is not there."""
        hashed = {"type": "string", "guessed": False}
        kept = {name: column for name, column in self.columns.items() if column.mask != "drop"}
        return {name: column.model_copy(update=hashed) if column.mask else column for name, column in kept.items()}

    @property
    def partition_fields(self) -> tuple[PartitionField, ...]:
        return tuple(map(PartitionField.parse, self.partition_by))

    @property
    def rejects_by_gate(self) -> bool:
        return any(gate.severity == "reject" for gate in self.gates)

    @property
    def applies_changes(self) -> bool:
        return bool(self.latest_by or self.deleted_when)

    @property
    def dated_by_path(self) -> bool:
        return SOURCE_DATE in self.partition_by

    @property
    def needs_dates(self) -> bool:
        """Whether its ledger records the date in each file's path."""
        return self.dated_by_path or SOURCE_DATE in (*self.names_in_rules, *self.scope)


class Contract(Policies, Provenance):
    format_version: int = FORMAT_VERSION
    """Of this file."""
    source: str | None = None
    """A file, folder, pattern, URL or database. A relative path starts at the project."""
    api: ApiSettings = ApiSettings()
    """How an API is asked."""
    profile: str | None = None
    """A Python module whose mappers turn the source's files into rows."""
    tenant: str = "raw"
    """The first part of its tables' names. `my` is the user's own; `staging` and `marts` are refused."""
    owner: str | None = None
    """Who answers for it."""
    contact: str | None = None
    """Where to ask."""
    license: str | None = None
    """For exports: a name such as CC-BY-4.0, or a URL."""
    frequency: str = "on-demand"
    """When Dagster loads it: `on-demand`, `on-arrival`, `daily`, `weekly` or a cron line."""
    path_date_order: DateOrder | None = None
    """`day-first` or `month-first`, for dates such as `01-02-2024` in paths."""
    other_files: Literal["load", "skip"] = "load"
    """With `load`, files that match no table get one once you confirm it. `skip` passes them over."""
    tables: dict[str, TableContract] = {}  # noqa: RUF012
    """A block for each table."""
    dropped: dict[str, TableContract] = {}  # noqa: RUF012
    """The tables that `lakegate drop` removed. Their files are passed over."""

    @model_validator(mode="before")
    @classmethod
    def _not_from_the_future(cls, value: Any) -> Any:
        """Ahead of the fields, whose unknown keys would otherwise be called mistakes."""
        version = value.get("format_version") if isinstance(value, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise Misplaced("this contract was written for a later lakegate; upgrade this one", "format_version")
        return value

    @model_validator(mode="before")
    @classmethod
    def _first_row_wins(cls, value: Any) -> Any:
        """That is what PRIMARY KEY means in a profile."""
        mapped = isinstance(value, dict) and value.get("profile")
        return {"on_duplicate": "skip", **value} if mapped else value

    @field_validator("tenant")
    @classmethod
    def _allowed_tenant(cls, tenant: str) -> str:
        if tenant in REFUSED_TENANTS:
            raise ValueError(f"raw data does not land in {tenant}; use raw, my or your team's name")
        if not tenant or tenant != fold(tenant) or tenant in _SQL_CATALOGS:
            raise ValueError(f"{tenant!r} cannot name a tenant; use lower-case letters, digits and _, such as raw")
        return tenant

    @field_validator("frequency")
    @classmethod
    def _known_frequency(cls, frequency: str) -> str:
        if frequency not in FREQUENCIES and not _CRON.fullmatch(frequency):
            raise ValueError(f"use {', '.join(FREQUENCIES)} or a cron line such as '0 6 * * *'")
        return frequency

    @property
    def cron(self) -> str | None:
        """When its scheduled loads are due."""
        return FREQUENCIES.get(self.frequency, " ".join(self.frequency.split()))

    @model_validator(mode="after")
    def _table_names(self) -> Self:
        _require_folded(self.tables, "tables")
        for name in self.tables.keys() & self.dropped.keys():
            raise Misplaced(f"{name} is under `tables` too; remove one of the two", "dropped", name)
        for name, table in self.tables.items():
            if table.history and history_name(name) in self.tables:
                raise Misplaced(f"{history_name(name)} is a table of its own; rename it", "tables", name, "history")
        return self

    @model_validator(mode="after")
    def _sound_parents(self) -> Self:
        for name, table in self.tables.items():
            if self.profile and table.reshapes:
                raise Misplaced("with a `profile`, let its mapper make these rows", "tables", name)
            if table.parent is None:
                continue
            above, keys = self.tables.get(table.parent.table), ("tables", name, "parent")
            if above is None:
                raise Misplaced(f"{table.parent.table} is not a table; the tables are {', '.join(self.tables)}", *keys)
            if above.unpivot:
                raise Misplaced(f"{table.parent.table} is unpivoted, and so cannot be a parent", *keys)
            if self.tables[self.root_of(name)].parent:
                raise Misplaced("the tables are each other's parents; one must be read from files", *keys)
            for setting in sorted(table.model_dump(include=set(_OF_A_PARENT), exclude_defaults=True)):
                problem = f"this table follows {table.parent.table}; set that there, or remove it"
                raise Misplaced(problem, "tables", name, setting)
        for name, table in self.tables.items():
            if table.parent:
                self._require_same_secrecy(name, table.parent)
            for column in (one for one in self.inherited(name) if one in table.columns and table.columns[one].rules):
                problem = f"{column} is of the parent's key; give it its rule there"
                raise Misplaced(problem, "tables", name, "columns", column)
        return self

    def _require_same_secrecy(self, name: str, parent: Parent) -> None:
        """Both tables have the list's values, so a mask in one of them alone would hide nothing."""
        masked = self.tables[name].masks.keys() - set(self.inherited(name))
        if masked and parent.column not in self.tables[parent.table].masks:
            problem = f"{parent.table}.{parent.column} would still show its values; give that column `mask: drop`"
            raise Misplaced(problem, "tables", name, "columns", min(masked), "mask")
        if not masked and parent.column in self.tables[parent.table].masks:
            problem = f"{parent.table}.{parent.column} is masked, and this would show its values; mask a column here"
            raise Misplaced(problem, "tables", name, "parent")

    def about(self, tables: Collection[str]) -> "Contract":
        """With only what it tells a reader about the dataset and these tables."""
        words = dict.fromkeys(Provenance.model_fields, True)
        of_table = {**words, "columns": {"__all__": {"type", "description"}}}
        of_dataset = dict.fromkeys(("tenant", "owner", "contact", "license", *words), True)
        stated: dict[str, Any] = of_dataset | {"tables": dict.fromkeys(tables, of_table)}
        return Contract.model_validate(self.model_dump(include=stated, exclude_defaults=True))

    def root_of(self, name: str) -> str:
        """The table whose files give this one its rows."""
        for _ in self.tables:
            name = parent.table if name in self.tables and (parent := self.tables[name].parent) else name
        return name

    def descendants(self, name: str) -> list[str]:
        """The tables that are made of its lists, and of theirs. Each comes after its parent."""
        children = [other for other, table in self.tables.items() if table.parent and table.parent.table == name]
        return [one for child in children for one in (child, *self.descendants(child))]

    def inherited(self, name: str) -> list[str]:
        """The key columns that a list's table gets from the tables above it."""
        if not (parent := self.tables[name].parent):
            return []
        return list(dict.fromkeys([*self.inherited(parent.table), *self.tables[parent.table].key]))

    @property
    def has_masks(self) -> bool:
        return any(table.masks for table in self.tables.values())

    @property
    def fed_tables(self) -> dict[str, TableContract]:
        """Those that the source gives files to."""
        return {name: table for name, table in self.tables.items() if not table.parent}

    @property
    def as_fed(self) -> "Contract":
        """As sources see it: without the tables that are made of lists."""
        dropped = {name: table for name, table in self.dropped.items() if not table.parent}
        return self.model_copy(update={"tables": self.fed_tables, "dropped": dropped})


def history_name(table: str) -> str:
    return f"{table}_history"


def _require_folded(named: dict[str, Any], block: str) -> None:
    for name in named:
        if not name or name != fold(name):
            raise Misplaced(f"names are lower-case letters, digits and _; write {fold(name) or 'a name'}", block, name)
