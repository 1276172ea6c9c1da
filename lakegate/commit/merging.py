"""Finds rows that share a business key, within a load and with the table, and strikes out the losers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
from pyiceberg.conversions import from_bytes
from pyiceberg.schema import Schema
from pyiceberg.types import PrimitiveType

from lakegate.commit.row_sets import RowSet
from lakegate.contracts.model import OnDuplicate
from lakegate.contracts.names import quoted
from lakegate.lake.duck import connect

_EXAMPLES = 5
_RANKS = pa.schema({"_entry": pa.int64(), "_rank": pa.int64()})


@dataclass(frozen=True)
class Duplicates:
    within_load: int = 0
    """Incoming rows whose key another incoming row has, not counting one of each."""
    with_table: int = 0
    """Incoming keys that the table has."""
    examples: list[tuple[dict[str, Any], list[tuple[int, int]]]] = field(default_factory=list)
    """Some keys, each with the entries and lines that have it."""


def merge(
    incoming: RowSet,
    held: RowSet,
    schema: Schema,
    key: Sequence[str],
    policy: OnDuplicate,
    ranks: Callable[[], Mapping[int, int]],
    folder: Path,
) -> Duplicates:
    """`ranks` orders the ledger's entries from oldest to newest. It is asked only if a policy has to choose."""
    columns = ", ".join(map(quoted, key))

    def same_key(left: str, right: str) -> str:
        return " AND ".join(f"{left}.{name} IS NOT DISTINCT FROM {right}.{name}" for name in map(quoted, key))

    with connect(folder) as sql:
        sql.register("incoming_rows", incoming.stream(key))
        sql.register("held_rows", held.stream(key, _overlapping(incoming, held, schema, key)))
        sql.execute(f"""
            CREATE TABLE incoming AS FROM incoming_rows;
            SET disabled_optimizers = 'build_side_probe_side,join_order,join_filter_pushdown';
            CREATE TABLE held AS FROM held_rows SEMI JOIN incoming ON {same_key("held_rows", "incoming")};
            RESET disabled_optimizers;
            CREATE VIEW every AS SELECT true AS _new, * FROM incoming UNION ALL SELECT false, * FROM held;
            CREATE TABLE shared AS SELECT {columns}, count(*) AS _rows, count(*) FILTER (_new) AS _incoming
            FROM every GROUP BY ALL HAVING _rows > 1;
        """)
        within_load, with_table = sql.execute(
            "SELECT coalesce(sum(_incoming - 1), 0), count(*) FILTER (_rows > _incoming) FROM shared"
        ).fetchall()[0]
        if not within_load and not with_table:
            return Duplicates()
        examples = sql.execute(f"""
            SELECT {columns}, min([_entry, _line], 3) FROM every
            SEMI JOIN (FROM shared ORDER BY {columns} LIMIT {_EXAMPLES}) AS shown ON {same_key("every", "shown")}
            GROUP BY {columns} ORDER BY {columns}
        """).fetchall()
        ranked = {} if policy == "fail" else ranks()
        sql.register("ranks", pa.table([list(ranked), list(ranked.values())], schema=_RANKS))
        # Only `replace` ever takes a row from the table.
        order = "_rank DESC, _entry DESC, _line DESC" if policy == "replace" else "_new, _rank, _entry, _line"
        sql.execute(f"""
            CREATE TABLE rivals AS FROM every SEMI JOIN shared ON {same_key("every", "shared")};
            CREATE TABLE losers AS SELECT _new, _part, _position, _entry FROM rivals LEFT JOIN ranks USING (_entry)
            QUALIFY row_number() OVER (PARTITION BY {columns} ORDER BY {order}) > 1
        """)
        for rows, new in [(incoming, True)] + [(held, False)] * (policy == "replace"):
            for batch in sql.sql(f"FROM losers WHERE _new = {new}").to_arrow_reader():
                rows.strike(batch)
    shown = [(dict(zip(key, values, strict=True)), list(map(tuple, places))) for *values, places in examples]
    return Duplicates(within_load, with_table, shown)


def _overlapping(incoming: RowSet, held: RowSet, schema: Schema, key: Sequence[str]) -> list[int]:
    """The table's files whose bounds allow an incoming key."""
    candidates = list(range(len(held.parts)))
    for column in map(schema.find_field, key):
        identity, kind = column.field_id, cast(PrimitiveType, column.field_type)
        if any(identity not in p.lower or p.nulls.get(identity) or p.nans.get(identity) for p in incoming.parts):
            continue
        least = min(from_bytes(kind, part.lower[identity]) for part in incoming.parts)
        most = max(from_bytes(kind, part.upper[identity]) for part in incoming.parts)
        candidates = [
            index
            for index in candidates
            if identity not in (part := held.parts[index]).lower
            or identity not in part.upper
            or (from_bytes(kind, part.lower[identity]) <= most and from_bytes(kind, part.upper[identity]) >= least)
        ]
    return candidates
