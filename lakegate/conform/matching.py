"""The one mapping from a source's names to columns: for headers, keys and elements, flat or nested."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.conform.arrow_types import struct_fields
from lakegate.conform.column import Column, Values
from lakegate.contracts.names import ATTRIBUTE, LINEAGE, bare, column_names, fold, identity, unclaimed
from lakegate.readers.chunks import Kind

_Rule = tuple[Sequence[str | None], Callable[[Column], Iterable[str | None]]]


class Match(NamedTuple):
    column: Column
    header: str
    values: Values


def match_headers(headers: Sequence[str], columns: Sequence[Column]) -> list[Column]:
    """The column that each header fills. It is a new one where none matches, and notes a header that it claims."""
    names = column_names(headers)
    free = {column.name: column for column in columns}
    found: dict[int, Column] = {}
    for wanted, offered in _rules(headers, names, columns):
        if len(found) == len(headers):
            break
        if not any(wanted):
            continue
        offers: dict[str | None, deque[str]] = defaultdict(deque)
        for column in free.values():
            for spelling in offered(column):
                offers[spelling].append(column.name)
        for place, spelling in enumerate(wanted):
            while spelling is not None and place not in found and offers[spelling]:
                if (name := offers[spelling].popleft()) in free:
                    found[place] = _claiming(free.pop(name), headers[place] or names[place], names[place])
    taken = {column.name for column in columns}
    for place, (header, name) in enumerate(zip(headers, names, strict=True)):
        if place not in found:
            spelling, name = header or name, unclaimed((name in taken and fold(header)) or name, taken)
            found[place] = Column(name, pa.null(), header=spelling if spelling != name else None, is_new=True)
            taken.add(name)
    return [found[place] for place in range(len(headers))]


def _rules(headers: Sequence[str], names: Sequence[str], columns: Sequence[Column]) -> Iterable[_Rule]:
    """What each header asks for and what a column offers, from the surest match to the loosest."""
    spelled = [header or name for header, name in zip(headers, names, strict=True)]
    # Exact spellings go first, so that two spellings in one file cannot swap columns when their order changes.
    # A header that a file repeats fills `id` before `id_2`, though only the latter states it.
    repeated = {one.header for one in columns if one.header and _is_made_of(one.name, one.header)}
    yield spelled, lambda column: [column.header or (column.name if column.name in repeated else None)]
    # Where a contract has `c` and `c_2` and no headers for them, look-alikes fill them in order.
    waiting = {name for column in columns for name in column.unclaimed}
    numbered = [name if f"{fold(header)}_2" in waiting else None for header, name in zip(spelled, names, strict=True)]
    yield numbered, lambda column: column.unclaimed
    yield spelled, lambda column: [column.header or column.name]
    yield list(map(identity, spelled)), lambda column: _identities(column)[:1]
    yield list(map(identity, spelled)), _identities
    yield from _attribute_rules(headers)
    yield [fold(header) or name for header, name in zip(headers, names, strict=True)], lambda column: column.unclaimed


def _attribute_rules(headers: Sequence[str]) -> Iterable[_Rule]:
    """A contract may call an XML attribute `id`, or `@id` beside another `id`, and leave out its namespace."""
    names = [bare(header) if header.startswith(ATTRIBUTE) else None for header in headers]
    plain = [name if header == f"{ATTRIBUTE}{name}" else None for header, name in zip(headers, names, strict=True)]
    qualified = [None if own else name for name, own in zip(names, plain, strict=True)]
    for wanted in (qualified, plain):
        yield [name and f"@{name}" for name in wanted], lambda column: [column.header]
    for wanted in (plain, qualified):
        yield wanted, lambda column: [] if column.is_new else [column.header or column.name]
        yield [name and identity(name) for name in wanted], lambda column: [] if column.is_new else _identities(column)


def _identities(column: Column) -> list[str]:
    """Its name counts only if a person chose it: `a`, made of the header `A+`, does not stand for `A`."""
    chosen = [] if _is_made_of(column.name, fold(column.header or column.name) or "column") else [column.name]
    return [identity(spelling) for spelling in (column.header or column.name, *column.aliases, *chosen)]


def _is_made_of(name: str, words: str) -> bool:
    stem, _, number = name.rpartition("_")
    return name == words or (stem == words and number.isdecimal())


def _claiming(column: Column, header: str, name: str) -> Column:
    if not column.unclaimed:
        return column
    column = replace(column, unclaimed=column.unclaimed - {fold(header), name})
    if identity(header) in _identities(column):
        return column
    return replace(column, aliases=(*column.aliases, header)) if column.header else replace(column, header=header)


def column_named(name: str, columns: Sequence[Column]) -> str:
    """The column that a person means by its name or its header. If there is none, the name as it was given."""
    known = {column.name for column in columns}
    by_words = fold(name) if identity(name) == identity(fold(name)) else name  # `Price` for `Price ($)`
    headed = match_headers([name], columns)[0].name if name not in LINEAGE else name
    return next((one for one in (name, headed, by_words) if one in known), name)


def claimed_by(source: Sequence[pa.Field], columns: Sequence[Column]) -> tuple[Column, ...]:
    """The columns, each having claimed its name in a source's schema, and so on for their nested fields."""
    known = {column.name: column for column in columns}
    for given, column in zip(source, match_headers([given.name for given in source], columns), strict=True):
        if column.fields and not pa.types.is_map(column.dtype):
            inner = sorted(struct_fields(given.type), key=lambda field: field.name.swapcase())
            column = replace(column, fields=claimed_by(inner, column.fields))
        known[column.name] = column
    return tuple(known[column.name] for column in columns)


def match_values(
    headers: Sequence[str], given: Sequence[Values], columns: Sequence[Column], keyed: bool
) -> list[Match]:
    """`keyed` records may each spell a key in their own way; the spellings are one column unless a record has both."""
    matches = dict(enumerate(map(Match, match_headers(headers, columns), headers, given)))
    known = {column.name for column in columns}
    first: dict[str, int] = {}
    for place in sorted(matches, key=lambda place: matches[place].column.name not in known) if keyed else ():
        column, header, (array, kind) = matches[place]
        if header.startswith(ATTRIBUTE) and column.name not in known:  # alone, it may fill its namesake's column
            alone = match_headers([header], columns)[0].name
            if namesakes := [at for at, match in matches.items() if match.column.name == alone and alone in known]:
                first[identity(header)] = namesakes[0]
        twin = first.setdefault(identity(header), place)
        other = matches[twin].values.array
        if twin != place and column.name not in known and array.type == other.type:
            both = pc.coalesce(other, array)
            if both.null_count == other.null_count + array.null_count - len(array):
                matches[twin] = matches[twin]._replace(values=Values(both, kind))
                del matches[place]
    return list(matches.values())


def match_fields(structs: Values, columns: Sequence[Column]) -> list[Match]:
    """In the struct's order. Look-alikes are named in sorted order, which is the same in every file."""
    keys, children = structs.array.type.names, structs.array.flatten()
    order = sorted(range(len(keys)), key=lambda place: keys[place].swapcase())
    given = [Values(children[place], structs.kind) for place in order]
    matches = match_values([keys[place] for place in order], given, columns, structs.kind is not Kind.TYPED)
    places = {key: place for place, key in enumerate(keys)}
    return sorted(matches, key=lambda match: places[match.header])
