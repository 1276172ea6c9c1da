"""The lines of a contract that would clean or reshape a table. They are shown to a person, and never applied."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from lakegate.conform.column import Column, Values
from lakegate.conform.convert import convert
from lakegate.conform.guess import guess
from lakegate.conform.variants import TextTally, lost_zeros, respellings
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.expressions import names_in
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract, history_name
from lakegate.contracts.names import fold, quoted, unclaimed
from lakegate.contracts.types import spell
from lakegate.readers.chunks import Kind
from lakegate.sources.units import Unit

_MOST_MAPPED = 50
_EXAMPLE_LENGTH = 60
_LEAST_DATES, _LEAST_PERIODS = 2, 3
_YEAR = r"(18|19|20)[0-9]{2}"
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)"
)
_MONTH_NUMBER = "(0?[1-9]|1[0-2])"
# Headers that name a time but no day: the column that they would fill, its type, and how they are written.
_PERIODS = (
    ("year", "long", _YEAR),
    ("year", "string", rf"(fy|yr?|x) ?{_YEAR}|{_YEAR} \[yr{_YEAR}\]"),
    ("quarter", "string", rf"{_YEAR}[- ]?q[1-4]|q[1-4][- /]?{_YEAR}"),
    ("month", "string", rf"{_YEAR}[-/m]{_MONTH_NUMBER}|{_MONTH_NUMBER}[-/.]{_YEAR}|{_YEAR}[- ]{_MONTH}"),
    ("month", "string", rf"{_MONTH}\.?([- /]?({_YEAR}|[0-9]{{2}}))?"),
)
# The parsers are slow to say no, so they are asked only about headers that could be theirs.
_LIKE_A_DATE = re.compile(r"[0-9].*[-/. ].*[0-9]{2}|[0-9][A-Za-z]{3}[0-9]{2}")
_PLAIN_TEXT = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)$)[^\W\d_][\w/-]*( [\w/-]+)*")


@dataclass(frozen=True)
class ContractLine:
    under: tuple[str, ...]
    """The keys of the block that it goes in, where it takes the place of a line with its own key."""
    text: str


@dataclass(frozen=True)
class Suggestion:
    rules: tuple[str, ...]
    columns: tuple[str, ...]
    """Those that it is about."""
    why: str
    lines: tuple[ContractLine, ...]


class _TimeHeaders(NamedTuple):
    columns: list[str]
    name: str
    settings: dict[str, str]


def suggest(
    dataset: Dataset,
    name: str,
    table: TableContract,
    tallies: Mapping[str, TextTally],
    units: Iterable[Unit],
    taken: set[str],
) -> list[Suggestion]:
    """`table` has its columns as drafted, and `tallies` are of its `text_columns`.

    A suggested table gets a name that is not `taken`, and adds it there.
    """
    contract = dataset.contract
    stated = contract.tables.get(name, TableContract())
    root = contract.root_of(name)
    family = [contract.tables.get(one, table) for one in (root, *contract.descendants(root))]
    secret = any(one.masks for one in (table, *family))
    from_paths = {fold(column) for unit in units for column, _ in unit.path_values}
    found = [] if table.unpivot or family[1:] else list(_unpivot(name, table, from_paths))
    reshaped = {*(found[0].columns if found else ()), *(contract.inherited(name) if table.parent else ())}
    if not (found or table.unpivot):
        found += _parents(dataset, name, table, taken)
    for column, tally in tallies.items():
        own = stated.columns.get(column, table.columns[column])
        if column not in reshaped and own.dtype == pa.string():
            found += _cleaning(name, column, own, tally, secret)
    return [replace(one, lines=(*_opening(dataset, name, table), *one.lines)) for one in found]


def _opening(dataset: Dataset, name: str, table: TableContract) -> Iterator[ContractLine]:
    """What a first load would have written, and does not add to a contract or a table that a person has begun."""
    if dataset.text is None:
        settings = dataset.contract.model_dump(mode="json", exclude_defaults=True, exclude={"tables"})
        yield from (_line((), key, value) for key, value in settings.items())
    if name not in _stated(dataset):
        yield ContractLine(("tables",), f"{_yaml(name)}:")
        yield from [_line(("tables", name), "files", table.files)] if table.files else ()


def _stated(dataset: Dataset) -> Mapping[str, TableContract]:
    return {} if dataset.text is None else dataset.contract.tables


def text_columns(table: TableContract) -> list[str]:
    """Those whose values are the files' own text."""
    return [name for name, c in table.columns.items() if c.dtype == pa.string() and not (c.mask or c.expression)]


def _cleaning(table: str, name: str, column: ColumnContract, tally: TextTally, secret: bool) -> Iterator[Suggestion]:
    """A column has one line, so all its rules are one suggestion. No value of a `secret` table is quoted."""
    rules: dict[str, Any] = {}
    reasons = []
    if tally.padded and not column.trim and all(cell == cell.strip() for cell in column.map):
        rules["trim"] = True
        example = "" if secret else f", as in {_shortened(tally.padded)!r}"
        reasons.append(f"has spaces at either end{example}")
    counts = {} if secret or column.map else tally.counts()
    if spellings := respellings(counts):
        commonest = sorted(spellings, key=lambda value: -counts[value])[:_MOST_MAPPED]
        rules["map"] = {value: spellings[value] for value in sorted(commonest)}
        pair = f"{commonest[0]!r} and {spellings[commonest[0]]!r}"
        listed = f"these are {len(commonest)} of {len(spellings):,} pairs; " if spellings.keys() - commonest else ""
        reasons.append(f"has spellings that may mean the same, such as {pair} ({listed}check each pair)")
    if (codes := lost_zeros(counts)) and (cell := _in_sql(name)):
        width = len(codes[1])  # lpad alone would cut a longer code
        rules["expression"] = f"if(length({cell}) < {width}, lpad({cell}, {width}, '0'), {cell})"
        reasons.append(f"has codes that have lost their leading zeros, such as {codes[0]} beside {codes[1]}")
    if rules:
        line = _line(("tables", table, "columns"), name, column.model_dump(exclude_defaults=True) | rules)
        yield Suggestion(tuple(rules), (name,), f"{name} {'. It '.join(reasons)}.", (line,))


def _shortened(text: str) -> str:
    return text if len(text) <= _EXAMPLE_LENGTH else f"{text[: _EXAMPLE_LENGTH // 2]}…{text[-_EXAMPLE_LENGTH // 2 :]}"


def _in_sql(name: str) -> str | None:
    for spelling in (name, quoted(name)):
        with suppress(ValueError):
            if names_in(f"length({spelling})") == {name}:
                return spelling
    return None


def _unpivot(name: str, table: TableContract, from_paths: Collection[str]) -> Iterator[Suggestion]:
    read = {column: one for column, one in table.columns.items() if table.is_read(column) and column not in from_paths}
    times = _time_headers({column: one.header or column for column, one in read.items()})
    if not times or any(read[column].mask or read[column].rules for column in times.columns):
        return
    if not table.names_in_rules.isdisjoint(times.columns):
        return
    going = set(times.columns)
    made, value = unclaimed(times.name, table.columns), unclaimed("value", table.columns)
    unpivot = {"keep": [column for column in read if column not in going], "name": made, "value": value}
    lines = [_line(("tables", name), "unpivot", unpivot), _line(("tables", name, "columns"), made, times.settings)]
    if table.key:  # it would repeat in each row of a line
        lines.append(_line(("tables", name), "key", [*(column for column in table.key if column not in going), made]))
    example = read[times.columns[0]].header or times.columns[0]
    why = f"{len(going):,} columns are headed by {times.name}s, such as {example!r}. `unpivot` makes a row of each."
    if (times.name, times.settings["type"]) == ("day", "string"):
        why += f" They could be day-first or month-first, so give {made} `type: date` and a `date_order`."
    if any(not going.isdisjoint(gate.subjects) for gate in table.gates):
        why += " Remove the gates on those columns."
    yield Suggestion(("unpivot",), tuple(times.columns), why, tuple(lines))


def _time_headers(headers: Mapping[str, str]) -> _TimeHeaders | None:
    """The largest group of columns whose headers name times in one way."""
    found = []
    for name, kind, pattern in _PERIODS:
        columns = [column for column, header in headers.items() if re.fullmatch(pattern, header.strip(), re.I)]
        # Among other numbers, such as wavelengths, 1900 is no year.
        numbered = kind == "long" and sum(header.strip().isdigit() for header in headers.values()) > len(columns)
        if len(columns) >= _LEAST_PERIODS and not numbered:
            found.append(_TimeHeaders(columns, name, {"type": kind}))
    likely = [column for column, header in headers.items() if _LIKE_A_DATE.search(header)]
    if len(likely) >= _LEAST_DATES:
        cells = Values(pa.array([headers[column] for column in likely]), Kind.CELLS)
        readings = Column("", pa.timestamp("us")).open_readings()
        first, second = (convert(cells, reading).array.is_valid().to_pylist() for reading in readings)
        columns = [column for column, *fits in zip(likely, first, second, strict=True) if any(fits)]
        if len(columns) >= _LEAST_DATES:
            day = guess(Column("", pa.null()), [Values(pa.array([headers[one] for one in columns]), Kind.CELLS)])
            order = {"date_order": day.date_order} if day.date_order else {}
            found.append(_TimeHeaders(columns, "day", {"type": spell(day.dtype), **order}))
    return max(found, key=lambda times: len(times.columns), default=None)


def _parents(dataset: Dataset, name: str, table: TableContract, taken: set[str]) -> Iterator[Suggestion]:
    tables = dataset.contract.tables
    parents = [one.parent for one in tables.values() if one.parent and one.parent.table == name]
    made = {(parent.column, *map(fold, parent.fields)) for parent in parents}
    taken |= {name, *tables, *map(history_name, tables), *dataset.contract.dropped}
    columns = {column: one for column, one in table.columns.items() if not (one.mask or one.expression)}
    hint = "" if table.key else f" Give {name} a `key`, so that each item has that of its row."
    for path in (path for column, one in columns.items() for path in _lists_of_objects((column,), one.dtype)):
        if path not in made:
            taken.add(child := unclaimed(path[-1] if path[-1] not in taken else "_".join((name, *path)), taken))
            line = _line(("tables", child), "parent", {"table": name, "list": ".".join(path)})
            why = f"{'.'.join(path)} is a list of objects. `parent` makes a table of its items.{hint}"
            yield Suggestion(("parent",), path[:1], why, (line,))
            hint = ""


def _lists_of_objects(path: tuple[str, ...], dtype: pa.DataType) -> Iterator[tuple[str, ...]]:
    if pa.types.is_list(dtype) and pa.types.is_struct(dtype.value_type):
        yield path
    elif pa.types.is_struct(dtype):
        for field in dtype:
            yield from _lists_of_objects((*path, field.name), field.type)


def _line(under: tuple[str, ...], key: str, value: Any) -> ContractLine:
    return ContractLine(under, f"{_yaml(key)}: {_yaml(value)}")


def _yaml(value: Any) -> str:
    """On one line. What a screen would not show, or copying could change, is escaped; a YAML library leaves it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_yaml, value))}]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    composed = unicodedata.is_normalized("NFC", value)
    if composed and _PLAIN_TEXT.fullmatch(value):
        return value
    shown = (c if composed and c.isprintable() and c != "\\" else c.encode("unicode_escape").decode() for c in value)
    return '"' + "".join(shown).replace('"', '\\"') + '"'


def to_paste(suggestions: Sequence[Suggestion], dataset: Dataset) -> list[str]:
    """The lines, indented as in the contract, in groups that each follow a sentence on where they go."""
    tables = _stated(dataset)
    blocks: set[tuple[str, ...]] = {(), ("tables",)} if tables else {()}
    blocks |= {("tables", name) for name in tables}
    blocks |= {("tables", name, "columns") for name, table in tables.items() if table.columns}
    groups: dict[tuple[str, ...], dict[str, Any]] = {}
    for line in (line for suggestion in suggestions for line in suggestion.lines):
        depth = max(depth for depth in range(len(line.under) + 1) if line.under[:depth] in blocks)
        tree = groups.setdefault(line.under[:depth], {})
        for text in (*(f"{_yaml(key)}:" for key in line.under[depth:]), line.text):
            tree = tree.setdefault(text, {})
    lines = []
    for under, tree in groups.items():
        place = f"under {'.'.join(under)}" if under else "at the end"
        where = f"In {dataset.shown_path}, put this {place}, in place of any line of the same name:"
        lines += [
            f"Save this as {dataset.shown_path}:" if dataset.text is None else where,
            *_indented(tree, len(under)),
        ]
    return lines


def _indented(tree: Mapping[str, Any], depth: int) -> Iterator[str]:
    for text, below in tree.items():
        yield "  " * depth + text
        yield from _indented(below, depth + 1)
