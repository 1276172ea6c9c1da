"""Decides which table each unit belongs to."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from glob import escape
from pathlib import PurePosixPath

from lakegate.contracts.model import Contract
from lakegate.contracts.names import LINEAGE, NANOS_SUFFIX, fold, identity, unclaimed
from lakegate.sources.discovery import EVERYTHING, Candidate
from lakegate.sources.paths import without_numbers

Headers = Callable[[Candidate], frozenset[str]]
_LIKENESS = 0.6
_MOST_COMPARED = 50  # more files than this with one name are one table, whatever their columns


def alike(first: frozenset[str], second: frozenset[str]) -> bool:
    return len(first & second) > _LIKENESS * len(first | second) or not first or not second


class Router:
    def __init__(self, contract: Contract, parts_of: Callable[[str], Collection[str]] = lambda _: ()) -> None:
        """`parts_of` gives the sheets or database tables that a table has been fed from."""
        self._tables, self._parts_of = contract.tables, parts_of

    @cached_property
    def _patterns(self) -> list[tuple[str, str]]:
        return [(name, glob) for name, table in self._tables.items() for glob in table.files if glob != EVERYTHING]

    def by_path(self, candidate: Candidate) -> list[str]:
        """The contract's tables that claim a unit by pattern or by name."""
        if claimed := [name for name, glob in self._patterns if candidate.matches(glob)]:
            return list(dict.fromkeys(claimed))
        part, names = candidate.unit.part, [name for name in reversed(candidate.names) if name in self._tables]
        for name in sorted(names, key=lambda name: bool(part) and part not in self._parts_of(name)):
            files = self._tables[name].files
            if EVERYTHING in files or ((not files or candidate.one_off) and self._takes_part(name, candidate)):
                return [name]
        if catch_all := [name for name, table in self._tables.items() if EVERYTHING in table.files]:
            return catch_all[:1]
        return list(self._tables) if candidate.nameless and len(self._tables) == 1 else []

    def _takes_part(self, table: str, candidate: Candidate) -> bool:
        """A table's name never joins two parts of one file, nor two parts whose names differ in a sign."""
        part = candidate.unit.part
        if not part or part in (known := self._parts_of(table)):
            return True
        namesakes = {identity(other) for other in known if fold(other) == fold(part)}
        if not candidate.file_parts.isdisjoint(known) or (namesakes and identity(part) not in namesakes):
            return False
        return _by_name(candidate.file_parts).get(table, [part])[0] == part

    def by_likeness(self, candidate: Candidate, headers: Headers) -> list[str]:
        """The table with like columns whose name differs from the unit's only by a number."""
        if candidate.unit.part or len(candidate.names) < 2:
            return []
        family = without_numbers(candidate.names[-1])
        named = [name for name in self._tables if without_numbers(name) == family]
        # Half is enough here: a drifted delivery should meet the gate, not start a table of its own.
        return [n for n in named if 2 * len(headers(candidate) & self.headers_of(n)) >= len(self.headers_of(n))][:1]

    def headers_of(self, table: str) -> frozenset[str]:
        columns = self._tables[table].columns.items()
        own = ((name, column) for name, column in columns if name not in LINEAGE and not name.endswith(NANOS_SUFFIX))
        return frozenset(fold(column.header or "") or name for name, column in own)


def new_tables(
    candidates: Iterable[Candidate], headers: Headers, depth: int = 0
) -> Iterator[tuple[str, list[Candidate]]]:
    """Groups units under their most general name, and splits a group whose columns are not alike."""
    groups: dict[tuple[str, str], list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        groups[candidate.names[min(depth, len(candidate.names) - 1)], _variant(candidate)].append(candidate)
    for (name, _), group in groups.items():
        kinds = list({candidate.names: candidate for candidate in group}.values())
        if len(kinds) == 1:
            yield (kinds[0].lone_name if depth == 0 or kinds[0].lone_name == kinds[0].names[-1] else name), group
        elif (
            len(kinds) > _MOST_COMPARED
            or all(len(kind.names) <= depth + 1 for kind in kinds)
            or all(alike(headers(kinds[0]), headers(other)) for other in kinds[1:])
        ):
            yield name, group
        else:
            yield from new_tables(group, headers, depth + 1)


def _variant(candidate: Candidate) -> str:
    """Tells apart the parts that would give a table the same name."""
    part = candidate.unit.part
    twins = [other for other in _by_name(candidate.file_parts).get(fold(part), ()) if identity(other) == identity(part)]
    return f"#{part}" if part in twins[1:] else identity(part)


@lru_cache(maxsize=16)
def _by_name(parts: frozenset[str]) -> dict[str, list[str]]:
    """The parts that fold to each name, with the one that has the best claim to it first."""
    named: dict[str, list[str]] = defaultdict(list)
    for part in sorted(parts, key=lambda part: (identity(part) != identity(fold(part)), part != fold(part), part)):
        named[fold(part)].append(part)
    return dict(named)


def named_tables(
    groups: Sequence[tuple[str, list[Candidate]]], taken: Collection[str]
) -> Iterator[tuple[str, tuple[str, ...], list[Candidate]]]:
    """Each new table's name, `files` and units. One that cannot have its own name finds its files by pattern."""

    def has_best_claim(group: list[Candidate]) -> bool:
        part = group[0].unit.part
        return not part or _by_name(group[0].file_parts)[fold(part)][0] == part

    owners = {name: group for name, group in reversed(groups) if name not in taken and has_best_claim(group)}
    used = {*taken, *owners}
    for wanted, group in groups:
        if owners.get(wanted) is group:
            yield wanted, (), group
            continue
        used.add(name := unclaimed(wanted, used))
        yield name, tuple(dict.fromkeys(filter(None, map(_pattern, group)))), group


def _pattern(candidate: Candidate) -> str | None:
    """A part is found in later files of its kind too."""
    part = candidate.unit.part
    if part and fold(part) == candidate.names[0]:
        suffix = PurePosixPath(candidate.path.removesuffix(f"#{part}")).suffix
        return f"*{escape(suffix)}#{escape(part)}"
    return None if candidate.one_off else candidate.path
