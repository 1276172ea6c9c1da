"""The condition of `drop --where`: one SQL expression over one row."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.commit.keyed.events import delete_rule
from lakegate.conform.cells import Cells, columns_in
from lakegate.conform.masks import MaskKey
from lakegate.contracts.expressions import Node, nodes_in
from lakegate.errors import UsageError

_HASH = re.compile(r"[0-9a-f]{64}")
_COMPARISONS = ("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN")
_OF_OTHER_ROWS = ("SUBQUERY", "STAR", "WINDOW", "unnest", "unlist")


@dataclass(frozen=True)
class RowCondition:
    sql: duckdb.DuckDBPyConnection
    query: str
    names: tuple[str, ...]
    """The columns that it reads, or the dotted paths of their fields."""
    literals: tuple[str, ...]

    def holds(self, cells: Mapping[str, Cells]) -> NDArray[np.bool_]:
        """For each row, from any thread. A cell that does not fit its type is not null, so its row does not match."""
        columns = {name: cells[name] for name in columns_in(self.names)}
        with _explained("Nothing was dropped. TRY_CAST gives null where CAST fails."), self.sql.cursor() as sql:
            sql.register("given", pa.table({name: one.typed for name, one in columns.items()}))
            holds = np.asarray(sql.sql(self.query).to_arrow_table().column(0).fill_null(False), bool)
        for misfits in (one.misfits for one in columns.values() if one.misfits is not None):
            holds = holds & ~np.asarray(misfits.fill_null(False), bool)
        return holds


def alternatives_of(
    sql: duckdb.DuckDBPyConnection, text: str, schema: pa.Schema, hashed: Mapping[str, MaskKey]
) -> list[RowCondition]:
    """The conditions that OR joins. A value that is compared with one of the `hashed` columns is hashed too."""
    remedy = f"Write one condition in SQL, such as \"email = 'ann@example.org'\", on {', '.join(schema.names)}."
    with _explained(remedy):
        sql.register("given", schema.empty_table())
        sql.extract_statements(query := f"SELECT {delete_rule(text)} FROM given")
        tree, found = json.loads(_answer(sql, "json_serialize_sql", query)), []
        selected = tree["statements"][0]["node"]["select_list"]
        for branch in _branches(selected[0]):
            nodes, selected[0] = list(nodes_in(branch)), branch
            paths = (_path(schema, node["column_names"]) for node in nodes if node["class"] == "COLUMN_REF")
            names = tuple(dict.fromkeys(filter(None, paths)))
            literals = tuple(node["literal"]["text"] for node in nodes if node["class"] == "CONSTANT")
            for node in (node for node in nodes if node["type"] in _COMPARISONS):
                _hash_values(node.get("children") or [node["left"], node["right"]], hashed)
            if any(node["class"] in _OF_OTHER_ROWS or node.get("function_name") in _OF_OTHER_ROWS for node in nodes):
                raise UsageError(f"--where can look only at the row itself. {remedy}")
            query = _answer(sql, "json_deserialize_sql", json.dumps(tree))
            if list(map(str, sql.sql(query).types)) != ["BOOLEAN"] or not names or sql.sql(query).fetchall():
                raise UsageError(f"--where must say of each row, by its columns, whether it goes. {remedy}")
            found.append(RowCondition(sql, query, names, literals))
    return found


def _branches(node: Node) -> list[Node]:
    is_or = node["type"] == "CONJUNCTION_OR"
    return [branch for child in node["children"] for branch in _branches(child)] if is_or else [node]


def _path(schema: pa.Schema, written: Sequence[str]) -> str:
    """As far as it leads through structs. Empty if it names no column."""
    path, fields = [], {field.name: field.type for field in schema}
    for name in map(str.lower, written):
        if name not in fields:
            break
        path.append(name)
        fields = {field.name: field.type for field in fields[name]} if pa.types.is_struct(fields[name]) else {}
    return ".".join(path)


def _answer(sql: duckdb.DuckDBPyConnection, function: str, text: str) -> str:
    return str(sql.execute(f"SELECT {function}(?::VARCHAR)", [text]).fetchall()[0][0])


def _hash_values(sides: list[Node], hashed: Mapping[str, MaskKey]) -> None:
    columns = (side["column_names"][-1].lower() for side in sides if side["class"] == "COLUMN_REF")
    key = next(filter(None, map(hashed.get, columns)), None)
    for literal in (side["literal"] for side in sides if side["class"] == "CONSTANT"):
        if key and literal["text"] and not _HASH.fullmatch(literal["text"]):
            literal |= {"kind": "STRING", "text": key.hashes(pa.array([literal["text"]]))[0].as_py()}


@contextmanager
def _explained(remedy: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise UsageError(f"--where cannot be worked out: {str(error).splitlines()[0]}\n{remedy}") from None
