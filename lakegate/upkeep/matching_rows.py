"""Works out which rows `drop --where` means, and how a table is to tell them from now on.

With a key, a row of the table that matches takes all versions of its key along. A purge also looks at every row in
bronze: one that matches there takes its key too, unless the table has a row of that key which does not.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakegate.commit.descriptions import undescribed
from lakegate.conform.arrow_types import as_text
from lakegate.conform.batches import Batch, SourceChunk
from lakegate.conform.cells import Cells, cells_of, columns_in, held_cells, identities
from lakegate.conform.column import READER_DEFAULTS, Column
from lakegate.conform.dropped_rows import RowIdentity
from lakegate.conform.masks import MaskKey
from lakegate.conform.mentions import mention_of
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import LINEAGE, NANOS_SUFFIX
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.cores import core_count
from lakegate.errors import UnreadableFile
from lakegate.gates.results import counted, listed
from lakegate.load.claims import Claim, Keeper
from lakegate.proof.inventory import LedgeredTable
from lakegate.readers.chunks import Chunk, Kind
from lakegate.sources.units import Unit
from lakegate.upkeep.condition import RowCondition

_PHRASES = pa.list_(pa.string())
_MATCHES = pa.schema(
    {"key": pa.string(), "row": pa.string(), "identity": pa.int64(), "key_mention": _PHRASES, "mention": _PHRASES}
)
"""A row's key, if it has one; what tells it without, by which of the identities; and the phrases that mention it."""
Told = tuple[RowIdentity, pa.Array]


@dataclass(frozen=True)
class Matches:
    keys: Told
    rows: Sequence[Told]
    """Those that go without their key."""
    keys_staying: int
    mentions: Iterable[Sequence[str]]

    def __bool__(self) -> bool:
        return bool(len(self.keys[1])) or self.has_lone_rows

    @property
    def has_lone_rows(self) -> bool:
        return any(len(texts) for _, texts in self.rows)

    def consequences(self) -> Iterator[str]:
        if keys := len(self.keys[1]):
            yield f"All versions of {counted(keys, 'key')} go, and later rows with those keys are held off."
        if self.keys_staying:
            yield (
                f"The table keeps its rows of {counted(self.keys_staying, 'key')}, of which only earlier versions "
                "match. To have those go too, name them by their key."
            )
        for identity in (identity for identity, texts in self.rows if len(texts)):
            yield f"Every later row with the same values in {', '.join(listed(identity.names, 8))} is held off too."


def texts_of(rows: pa.Table, identity: RowIdentity) -> pa.Array:
    """For rows of a table."""
    return identities(one.text for one in held_cells(rows, identity.names).values())


@dataclass(frozen=True)
class Matching:
    table: LedgeredTable
    keeper: Keeper
    alternatives: Sequence[RowCondition]
    key: MaskKey | None
    purging: bool

    def matches(self, claims: Sequence[Claim]) -> Matches:
        """`claims` are for the files to look at besides the table."""
        with ThreadPoolExecutor(core_count()) as pool:
            in_files = [found for tables in pool.map(self._in_file, claims) for found in tables]
        held, given = (pa.concat_tables([_MATCHES.empty_table(), *found]) for found in (self._in_table(), in_files))
        given_keys = given["key"].drop_null().unique()
        staying = self._held_among(given_keys.filter(pc.invert(pc.is_in(given_keys, held["key"].combine_chunks()))))
        both = pa.concat_tables([held, given])
        with_key = pc.and_(both["key"].is_valid(), pc.invert(pc.is_in(both["key"], staying)))
        keyed, alone = both.filter(with_key), both.filter(pc.invert(with_key))
        rows = [
            (identity, alone.filter(pc.field("identity") == number)["row"].unique())
            for number, identity in enumerate(self._identities)
        ]
        mentions = [*keyed["key_mention"].to_pylist(), *both["mention"].to_pylist()]
        mentions += [phrases for condition in self.alternatives for phrases in self._literal_mentions(condition)]
        return Matches(
            (self._identity(self._contract.key), keyed["key"].unique()),
            rows if len(rows[-1][1]) else rows[:-1],
            len(staying.unique()),
            {tuple(phrases) for phrases in mentions if phrases and self.purging},
        )

    @cached_property
    def _contract(self) -> TableContract:
        """The rows of one line go together, since bronze can lose only whole lines."""
        return self.keeper.contract.by_line

    @cached_property
    def _identities(self) -> list[RowIdentity]:
        """One for each alternative, and last the whole row's.

        A purge must hold a row off even if its other values change. The number of a line alone tells no row.
        """
        contract, identities = self._contract, []
        own = contract.stored_columns
        whole = [name for name in own if not (name.endswith(NANOS_SUFFIX) and name.removesuffix(NANOS_SUFFIX) in own)]
        for condition in self.alternatives:
            lineage = [name for name in condition.names if name in LINEAGE]
            identities.append(condition.names if self.purging and not lineage else (*whole, *lineage))
        return [self._identity(sorted({*contract.key, *names})) for names in (*identities, whole)]

    @cached_property
    def _names(self) -> list[str]:
        """All that is read of a row, unless some turn out to be told only as a whole."""
        named = [name for condition in self.alternatives for name in condition.names]
        return list({*named, *columns_in(named), *(name for one in self._identities[:-1] for name in one.names)})

    def _identity(self, names: Sequence[str]) -> RowIdentity:
        contract = undescribed(self._contract, self._contract.columns)
        reader = ReaderSettings(**contract.reader.model_dump(include={"nulls", *READER_DEFAULTS}))
        return RowIdentity(names=tuple(names), columns=contract.columns, reader=reader, purged=self.purging)

    def _in_table(self) -> Iterator[pa.Table]:
        for rows in self.table.row_set(self.table.live).scan(self.table.live.schema.names):
            yield from self._matching(partial(held_cells, rows))

    def _in_file(self, claim: Claim) -> list[pa.Table]:
        read = partial(cells_of, nulls=claim.opener.settings.nulls, key=self.key)
        try:
            readers = (partial(read, Batch([source]), claim.columns) for source in claim.sources())
            return [found for cells in readers for found in self._matching(cells)]
        except UnreadableFile:
            if claim.entry.is_current:
                raise
            return []

    def _matching(self, cells_named: Callable[[Sequence[str]], Mapping[str, Cells]]) -> Iterator[pa.Table]:
        """Null tells no row, so one that matches with nothing but nulls is told by all its values."""
        cells = cells_named(self._names)
        for number, condition in enumerate(self.alternatives):
            holds, has_value = condition.holds(cells), _any_valid(cells[name].typed for name in condition.names)
            if (holds & has_value).any():
                yield self._described(cells, holds & has_value, condition, number)
            if (holds & ~has_value).any():
                whole = cells_named([*self._names, *self._identities[-1].names])
                yield self._described(whole, holds & ~has_value, condition, len(self.alternatives))

    def _described(
        self, cells: Mapping[str, Cells], chosen: NDArray[np.bool_], condition: RowCondition, identity: int
    ) -> pa.Table:
        found, key = {name: one.filter(chosen) for name, one in cells.items()}, self._contract.key
        rows = identities(found[name].text for name in self._identities[identity].names)
        keys = pa.nulls(len(rows), pa.string())
        if key:
            keys = pc.if_else(_any_valid(found[n].text for n in key), identities(found[n].text for n in key), None)
        mentions = (_mentions([found[name] for name in names], len(rows)) for names in (key, condition.names))
        return pa.table([keys, rows, pa.repeat(identity, len(rows)), *mentions], schema=_MATCHES)

    def _literal_mentions(self, condition: RowCondition) -> list[list[str]]:
        """A value that the condition names may stand in broken rows only."""
        contract, literals, (name, *others) = self._contract, condition.literals, condition.names
        if others or name not in contract.columns or not literals:
            return []
        column = replace(Column.of(name, contract.columns[name], contract.reader), expression=None)
        data = pa.table([literals], schema=pa.schema([Kind.CELLS.field(column.header or name, pa.string())]))
        source = SourceChunk(0, "", Unit("", "", "", 0, "csv"), Chunk(data, np.arange(len(literals))))
        cells = cells_of(Batch([source]), [column], [name], (), self.key)
        found = cells[name].filter(condition.holds(cells) & _any_valid([cells[name].typed]))
        return _mentions([found], len(found.typed))

    def _held_among(self, keys: pa.Array) -> pa.Array:
        identity = self._identity(self._contract.key)
        rows = self.table.row_set(self.table.live).scan(identity.names) if len(keys) else ()
        held = (texts_of(found, identity) for found in rows)
        return pa.concat_arrays([keys[:0], *(texts.filter(pc.is_in(texts, keys)) for texts in held)])


def _any_valid(arrays: Iterable[pa.Array]) -> NDArray[np.bool_]:
    return np.asarray(np.any([np.asarray(array.is_valid()) for array in arrays], axis=0))


def _mentions(cells: Sequence[Cells], length: int) -> list[list[str]]:
    written = [(one.header, as_text(one.written).to_pylist()) for one in cells if one.header is not None]
    return [mention_of((header, texts[row]) for header, texts in written) for row in range(length)]
