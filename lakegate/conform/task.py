"""One worker's share of staging. A task is a pure function of its inputs, so any executor can run or repeat it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event
from typing import NamedTuple

from lakegate.conform.accounts import Accounts, FileCounts
from lakegate.conform.batches import Batch, SourceChunk, batches
from lakegate.conform.conforming import Conformed, Conformer, Mismatch
from lakegate.conform.dropped_rows import DroppedRows
from lakegate.conform.masks import MaskKey
from lakegate.conform.read_once import ReadOnce
from lakegate.conform.recipe import Recipe
from lakegate.conform.rejects import RejectWriter
from lakegate.conform.sifting import Sieve, Sifted, without
from lakegate.errors import FaultyFile
from lakegate.faults import Fault
from lakegate.lake.parts import DataPart
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.store import Store, side_by_side
from lakegate.lake.writer import FileLayout, PartWriter, Temporary
from lakegate.readers.chunks import Chunk, Span
from lakegate.sources.extents import Extent, fetch
from lakegate.sources.opening import Opener
from lakegate.sources.units import Unit

_GROUP_BYTES = 8 * 2**20
_MISMATCHES_A_COLUMN = 8
_FILES_AFTER_A_FAULT = 40
"""Are read together, since each further fault wastes some of the work on the files beside it."""


class Piece(NamedTuple):
    number: int
    """Of its ledger entry."""
    label: str
    unit: Unit
    url: str
    span: Span | None = None
    extents: tuple[Extent, ...] = ()
    """All that another machine needs of the file to read the span, which is then its task's only piece."""

    @property
    def size(self) -> int:
        return self.unit.size if self.span is None else self.span.end - self.span.start


_Group = list[tuple[Piece, Path, int | None]]


@dataclass(frozen=True)
class Task:
    store: Store
    folder: str
    opener: Opener
    recipe: Recipe
    layout: FileLayout
    pieces: tuple[Piece, ...]
    remote: bool = False
    """It runs on another machine, which cannot use the opener's folder."""
    mask_key: MaskKey | None = None
    key_labels: Mapping[str, str] = field(default_factory=dict)
    dropped_rows: DroppedRows | None = None
    goes_on: bool = False
    """A faulty file is noted, and the others are staged."""
    read_once: ReadOnce | None = None
    temporary: Temporary | None = None


@dataclass
class Outcome:
    parts: list[DataPart] = field(default_factory=list)
    file_counts: dict[int, FileCounts] = field(default_factory=dict)
    nulled: Counter[tuple[str, str]] = field(default_factory=Counter)
    changed: Counter[tuple[str, str]] = field(default_factory=Counter)
    filled: set[str] = field(default_factory=set)
    """The columns that have a value, if only in a row that is rejected or skipped."""
    respelled: set[str] = field(default_factory=set)
    """The columns whose numbers were not all written plainly."""
    mismatches: list[Mismatch] = field(default_factory=list)
    """If there are any, the rest is void and the task must run again with wider columns."""
    faults: list[Fault] = field(default_factory=list)
    """Of the files that could not be staged whole."""


def stage(task: Task, cancelled: Event | None = None) -> Outcome:
    outcome, noted, recipe = Outcome(), Counter[str](), task.recipe
    conformer = Conformer(recipe, task.opener.settings.nulls)
    writer = PartWriter(task.store, task.folder, task.layout, task.temporary)
    accounts = Accounts(RejectWriter(task.store, task.folder), task.opener.masked, task.key_labels)
    with ExitStack() as stack:
        stack.callback(writer.abandon)
        opener = replace(task.opener, folder=stack.enter_context(scratch_folder())) if task.remote else task.opener
        for position, batch in enumerate(batches(_sifted(task, _chunks(task, opener, outcome.faults)))):
            for rows in _conformed(task, conformer, batch, outcome.faults):
                if cancelled and cancelled.is_set():
                    return outcome
                outcome.mismatches += [m for m in rows.mismatches if noted[m.name] < _MISMATCHES_A_COLUMN]
                noted.update(mismatch.name for mismatch in rows.mismatches)
                if not outcome.mismatches:
                    stored, good = conformer.stored(rows, task.layout.schema, task.mask_key), rows.good
                    accounts.add_rows(rows, stored, conformer.names)
                    outcome.nulled += rows.nulled
                    outcome.changed += rows.changed
                    outcome.respelled |= rows.respelled
                    outcome.filled.update(name for name, one in rows.arrays.items() if one.null_count < len(one))
                    writer.write(stored if good.all() else stored.filter(good))
            if outcome.mismatches and position == 0:
                break  # starting again is cheap now; later on, it pays to find the other mismatches first
            for source in batch.chunks:
                accounts.add_file(source, is_own=not recipe.parent)
        outcome.file_counts = accounts.finish()
        if not outcome.mismatches:
            outcome.parts = writer.finish()
    return outcome


def _conformed(task: Task, conformer: Conformer, batch: Batch, faults: list[Fault]) -> Iterable[Conformed]:
    """Where a batch of several files cannot tell which is at fault, each is tried alone."""
    conformed = map(conformer.conform, conformer.reshaped(batch))
    if not task.goes_on:
        return conformed
    try:
        found = list(conformed)
        unplaced = (one for rows in found for one in rows.mismatches if one.line is None)
        if len(batch.chunks) == 1 or task.recipe.settled.isdisjoint(one.name for one in unplaced):
            return found
    except FaultyFile as error:
        if len(batch.chunks) == 1:
            faults += error.faults
            return ()
    return (rows for source in batch.chunks for rows in _conformed(task, conformer, Batch([source]), faults))


def _chunks(task: Task, opener: Opener, faults: list[Fault]) -> Iterator[SourceChunk]:
    paths = _fetched(task, opener.folder) if task.remote else {}
    sizes = task.read_once.sizes if task.read_once else {}
    for group in _groups(((piece, paths.get(piece.url) or Path(piece.url)) for piece in task.pieces), opener, sizes):
        if task.read_once and group[0][2] is not None and group[0][2] <= _GROUP_BYTES:
            yield from _recalled(group, opener, faults, task.read_once)
        else:
            yield from _readable(group, opener, faults) if task.goes_on else _read(group, opener)


def _recalled(group: _Group, opener: Opener, faults: list[Fault], memory: ReadOnce) -> Iterator[SourceChunk]:
    known, fresh = memory.under(opener), defaultdict[Unit, list[Chunk]](list)
    for source in _readable([one for one in group if one[0].unit not in known], opener, found := list[Fault]()):
        fresh[source.unit].append(source.chunk)
    faults += found
    for piece, _, size in group:
        chunks = fresh[piece.unit] or known.get(piece.unit, ())
        is_whole = not any(fault.is_in(piece.unit._replace(part="").shown) for fault in found)
        if fresh[piece.unit] and is_whole and memory.takes(size or 0, chunks):
            known[piece.unit] = chunks
        yield from (SourceChunk(piece.number, piece.label, piece.unit, chunk, size) for chunk in chunks)


def _read(group: _Group, opener: Opener) -> Iterator[SourceChunk]:
    files = [(piece.unit, path) for piece, path, _ in group]
    alone = ((0, chunk) for chunk in opener.read(*files[0], group[0][0].span)) if len(group) == 1 else None
    for place, chunk in alone or opener.read_whole(files):
        piece, _, size = group[place]
        yield SourceChunk(piece.number, piece.label, piece.unit, chunk, size)


def _readable(group: _Group, opener: Opener, faults: list[Fault]) -> Iterator[SourceChunk]:
    """Readers go through files in order, so after a faulty one they go on with those that have given nothing."""
    given = set()
    try:
        for source in _read(group, opener) if group else ():
            given.add(source.number)
            yield source
    except FaultyFile as error:
        named = {piece.number for piece, _, _ in group if error.faults[0].is_in(piece.unit._replace(part="").shown)}
        if not named:
            raise
        faults += error.faults
        rest = [one for one in group if one[0].number not in given and one[0].number not in named]
        for start in range(0, len(rest), _FILES_AFTER_A_FAULT):
            yield from _readable(rest[start : start + _FILES_AFTER_A_FAULT], opener, faults)


def _sifted(task: Task, sources: Iterator[SourceChunk]) -> Iterator[SourceChunk]:
    sieve = task.dropped_rows and Sieve(
        task.dropped_rows, task.recipe.root.columns, task.opener.settings.nulls, task.mask_key
    )
    for source in sources:
        lines = sieve.sift(source) if sieve else Sifted()
        yield replace(source, chunk=without(source.chunk, lines), had_purged=lines.erases) if any(lines) else source


def _groups(pieces: Iterable[tuple[Piece, Path]], opener: Opener, sizes: dict[Unit, int | None]) -> Iterator[_Group]:
    """Small files of one format go together, each with its size once unpacked."""
    group: _Group = []
    filled = 0
    for piece, path in pieces:
        if not piece.span and piece.unit not in sizes:
            sizes[piece.unit] = opener.size(piece.unit, path)
        size = None if piece.span else sizes[piece.unit]
        weight = _GROUP_BYTES if size is None else max(size, 1)
        if group and (filled + weight > _GROUP_BYTES or piece.unit.format != group[0][0].unit.format):
            yield group
            group, filled = [], 0
        group.append((piece, path, size))
        filled += weight
    if group:
        yield group


def _fetched(task: Task, folder: Path) -> dict[str, Path]:
    pieces = {piece.url: piece for piece in task.pieces}  # the members of an archive share one
    paths = side_by_side(lambda piece: fetch(task.store, piece.url, piece.unit, piece.extents, folder), pieces.values())
    return dict(zip(pieces, paths, strict=True))
