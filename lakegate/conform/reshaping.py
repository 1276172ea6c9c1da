"""Makes several rows of one record: a row for each of its columns, or for each item of one of its lists."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakegate.conform.arrow_types import as_text, list_lengths, map_entries, simplify, struct_fields
from lakegate.conform.batches import Batch, decoded_bytes
from lakegate.conform.column import Column, Values
from lakegate.conform.matching import column_named, match_headers, match_values
from lakegate.contracts.names import POSITION, bare, fold, identity
from lakegate.contracts.reshaping import Parent, Unpivot
from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import Kind, labels_of
from lakegate.readers.formats import FORMATS
from lakegate.readers.records import TEXT_FIELD

_ROWS = 2**18
_BYTES = 32 * 2**20
_ITEM_HEADER = "value"
"""Of an item that is no object."""
Rows = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class MadeRows(Batch):
    """The rows that some of a batch's records make."""

    base: Batch
    records: Rows
    """For each row, which of the `base` rows it is from."""
    data: pa.Table
    numbers: Rows
    settled: Mapping[str, pa.Array] = field(default_factory=dict)

    @cached_property
    def table(self) -> pa.Table:
        return self.data

    @cached_property
    def lines(self) -> Rows:
        return self.base.lines[self.records]

    @cached_property
    def origins(self) -> NDArray[np.int32]:
        return self.base.origins[self.records]

    @cached_property
    def items(self) -> Rows:
        return self.numbers

    @property
    def given(self) -> Mapping[str, pa.Array]:
        return self.settled


def unpivoted(batch: Batch, unpivot: Unpivot, columns: Sequence[Column]) -> Iterator[MadeRows]:
    """A row's item is the number of its column in the file."""
    table, unit = batch.table, batch.chunks[0].unit
    keyed, kept = FORMATS[unit.format].keyed, _kept_places(batch, unpivot, columns)
    others = [place for place in range(table.num_columns) if place not in kept]
    if keyed:  # the order of keys, and whether one is there, depends on the other records of the batch
        others.sort(key=[(bare(header), header) for header in table.column_names].__getitem__)
    elif not others and len(batch.lines):
        raise UnreadableFile(unit.shown, "it has no column to unpivot. Check `keep` in the contract.")
    headers = {column.name: column.header or column.name for column in columns}
    names = _names([table.field(place) for place in others], unpivot, unit.shown)
    row_bytes = decoded_bytes(table.select(kept)) // max(len(table), 1) + 1
    step = max(1, min(_ROWS, _BYTES // row_bytes) // max(len(others), 1))
    for start in range(0, len(batch.lines), step):
        part = table.slice(start, step)
        length = min(step, len(batch.lines) - start)
        cells = [Values(simplify(part.column(at).combine_chunks()), Kind.of(part.field(at))) for at in others]
        # The last column gives one row to a record that would have none.
        present = np.ones((length, len(others) + 1), bool)
        for place, (at, values) in enumerate(zip(others, cells, strict=True)):
            if keyed or not table.field(at).name:
                present[:, place] = np.asarray(values.array.is_valid())
        present[:, -1] = ~present[:, :-1].any(axis=1)
        records, places = present.nonzero()
        stacked, kind = _stacked(cells, length)
        made = [*(level.take(places) for level in names), stacked.take(places * length + records)]
        kinds = [*[Kind.CELLS] * len(names), kind]
        fields = [
            k.field(headers.get(name, name), one.type) for name, k, one in zip(unpivot.made, kinds, made, strict=True)
        ]
        repeated = [part.column(at).combine_chunks().take(records) for at in kept]
        data = pa.table([*repeated, *made], schema=pa.schema([*map(table.field, kept), *fields]))
        numbers = present.cumsum(axis=1)[present] if keyed else np.array([*others, table.num_columns])[places] + 1
        yield MadeRows(batch.chunks, base=batch, records=records + start, data=data, numbers=numbers)


def _kept_places(batch: Batch, unpivot: Unpivot, columns: Sequence[Column]) -> list[int]:
    """A kept column under another header would turn into rows, so a file must have them all."""
    headers, unit = batch.table.column_names, batch.chunks[0].unit
    own = {column.name: column for column in columns if column.name not in unpivot.made}
    matched = match_headers(headers, list(own.values()))
    found = {column.name: column for column in matched}
    named = [column_named(name, list((own | found).values())) for name in (*unpivot.keep, *unit.added_columns)]
    for name in (name for name in named if name not in found and len(batch.lines)):
        column = own.get(name)
        may_lack = FORMATS[unit.format].keyed or (column and (column.sparse or not column.is_read))
        if not may_lack or (column and column.mask and column.is_read):
            raise UnreadableFile(
                unit.shown,
                f"it lacks {name}, which `unpivot` keeps; its first headers are {', '.join(headers[:8])}. Correct "
                "`keep`, add the header to that column's `aliases`, or let files lack it with `sparse: true`.",
            )
    return [place for place, column in enumerate(matched) if column.name in own or column.name in named]


def _names(fields: Sequence[pa.Field], unpivot: Unpivot, file: str) -> list[pa.Array]:
    """For each name column, its cell for each of the fields, and then null."""
    labels = [labels_of(one) or (bare(one.name),) for one in fields]
    if len(unpivot.name) == 1:
        labels = [(" ".join(dict.fromkeys(filter(None, own))),) for own in labels]
    for own in (own for own in labels if len(own) != len(unpivot.name) and any(own)):
        raise UnreadableFile(
            file,
            f"`unpivot` has {len(unpivot.name)} names, one for each row of the header, and the header has "
            f"{len(own)}. Correct `name`, or set `reader: header_rows`.",
        )
    rows = [own if any(own) else [""] * len(unpivot.name) for own in (*labels, ())]
    return [pa.array([cell or None for cell in level], pa.string()) for level in zip(*rows, strict=True)]


def _stacked(cells: Sequence[Values], length: int) -> Values:
    """The columns one after another, and then one of nulls. Those of different types are joined as text."""
    filled = [values for values in cells if values.array.null_count < length]
    dtypes, kinds = {values.array.type for values in filled}, {values.kind for values in filled}
    dtype, kind = (dtypes.pop(), kinds.pop()) if len(dtypes) == len(kinds) == 1 else (pa.string(), Kind.CELLS)
    if filled[1:] and all(pa.types.is_nested(values.array.type) for values in filled):
        with suppress(pa.ArrowException):
            schemas = [pa.schema({"": values.array.type}) for values in filled]
            dtype, kind = pa.unify_schemas(schemas).field(0).type, filled[0].kind
    convert = as_text if dtype == pa.string() else lambda array: array.cast(dtype)
    blank = pa.nulls(length, dtype)
    arrays = [convert(values.array) if values.array.null_count < length else blank for values in cells]
    return Values(pa.concat_arrays([*arrays, blank]), kind)


def items_of(
    batch: Batch,
    parent: Parent,
    lists: Values,
    chosen: NDArray[np.bool_],
    inherited: Mapping[str, pa.Array],
) -> MadeRows:
    """A row for each item that the `chosen` rows of the batch have in `lists`, with those rows' `inherited` values."""
    records, kind = np.flatnonzero(chosen), lists.kind
    array, file = lists.array.take(records), batch.chunks[0].unit.shown
    for name in parent.fields:
        while pa.types.is_list(array.type):
            records, array = records.repeat(list_lengths(array)), array.flatten()
        array = _field(Values(array, kind), name, parent, file)
    array = map_entries(array) if pa.types.is_map(array.type) else array
    if pa.types.is_list(array.type):
        records, array = records.repeat(list_lengths(array)), array.flatten()
    elif kind is Kind.MARKUP or pa.types.is_struct(array.type) or array.null_count == len(array):  # a list of one
        records, array = records[np.asarray(array.is_valid())], array.drop_null()
    else:
        raise _no_list(parent, file)
    if pa.types.is_struct(array.type):
        children = dict(zip(array.type.names, array.flatten(), strict=True))
    else:
        children = {TEXT_FIELD if kind is Kind.MARKUP else _ITEM_HEADER: array}
    if kind is not Kind.TYPED or pa.types.is_null(array.type):  # such a field may be that of rows which are not chosen
        children = {key: one for key, one in children.items() if one.null_count < len(one)}
    prefix = parent.list.rpartition(".")[2]
    fields = [
        kind.field(_prefixed(key, prefix) if fold(key) in inherited else key, one.type) for key, one in children.items()
    ]
    data = pa.table(list(children.values()), schema=pa.schema(fields))
    settled = {name: values.take(records) for name, values in inherited.items()}
    settled[POSITION] = pa.array(_counted_within(records), pa.int32())
    numbers = _counted_within(batch.lines[records], batch.origins[records])
    return MadeRows(batch.chunks, base=batch, records=records, data=data, numbers=numbers, settled=settled)


def _prefixed(header: str, prefix: str) -> str:
    return f"{header.removesuffix(name := bare(header))}{prefix}_{name}"


def _field(structs: Values, name: str, parent: Parent, file: str) -> pa.Array:
    array, kind = structs
    if array.null_count == len(array):
        return pa.nulls(len(array))
    if not pa.types.is_struct(array.type):
        raise _no_list(parent, file)
    keys, wanted = [one.name for one in struct_fields(array.type)], Column(fold(name), pa.null(), header=name)
    matches = match_values(keys, [Values(child, kind) for child in array.flatten()], [wanted], keyed=True)
    found = (one.values.array for one in matches if one.column == wanted or identity(one.header) == identity(name))
    return next(found, pa.nulls(len(array)))


def _no_list(parent: Parent, file: str) -> UnreadableFile:
    return UnreadableFile(
        file,
        f"some of its values for {parent.table}.{parent.list} are no lists. Correct those, or `list` in the contract.",
    )


def _counted_within(*groups: NDArray[np.integer]) -> Rows:
    """1, 2, 3 and so on, from the start of each run of equal values."""
    places = np.arange(len(groups[0]))
    starts = np.any([np.diff(group, prepend=-1) != 0 for group in groups], axis=0)
    return places - np.maximum.accumulate(np.where(starts, places, 0)) + 1
