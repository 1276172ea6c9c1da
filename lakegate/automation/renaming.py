"""The columns in which a waiting file differs from its contract, and which new one is an old one renamed."""

from collections.abc import Mapping
from typing import Any

from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract
from lakegate.errors import UsageError
from lakegate.load.refusals import Refusal


def drift_of(refusal: Refusal) -> dict[str, dict[str, Mapping[str, Any]]]:
    """For each table, the `Drift.changes` by column."""
    found: dict[str, dict[str, Mapping[str, Any]]] = {}
    for part in refusal.parts:
        for gate in (gate for gate in part.gates if gate.name == "schema_drift" and gate.blocks):
            found.setdefault(part.table, {}).update({change["column"]: change for change in gate.examples})
    return found


def with_aliases(dataset: Dataset, refusal: Refusal, renamed: Mapping[str, str]) -> Contract:
    """`renamed` has a new column's name or header for each column that the file lacks."""
    tables, unused = dict(dataset.contract.tables), dict(renamed)
    if len(set(renamed.values())) < len(renamed):
        raise UsageError("A new column can stand for only one old one.")
    for name, changes in drift_of(refusal).items():
        added = (one for one in changes.values() if one["change"] == "new")
        headers = {spelling: one["header"] for one in added for spelling in (one["column"], one["header"])}
        columns = dict(tables[name].columns) if name in tables else {}
        for old, new in renamed.items():
            if new in headers and old in columns and changes.get(old, {}).get("change") == "missing":
                columns[old] = columns[old].model_copy(update={"aliases": (*columns[old].aliases, headers[new])})
                tables[name] = tables[name].model_copy(update={"columns": columns})
                unused.pop(old, None)
    for old, new in unused.items():
        raise UsageError(
            f"{refusal.file} does not have {new} in the place of {old}. See `lakegate waiting {refusal.id}`."
        )
    return dataset.contract.model_copy(update={"tables": tables})
