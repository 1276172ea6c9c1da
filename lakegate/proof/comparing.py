"""Compares two versions of a table's rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_text, python_values
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import LINEAGE, fold
from lakegate.contracts.types import spell
from lakegate.gates.rows import Rows
from lakegate.lake.duck import connect
from lakegate.lake.parts import DataPart, field_id, read_part
from lakegate.lake.store import Store

EXAMPLES = 5
_MEMORY = "1GB"
_SIGNS = {"old": -1, "new": 1}
Change = Literal["added", "changed", "removed"]
_CONDITIONS: dict[Change, str] = {"added": "old.n IS NULL", "changed": "old.n = new.n", "removed": "new.n IS NULL"}


@dataclass(frozen=True)
class Example:
    change: Change
    key: Mapping[str, Any]
    before: Mapping[str, Any]
    after: Mapping[str, Any]
    """For a changed row, `before` and `after` have only the columns that differ."""


@dataclass(frozen=True, kw_only=True)
class Difference:
    added: int
    changed: int
    removed: int
    columns: Mapping[str, int]
    """How many changed rows differ in each column."""
    schema_changes: Sequence[str]
    examples: Sequence[Example]


class _ColumnPair(NamedTuple):
    """One column in both versions. Where a version lacks it, its values are null."""

    name: str
    old: pa.Field | None
    new: pa.Field | None


def compare(
    store: Store, old: Rows, new: Rows, key: Sequence[str], folder: Path, contract: TableContract, most: int = EXAMPLES
) -> Difference:
    """Rows are matched by `key`. Without one, a row with other values counts as one removed and one added."""
    columns = [c for c in _paired(old.schema, new.schema, contract) if c.name in key or c.name not in LINEAGE]
    names, old_parts, new_parts = [column.name for column in columns], old.parts(), new.parts()
    if all(column.old is None or (column.new and field_id(column.old) == field_id(column.new)) for column in columns):
        shared = {(part.url, part.deleted) for part in old_parts} & {(part.url, part.deleted) for part in new_parts}
        old_parts, new_parts = (
            [p for p in parts if (p.url, p.deleted) not in shared] for parts in (old_parts, new_parts)
        )
    keys = [f"c{names.index(name)}" for name in key if name in names]
    # If rows only came or only went, the files tell how many, and only the examples need to be kept.
    one_sided = not (old_parts and new_parts)
    rows = f"(FROM stream ORDER BY {', '.join(keys) or 'c0'} LIMIT {most})" if one_sided else "stream"
    with connect(folder, _MEMORY) as sql:
        sql.execute("SET preserve_insertion_order = false")
        sql.register("stream", _stream(store, columns, old_parts, new_parts))
        gains = f"SELECT * EXCLUDE (sign), sum(sign)::BIGINT AS gain FROM {rows} GROUP BY ALL HAVING gain != 0"
        sql.execute(f"CREATE TABLE gains AS {gains}")
        for side, sign in _SIGNS.items():
            # Numbering pairs the rows one to one, even where a key repeats. Without a key, none are paired.
            n = f"row_number() OVER (PARTITION BY {', '.join(keys)})" if keys else sign
            copies = f"SELECT *, unnest(range(gain * {sign})) AS nth FROM gains"
            sql.execute(f"CREATE TABLE {side} AS SELECT * EXCLUDE (gain, nth), {n} AS n FROM ({copies})")
        pairs = "old FULL JOIN new ON " + " AND ".join(f"old.{c} IS NOT DISTINCT FROM new.{c}" for c in [*keys, "n"])
        differing = [f"old.n = new.n AND old.c{place} IS DISTINCT FROM new.c{place}" for place in range(len(names))]
        counts = ", ".join(f"count(*) FILTER ({condition})" for condition in [*_CONDITIONS.values(), *differing])
        added, changed, removed, *by_column = sql.execute(f"SELECT {counts} FROM {pairs}").fetchall()[0]
        examples = []
        for change, condition in _CONDITIONS.items():
            order = ", ".join(f"{side}.{c}" for c in keys or ["c0"] for side in _SIGNS)
            found = sql.sql(f"FROM {pairs} WHERE {condition} ORDER BY {order} LIMIT {most}").to_arrow_table()
            for row in zip(*(python_values(column.combine_chunks()) for column in found.columns), strict=True):
                before, after = (dict(zip(names, half, strict=False)) for half in (row, row[len(names) + 1 :]))
                examples.append(_example(change, key, before, after))
    return Difference(
        added=sum(part.rows for part in new_parts) if one_sided else added,
        changed=changed,
        removed=sum(part.rows for part in old_parts) if one_sided else removed,
        columns={name: count for name, count in zip(names, by_column, strict=True) if count},
        schema_changes=list(filter(None, map(_schema_change, columns))),
        examples=examples,
    )


def _paired(old: pa.Schema, new: pa.Schema, contract: TableContract) -> list[_ColumnPair]:
    """A retyped column keeps its name, and a renamed one its field id. Where that is lost, its alias tells."""
    renamed = {field_id(field): field for field in old if field.name not in new.names}
    today = {fold(alias): name for name, column in contract.columns.items() for alias in column.aliases}
    aliased = {today.get(field.name): identity for identity, field in renamed.items()}
    columns = []
    for field in new:
        same_name, identity = field.name in old.names, aliased.get(field.name, field_id(field))
        columns.append(
            _ColumnPair(field.name, old.field(field.name) if same_name else renamed.pop(identity, None), field)
        )
    return columns + [_ColumnPair(field.name, field, None) for field in renamed.values()]


def _stream(store: Store, columns: Sequence[_ColumnPair], *versions: Sequence[DataPart]) -> pa.RecordBatchReader:
    """The old version's rows and then the new one's, in the same types. `sign` tells them apart."""
    conversions = [_conversion([field.type for field in (one.old, one.new) if field]) for one in columns]
    schema = pa.schema([*((f"c{place}", dtype) for place, (dtype, _) in enumerate(conversions)), ("sign", pa.int64())])

    def batches() -> Iterator[pa.RecordBatch]:
        for (side, sign), parts in zip(_SIGNS.items(), versions, strict=True):
            fields = [getattr(column, side) for column in columns]
            for rows in (rows for part in parts for rows in read_part(store, part, list(filter(None, fields)))):
                arrays = [
                    convert(rows[field.name].combine_chunks()) if field else pa.nulls(len(rows), dtype)
                    for field, (dtype, convert) in zip(fields, conversions, strict=True)
                ]
                yield pa.record_batch([*arrays, pa.repeat(sign, len(rows))], schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _conversion(types: Sequence[pa.DataType]) -> tuple[pa.DataType, Callable[[pa.Array], pa.Array]]:
    """A type in which a value is the same before and after its column was retyped, unless it really changed."""
    first, last = types[0], types[-1]
    common = first if first == last and not pa.types.is_dictionary(first) else None
    if pa.types.is_nested(first) and pa.types.is_nested(last):
        with suppress(pa.ArrowException):
            common = pa.unify_schemas([pa.schema({"x": t}) for t in types], promote_options="permissive").types[0]
    elif first != last and all(pa.types.is_date(dtype) or pa.types.is_timestamp(dtype) for dtype in types):
        common = pa.timestamp("us")
    if common is not None:
        return common, partial(pc.cast, target_type=common, safe=False)
    numbers = all(pa.types.is_integer(t) or pa.types.is_floating(t) or pa.types.is_decimal(t) for t in types)
    return pa.string(), _without_trailing_zeros if numbers else as_text


def _without_trailing_zeros(numbers: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(as_text(numbers), r"(\.[0-9]*[1-9])0+$|\.0+$", r"\1")


def _example(change: Change, key: Sequence[str], before: dict[str, Any], after: dict[str, Any]) -> Example:
    row = after if change == "added" else before
    # repr tells that NaN is NaN.
    shown = [
        name for name in row if name not in key and (change != "changed" or repr(before[name]) != repr(after[name]))
    ]
    return Example(
        change,
        {name: row[name] for name in key if name in row},
        {name: before[name] for name in shown if change != "added"},
        {name: after[name] for name in shown if change != "removed"},
    )


def _schema_change(column: _ColumnPair) -> str | None:
    if column.name in LINEAGE:
        return None
    old, new = (field and f"{field.name} ({spell(field.type)})" for field in (column.old, column.new))
    return None if old == new else f"+ {new}" if not old else f"- {old}" if not new else f"~ {old} -> {new}"
