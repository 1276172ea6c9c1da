"""Markdown in which people's text stays text. Names and types need no care: they hold no markup."""

import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from lakegate.contracts.model import TableContract
from lakegate.contracts.types import spell

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#{]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=\s|[-+=]|$)|(?<=^\d)[.)](?=\s)")
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_MOST_INNER_FIELDS = 40


def text(value: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", _BLANKS.sub(" ", str(value or "")).strip())


def names(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows))


def column_table(contract: TableContract, inner_fields: bool = True) -> str:
    rows = []
    for name, column in contract.columns.items():
        rows.append([f"`{name}`", _kind(column.dtype), "no" if column.required else "yes", text(column.description)])
        inner = list(_inner_fields(name, column.dtype)) if inner_fields else []
        if len(inner) > _MOST_INNER_FIELDS:  # a deep tree is easier to follow in the contract
            inner = [(path, dtype) for path, dtype in inner if path.count(".") == 1]
        rows += [[f"`{path}`", _kind(dtype), "yes", ""] for path, dtype in inner]
    return table(["Column", "Type", "Nullable", "Description"], rows)


def _kind(dtype: pa.DataType) -> str:
    return "`" + re.sub(r"struct<.*", lambda found: "struct" + _closers(found[0]), spell(dtype)) + "`"


def _closers(tail: str) -> str:
    return ">" * (tail.count(">") - tail.count("<"))


def _inner_fields(path: str, dtype: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
    if pa.types.is_map(dtype):
        yield from _inner_fields(f"{path}[]", dtype.item_type)
    elif pa.types.is_list(dtype):
        yield from _inner_fields(f"{path}[]", dtype.value_type)
    elif pa.types.is_struct(dtype):
        for member in dtype:
            yield f"{path}.{member.name}", member.type
            yield from _inner_fields(f"{path}.{member.name}", member.type)
