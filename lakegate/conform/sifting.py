"""Takes a table's dropped rows out of what a reader gives. Their lines become skipped lines, without their text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, starmap
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from lakegate.conform.arrow_types import as_text
from lakegate.conform.batches import Batch, SourceChunk
from lakegate.conform.cells import Cells, cells_of, identities
from lakegate.conform.column import Column
from lakegate.conform.dropped_rows import DroppedRows, RowIdentity
from lakegate.conform.masks import MaskKey
from lakegate.conform.matching import column_named, match_headers
from lakegate.conform.mentions import phrases_in
from lakegate.contracts.names import LINEAGE
from lakegate.readers.chunks import Chunk, Reject
from lakegate.readers.passed_over import DROPPED_ROW, skipped_lines
from lakegate.sources.units import PURGED

NOT_SHOWN = "(dropped)"


class Sifted(NamedTuple):
    """Lines of a file."""

    dropped: frozenset[int] = frozenset()
    purged: frozenset[int] = frozenset()
    """Those of the `dropped` ones that bronze must not have."""
    mentioning: frozenset[int] = frozenset()
    """Rejected and skipped lines that mention a purged row."""

    def joined(self, *others: "Sifted") -> "Sifted":
        return Sifted(*(frozenset().union(*lines) for lines in zip(self, *others, strict=True)))

    def shared_with(self, *others: "Sifted") -> "Sifted":
        return Sifted(*(first.intersection(*rest) for first, *rest in zip(self, *others, strict=True)))

    @property
    def erases(self) -> bool:
        return bool(self.purged or self.mentioning)


@dataclass(frozen=True)
class Sieve:
    rows: DroppedRows
    columns: Sequence[Column]
    """The table's, as they are today."""
    nulls: Sequence[str]
    key: MaskKey | None

    def sift(self, source: SourceChunk) -> Sifted:
        batch, lines, dropped, purged = Batch([source]), source.chunk.lines, set[int](), set[int]()
        for identity, known in self.rows.rows if len(lines) else ():
            for cells in self._readings(batch, identity) if known else ():
                digests = self.rows.digests(identities(one.text for one in cells))
                found = lines[np.fromiter(map(known.__contains__, digests), bool, len(lines))].tolist()
                dropped.update(found)
                purged.update(found if identity.purged else ())
        return Sifted(frozenset(dropped), frozenset(purged), frozenset(self._mentioning(source.chunk)))

    def may_hide_purged_rows(self, source: SourceChunk) -> bool:
        """For a file that today's columns do not describe: whether it lacks one that tells them, and mentions one."""
        batch, purged = Batch([source]), (identity for identity, _ in self.rows.rows if identity.purged)
        if all(_count_found(next(self._readings(batch, one))) == len(set(one.names) - set(LINEAGE)) for one in purged):
            return False
        others = batch.table.filter(~np.isin(source.chunk.lines, list(self.sift(source).purged)))
        columns = (as_text(column.combine_chunks()).to_pylist() for column in others.columns)
        headers, rows = batch.table.column_names, zip(*columns, strict=True)
        return any(self.is_mentioned("\t".join(cell or "" for cell in row), headers) for row in chain([headers], rows))

    def is_mentioned(self, text: str, headers: Sequence[str] = ()) -> bool:
        """Whether the text mentions a purged row."""
        found = set(self.rows.digests(phrases_in(text, headers))) if self.rows.mentions else set()
        return any(found.issuperset(mention) for first in found for mention in self._mentions.get(first, ()))

    @cached_property
    def _mentions(self) -> dict[str, list[tuple[str, ...]]]:
        by_first = defaultdict(list)
        for mention in self.rows.mentions:
            by_first[mention[0]].append(mention)
        return by_first

    def _mentioning(self, chunk: Chunk) -> Iterator[int]:
        headers = () if isinstance(chunk.data, list) else chunk.data.column_names
        loose = [*chunk.rejects, *skipped_in(chunk)] if self.rows.mentions else ()
        return (one.line for one in loose if one.reason != DROPPED_ROW and self.is_mentioned(one.raw, headers))

    def _readings(self, batch: Batch, identity: RowIdentity) -> Iterator[list[Cells]]:
        """The columns as they were read at the drop, and as they are now. One that finds fewer of them is left out."""
        then = [Column.of(name, column, identity.reader) for name, column in identity.columns.items()]
        then = _following_a_rename(then, batch.table.column_names, identity.own_names)
        readings = [list(cells_of(batch, then, identity.names, identity.reader.nulls, self.key).values())]
        today = {name: column_named(name, self.columns) for name in identity.own_names}
        masks = {today[name]: identity.columns[name].mask for name in today}
        now = [replace(column, mask=masks.get(column.name)) for column in self.columns]
        if len(masks) == len(today) and masks.keys() <= {column.name for column in now}:
            paths = (name.partition(".") for name in identity.names)
            names = [today.get(column, column) + dot + path for column, dot, path in paths]
            readings += [list(cells_of(batch, now, names, self.nulls, self.key).values())]
        most = max(map(_count_found, readings))
        best = [cells for cells in readings if _count_found(cells) == most]
        is_same = all(one.typed.equals(other.typed) for one, other in zip(best[0], best[-1], strict=True))
        return iter(best[:1] if is_same else best)


def _following_a_rename(columns: Sequence[Column], headers: Sequence[str], names: Sequence[str]) -> list[Column]:
    """Where a file lacks one of the named columns, the only unknown header or that in its place stands for it."""
    known, matched = {column.name for column in columns}, [column.name for column in match_headers(headers, columns)]
    unknown = {place: headers[place] for place, name in enumerate(matched) if name not in known and headers[place]}

    def renamed(place: int, column: Column) -> Column:
        header = next(iter(unknown.values())) if len(unknown) == len(known - set(matched)) == 1 else unknown.get(place)
        return (
            replace(column, header=header)
            if header and column.name in names and column.is_read and column.name not in matched
            else column
        )

    return list(starmap(renamed, enumerate(columns)))


def _count_found(cells: Sequence[Cells]) -> int:
    return sum(one.header is not None for one in cells)


def skipped_in(chunk: Chunk) -> Iterator[Reject]:
    return map(Reject.of_row, *chunk.skipped.to_pydict().values()) if chunk.skipped else iter(())


def without(chunk: Chunk, sifted: Sifted) -> Chunk:
    if not any(sifted):
        return chunk

    def told(row: Reject) -> Reject:
        return Reject(row.line, PURGED, PURGED) if row.line in sifted.mentioning else row

    kept = ~np.isin(chunk.lines, list(sifted.dropped))
    data = list(compress(chunk.data, kept)) if isinstance(chunk.data, list) else chunk.data.filter(kept)
    skipped = [(row.line, row.reason, row.raw) for row in map(told, skipped_in(chunk))]
    skipped += [(line, DROPPED_ROW, NOT_SHOWN) for line in sifted.dropped]
    rejects = tuple(map(told, chunk.rejects))
    return replace(chunk, data=data, lines=chunk.lines[kept], rejects=rejects, skipped=skipped_lines(skipped))


def count_dropped(chunk: Chunk) -> int:
    return int(pc.sum(pc.equal(chunk.skipped["reason"], DROPPED_ROW)).as_py()) if chunk.skipped else 0
