"""Fills in the files in `templates/`. Whatever people wrote goes through the filter `text`, so that it stays text."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from jinja2 import Environment, PackageLoader, StrictUndefined

from lakegate.contracts.gate_specs import GateSpec
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import fold
from lakegate.contracts.types import spell
from lakegate.gates.descriptions import describe
from lakegate.gates.results import counted, listed
from lakegate.lake.secrets import public_url
from lakegate.onboarding.inspection.profile import read_as, share, typical_values

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#{]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=\s|[-+=]|$)|(?<=^\d)[.)](?=\s)")
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_MOST_INNER_FIELDS = 40


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.jinja").render(values)


def render_markdown(template: str, **values: Any) -> str:
    """Leaves one blank line where the template had nothing to say."""
    return re.sub(r"\n{3,}", "\n\n", render(template, **values)).strip()


def text(value: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", _BLANKS.sub(" ", str(value or "")).strip())


def names(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items)


def rule(gate: GateSpec) -> str:
    return text(describe(gate))


def steps(table: TableContract) -> list[str]:
    """What the contract does to the files' rows, in the order in which it does."""
    found = []
    if parent := table.parent:
        found.append(f"Each row is an item of the list {text(parent.list)} in `{parent.table}`.")
    if unpivot := table.unpivot:
        kept = f" other than {', '.join(map(text, unpivot.keep))}" if unpivot.keep else ""
        made = f"its header in {names(unpivot.name)} and its cell in `{unpivot.value}`"
        found.append(f"Each column of a file{kept} gives a row, with {made}.")
    found += [f"`{name}` is trimmed." for name, column in table.columns.items() if column.trim]
    for name, column in table.columns.items():
        pairs = "; ".join(f"{_literal(old)} becomes {_literal(new)}" for old, new in column.map.items())
        found += [f"In `{name}`, {'some values are replaced' if column.mask else pairs}."] if pairs else []
    found += [f"`{name}` is computed as: {text(table.columns[name].expression)}" for name in table.computed]
    return found + ([f"A row is kept only where: {text(table.where)}"] if table.where else [])


def _literal(value: str | None) -> str:
    """In quotes, with the white space that Markdown would hide spelled out."""
    return text(json.dumps(value, ensure_ascii=not (value or "").isprintable()).replace("  ", r" \u0020"))


def kind(dtype: pa.DataType) -> str:
    """A type without the fields of its structs, which get rows of their own."""
    outer, struct, _ = spell(dtype).partition("struct<")
    return outer + "struct" + ">" * outer.count("<") if struct else outer


def inner_fields(dtype: pa.DataType, name: str) -> list[tuple[str, pa.DataType]]:
    """Of a large tree only the first level is listed, since the contract shows the rest better."""
    found = list(_fields_below(name, dtype))
    return [(path, inner) for path, inner in found if len(found) <= _MOST_INNER_FIELDS or path.count(".") == 1]


def _fields_below(path: str, dtype: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
    if pa.types.is_map(dtype) or pa.types.is_list(dtype):
        yield from _fields_below(f"{path}[]", dtype.item_type if pa.types.is_map(dtype) else dtype.value_type)
    elif pa.types.is_struct(dtype):
        for member in dtype:
            yield f"{path}.{member.name}", member.type
            yield from _fields_below(f"{path}.{member.name}", member.type)


_FILTERS = (
    text,
    names,
    rule,
    steps,
    kind,
    inner_fields,
    counted,
    listed,
    fold,
    public_url,
    read_as,
    share,
    typical_values,
)
_TEMPLATES = Environment(
    loader=PackageLoader("lakegate.onboarding"), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
)
_TEMPLATES.filters |= {function.__name__: function for function in _FILTERS}
