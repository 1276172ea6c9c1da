"""The settings by which a table follows its source: snapshots, change files and history."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from lakegate.contracts.model import Policies, TableContract
from lakegate.lake.duck import connect, words_of


def following(contract: TableContract, policies: Policies) -> dict[str, Any]:
    """These settings as a commit records them. When they change, the table is worked out again from bronze."""
    rules = {"snapshot": policies.mode == "snapshot", "latest_by": contract.latest_by}
    rules = {name: rule for name, rule in (rules | {"deleted_when": contract.deleted_when}).items() if rule}
    masks = {"masks": contract.masks} if contract.masks else {}
    return rules | {"key": list(contract.key), **masks} if rules else {}


def delete_rule(text: str) -> str:
    """The condition as one SQL expression, which cannot end the statement that it is put in."""
    import duckdb

    return f"({duckdb.SQLExpression(text)})"


def mistake_in(contract: TableContract, policies: Policies, folder: Path) -> str | None:
    """What is wrong with the settings, as far as that shows without reading a row."""
    stated = [name for name in ("history", "latest_by", "deleted_when") if getattr(contract, name)]
    if policies.mode == "snapshot" and not contract.key:
        return "mode snapshot needs a key; give `key`, or use mode overwrite to replace every row"
    if stated and policies.mode == "overwrite":
        return f"{stated[0]} does not go with mode overwrite; use mode snapshot or append"
    if stated and policies.on_duplicate == "skip" and policies.mode == "append":
        return f"{stated[0]} does not go with on_duplicate skip, since later rows must change earlier ones"
    judged = [
        name for gate in contract.gates if gate.check in ("range", "allowed", "pattern") for name in gate.subjects
    ]
    for name in (contract.latest_by, *sorted(words_of(contract.deleted_when or "")), *judged):
        if name in contract.columns and contract.columns[name].mask == "hash":
            return f"{name} is hashed, so no gate, latest_by or deleted_when can go by its values; use another column"
    if contract.latest_by and (column := contract.columns.get(contract.latest_by)):
        if pa.types.is_nested(column.dtype):
            return f"latest_by names {contract.latest_by}, which is nested"
        if column.guessed and column.type == "string":
            return (
                f"latest_by names {contract.latest_by}, which is read as text, where 10 comes before 9; give it its "
                "type, or remove `guessed` to compare it as text"
            )
    return _mistake_in_rule(contract, folder) if contract.deleted_when else None


def _mistake_in_rule(contract: TableContract, folder: Path) -> str | None:
    import duckdb

    columns = pa.schema({name: column.dtype for name, column in contract.columns.items()})
    try:
        rule = delete_rule(contract.deleted_when or "")
        if not columns:
            return None
        with connect(folder) as sql:
            sql.register("stream", columns.empty_table())
            sql.sql(f"FROM stream WHERE {rule}")  # which refuses aggregates
            (kind,) = sql.sql(f"SELECT {rule} FROM stream").types
    except duckdb.Error as error:
        return f"deleted_when is not a condition on its columns ({str(error).splitlines()[0]})"
    return None if str(kind) == "BOOLEAN" else "deleted_when must be true or false for a row, as in `op = 'D'`"
