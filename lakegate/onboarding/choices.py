"""What a person decides about a table, and the contract that follows from it."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from glob import escape
from typing import Any

from pydantic import ValidationError

from lakegate.contracts.model import ColumnContract, Contract, TableContract
from lakegate.contracts.names import LINEAGE, fold
from lakegate.contracts.types import parse_type, spell
from lakegate.errors import UsageError
from lakegate.onboarding.inspection.profile import Profile, TableProfile
from lakegate.readers.sql.ddl import contract_type
from lakegate.sources.discovery import EVERYTHING, matches


@dataclass(frozen=True)
class TableChoices:
    """Columns go by the names that they have before the renames."""

    name: str
    key: tuple[str, ...] = ()
    renames: Mapping[str, str] = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Further settings of columns, such as `date_order`."""
    description: str | None = None


def name_from(text: str) -> str:
    if not fold(text):
        raise UsageError(f"{text!r} has no letter or digit to make a name of.")
    return fold(text)


def type_from(text: str) -> str:
    """A contract's spelling of a type, or SQL's."""
    try:
        return spell(parse_type(text))
    except ValueError as error:
        if found := contract_type(text, "duckdb"):
            return found
        raise UsageError(f"{error}.") from None


def column_from(text: str, table: TableContract, renames: Mapping[str, str] | None = None) -> str:
    """The column that has this name or header, or is about to get this name."""
    known = {fold(column.header): name for name, column in table.columns.items() if column.header}
    known |= {new: old for old, new in (renames or {}).items()} | {name: name for name in table.columns}
    if text.strip() in LINEAGE:
        return text.strip()
    if fold(text) not in known:
        raise UsageError(f"There is no column {text.strip()}. The columns are {', '.join(table.columns)}.")
    return known[fold(text)]


def key_from(text: str, table: TableContract, renames: Mapping[str, str] | None = None) -> tuple[str, ...]:
    if text.strip().lower() in ("", "none") and "none" not in table.columns:
        return ()
    return tuple(dict.fromkeys(column_from(name, table, renames) for name in text.split(",") if name.strip()))


def renames_from(texts: Iterable[str], table: TableContract) -> dict[str, str]:
    renames = {column_from(old, table): name_from(new) for old, new in _pairs(texts, "old=new")}
    names = [renames.get(name, name) for name in table.columns]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"Two columns would be called {twice[0]}. Choose another name.")
    return renames


def types_from(texts: Iterable[str], table: TableContract, renames: Mapping[str, str]) -> dict[str, str]:
    return {column_from(name, table, renames): type_from(kind) for name, kind in _pairs(texts, "column=type")}


def _pairs(texts: Iterable[str], form: str) -> list[tuple[str, str]]:
    # Only a comma before `name=` separates: decimal(9,2) has one of its own.
    items = [item for text in texts for item in re.split(r",(?=[^,=()<>]+=)", text) if item.strip()]
    if wrong := [item for item in items if "=" not in item]:
        raise UsageError(f"{wrong[0].strip()!r}: write it as {form}.")
    return [(item.rpartition("=")[0].strip(), item.rpartition("=")[2].strip()) for item in items]


def with_settings(contract: Contract, settings: Mapping[str, Any]) -> Contract:
    """The contract with those settings changed that have a value, checked as a whole."""
    given = {name: value for name, value in settings.items() if value}
    try:
        return Contract.model_validate(contract.model_dump(exclude_defaults=True) | given)
    except ValidationError as error:
        mistake = error.errors()[0]
        place = ".".join(map(str, mistake["loc"]))
        raise UsageError(f"{place}: {mistake['msg'].removeprefix('Value error, ')}.") from None


def starting_contract(profile: Profile) -> Contract:
    """The draft, except where the contract has spoken already."""
    stated = {name: table for name, table in profile.dataset.contract.tables.items() if table.columns}
    return profile.draft.model_copy(update={"tables": profile.draft.tables | stated})


def chosen_contract(profile: Profile, contract: Contract, choices: Mapping[str, TableChoices]) -> Contract:
    tables: dict[str, TableContract] = {}
    for name, table in contract.tables.items():
        chosen = choices.get(name)
        if chosen and chosen.name != name:
            others = [path for other in profile.tables if other.name != name for path in other.paths]
            patterns = (EVERYTHING,) if len(contract.tables) == 1 else _patterns(profile[name], others)
            table = table.model_copy(update={"files": table.files or patterns})
        if (new_name := chosen.name if chosen else name) in tables:
            raise UsageError(f"Two tables would be called {new_name}. Choose another name.")
        tables[new_name] = _chosen_table(table, chosen) if chosen else table
    return with_settings(contract, {"tables": {n: t.model_dump(exclude_defaults=True) for n, t in tables.items()}})


def _patterns(table: TableProfile, others: Collection[str]) -> tuple[str, ...]:
    """Patterns for a table's files and their successors, which differ by a number or date."""
    exact = [escape(path) for path in table.paths]
    wide = [
        re.sub(r"\d+([-_./]\d+)*", "*", file) + mark + part for file, mark, part in (p.partition("#") for p in exact)
    ]
    wide = list(dict.fromkeys(wide))
    return tuple(exact if any(matches(path, pattern) for pattern in wide for path in others) else wide)


def _chosen_table(table: TableContract, chosen: TableChoices) -> TableContract:
    def renamed(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(chosen.renames.get(name, name) for name in names)

    columns = {chosen.renames.get(name, name): _chosen_column(name, table, chosen) for name in table.columns}
    if len(columns) < len(table.columns):
        raise UsageError(f"Two columns of {chosen.name} would have the same name. Choose another.")
    partitions = [part._replace(column=renamed([part.column])[0]) for part in table.partition_fields]
    gates = []
    for gate in table.gates:
        subjects = renamed(gate.subjects)
        moved = {"column": subjects[0]} if hasattr(gate, "column") else {"columns": subjects} if subjects else {}
        gates.append(gate.model_copy(update=moved))
    changes = {
        "columns": columns,
        "key": renamed(chosen.key),
        "sort_by": renamed(table.sort_by),
        "partition_by": tuple(map(str, partitions)),
        "gates": tuple(gates),
        "description": chosen.description or table.description,
    }
    return table.model_copy(update=changes)


def _chosen_column(name: str, table: TableContract, chosen: TableChoices) -> ColumnContract:
    column = table.columns[name]
    changes: dict[str, Any] = dict(chosen.settings.get(name, {}))
    if chosen.renames.get(name, name) != name:
        changes["header"] = column.header or name
    if name in chosen.types:
        changes["type"] = chosen.types[name]
    if "type" in changes:
        changes["guessed"] = False
    if (name in chosen.key) != (name in table.key):
        changes["required"] = name in chosen.key
    return column.model_copy(update=changes)
