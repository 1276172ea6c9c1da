"""The contract that `onboard` writes: a profile's draft, with a person's choices and the first gates."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from glob import escape
from math import ceil

from lakegate.commit.modes.register import mode_of
from lakegate.contracts.gate_specs import Deletions, GateSpec, NullRate, RowCount, RowCountChange
from lakegate.contracts.model import Contract, TableContract
from lakegate.errors import UsageError
from lakegate.load.request import policies_for
from lakegate.onboarding.choices import Choices, NoSuchColumn, with_settings
from lakegate.onboarding.inspection.profile import Profile, TableProfile
from lakegate.sources.discovery import EVERYTHING
from lakegate.sources.kinds import WEB, kind_of
from lakegate.sources.paths import matches

_MOST_NULL_GATES = 12
_HEADROOM = 0.1
_MOSTLY_FILLED = 0.5


@dataclass(frozen=True)
class Flags:
    """The options of `lakegate onboard`. On a terminal they are the answers that are offered."""

    settings: Mapping[str, str | None]
    key: str | None
    renames: Sequence[str]
    types: Sequence[str]


def flagged(offers: Mapping[str, Choices], flags: Flags, profile: Profile) -> dict[str, Choices]:
    """Applies each flag to every table that has its columns. The key of a parent's row repeats in its list's table."""
    chosen = dict(offers)
    for flag, texts, apply in (
        ("--rename", flags.renames, Choices.with_renames),
        ("--type", flags.types, Choices.with_types),
        ("--key", [] if flags.key is None else [flags.key], Choices.with_key),
    ):
        for text in texts:
            mistakes, names = [], [name for name, one in chosen.items() if not (flag == "--key" and one.table.parent)]
            for name in names:
                try:
                    chosen[name] = apply(chosen[name], text)
                except NoSuchColumn as error:
                    mistakes.append(str(error))
                except UsageError as error:
                    raise UsageError(f"{flag} {text}: {error}") from None
            if len(mistakes) == len(names):
                late = f"{profile.namespace} is loaded already. Edit {profile.dataset.shown_path} to change it."
                raise UsageError(f"{flag} {text}: {mistakes[0] if mistakes else late}")
    return chosen


def chosen_contract(profile: Profile, contract: Contract, choices: Mapping[str, Choices]) -> Contract:
    tables, choices = {}, _following_parents(contract, choices)
    for name, table in contract.tables.items():
        new_name, table = (choices[name].name, choices[name].contract()) if name in choices else (name, table)
        if new_name in tables:
            raise UsageError(f"Two tables would be called {new_name}. Choose another name.")
        tables[new_name] = table.model_dump(exclude_defaults=True)
        if table.parent and (above := choices.get(table.parent.table)):
            column = above.renames.get(table.parent.column, table.parent.column)
            tables[new_name]["parent"] = {"table": above.name, "list": ".".join([column, *table.parent.fields])}
        if new_name != name and not (table.files or table.parent):  # the name no longer finds the table's files
            tables[new_name]["files"] = [EVERYTHING] if len(contract.fed_tables) == 1 else _patterns(profile, name)
    return with_settings(contract, {"tables": tables})


def _following_parents(contract: Contract, choices: Mapping[str, Choices]) -> dict[str, Choices]:
    """A list's table has the key columns of the tables above it, under the names that they have there."""
    following = dict(choices)
    for name in (name for root in contract.fed_tables for name in contract.descendants(root) if name in choices):
        parent = contract.tables[name].parent
        above = following[parent.table].renames if parent and parent.table in following else {}
        inherited = {column: above.get(column, column) for column in contract.inherited(name)}
        following[name] = replace(choices[name], renames={**choices[name].renames, **inherited})
    return following


def _patterns(profile: Profile, table: str) -> list[str]:
    """Patterns for a table's files and for later ones, which differ by a number or date."""
    exact = [escape(path) for path in profile[table].paths]
    parts = (path.partition("#") for path in exact)
    wide = list(dict.fromkeys(re.sub(r"\d+([-_./]\d+)*", "*", file) + mark + part for file, mark, part in parts))
    fed = [other for other in profile.tables if other.name != table and not other.contract.parent]
    others = [path for other in fed for path in other.paths]
    return exact if any(matches(path, pattern) for pattern in wide for path in others) else wide


def with_first_gates(contract: Contract, profile: Profile, names: Collection[str]) -> Contract:
    tables = {seen.name: _gated(contract.tables[seen.name], seen) for seen in profile.tables if seen.name in names}
    if contract.frequency != "on-demand" or (contract.source and kind_of(contract.source) == WEB):
        tables = {name: table if table.parent else _allowing_growth(table, contract) for name, table in tables.items()}
    return contract.model_copy(update={"tables": contract.tables | tables})


def _allowing_growth(table: TableContract, contract: Contract) -> TableContract:
    """A page or file that has grown takes the place of its earlier version, provided that no row is lost."""
    if table.on_changed_file or contract.on_changed_file or not mode_of(policies_for(table, contract)).accumulates:
        return table
    guard = (
        [] if any(gate.check == "deletions" for gate in table.gates) else [Deletions(check="deletions", max_share=0)]
    )
    return table.model_copy(update={"on_changed_file": "replace", "gates": (*table.gates, *guard)})


def _gated(table: TableContract, profile: TableProfile) -> TableContract:
    """An empty delivery fails, one of unusual size warns, and the fullest columns must stay about as full.

    A load may be of one file, so the limits start from the file with the most nulls. A column that has nulls only
    warns, since a small delivery can pass any limit by chance.
    """
    optional = {name for name, column in table.columns.items() if not column.required and not column.sparse}
    rates = {column.name: column.worst_null_rate for column in profile.columns if column.name in optional}
    fullest = sorted(rates, key=rates.__getitem__)[:_MOST_NULL_GATES]
    gates: list[GateSpec] = [RowCountChange(check="row_count_change", severity="warn")]
    if profile.rows:
        gates += [] if table.parent else [RowCount(check="row_count", min=1)]  # a delivery's lists may all be empty
        gates += [
            NullRate(
                check="null_rate",
                column=name,
                max=ceil(round((rate + _HEADROOM) * 20, 6)) / 20,
                severity="warn" if rate else "fail",
            )
            for name, rate in rates.items()
            if name in fullest and rate < _MOSTLY_FILLED
        ]
    taken = {gate.title for gate in table.gates}
    added = {gate.title: gate for gate in gates if gate.title not in taken}
    # Unlike `mode: snapshot`, this is also right for exports that each cover only the last few days.
    policy = table.on_duplicate or ("replace" if profile.overlapping and table.key and not table.parent else None)
    return table.model_copy(update={"gates": (*table.gates, *added.values()), "on_duplicate": policy})
