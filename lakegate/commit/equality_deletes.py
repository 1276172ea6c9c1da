"""Finds the rows that the equality delete files of other engines remove."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
from pyiceberg.manifest import ManifestEntry
from pyiceberg.table import Table

from lakegate.errors import LakegateError
from lakegate.lake.parts import DataPart, field_id, read_part
from lakegate.lake.schemas import parquet_schema

_File = tuple[ManifestEntry, DataPart]


def matching_positions(
    table: Table, data: Sequence[_File], deletes: Sequence[_File]
) -> Iterator[tuple[str, np.ndarray]]:
    """Each with the URL of its data file."""
    by_columns: dict[tuple[int, ...], list[tuple[_File, pl.DataFrame]]] = defaultdict(list)
    for entry, part in deletes:
        ids = tuple(entry.data_file.equality_ids or ())
        by_columns[ids].append(((entry, part), _read(part, _key_columns(table, ids))))
    for ids, files in by_columns.items():
        for file in data:
            if keys := [rows for delete, rows in files if _applies(delete, file)]:
                rows = _read(file[1], _key_columns(table, ids)).with_row_index("position")
                matches = rows.join(pl.concat(keys), on=keys[0].columns, how="semi", nulls_equal=True)
                yield file[1].url, matches["position"].to_numpy()


def _applies(equality_delete: _File, data: _File) -> bool:
    (delete_entry, delete), (entry, part) = equality_delete, data
    same_partition = not delete.partition or (delete.spec_id, delete.partition) == (part.spec_id, part.partition)
    return same_partition and (entry.sequence_number or 0) < (delete_entry.sequence_number or 0)


def _key_columns(table: Table, ids: Sequence[int]) -> list[pa.Field]:
    """Named by their ids. A column that has since been dropped still counts."""
    schemas = (*table.metadata.schemas, table.schema())
    known = {field_id(column): column for schema in schemas for column in parquet_schema(schema)}
    if not known.keys() >= set(ids):
        raise LakegateError(
            f"{'.'.join(table.name())} has equality deletes on a nested field, which lakegate cannot apply. Rewrite "
            "its data files with the engine that wrote them; in Spark, CALL system.rewrite_data_files."
        )
    return [known[identity].with_name(str(identity)) for identity in ids]


def _read(part: DataPart, columns: Sequence[pa.Field]) -> pl.DataFrame:
    assert part.store
    return pl.DataFrame(pa.concat_tables([pa.schema(columns).empty_table(), *read_part(part.store, part, columns)]))
