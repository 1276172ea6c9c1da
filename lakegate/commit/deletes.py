"""Position delete files, which name the rows that a data file has lost, so that it need not be written again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyiceberg.manifest import DataFileContent, ManifestEntry
from pyiceberg.table import Table

from lakegate.commit.row_ids import places_by
from lakegate.errors import LakegateError
from lakegate.lake.name_mapping import FIELD_ID
from lakegate.lake.parts import REPEATED_TEXT, DataPart, field_id, read_part, whole
from lakegate.lake.store import Store, plain, side_by_side
from lakegate.lake.writer import FileLayout, write_parts

File = tuple[ManifestEntry, DataPart]
_PATH = pa.field("file_path", REPEATED_TEXT, nullable=False, metadata={FIELD_ID: "2147483546"})
_POSITIONS = pa.schema([_PATH, pa.field("pos", pa.int64(), nullable=False, metadata={FIELD_ID: "2147483545"})])


def without_deleted(table: Table, data: Sequence[File], deletes: Sequence[File]) -> list[DataPart]:
    """Follows the specification's rules on which delete file applies to which data file."""
    sequences = {part.url: entry.sequence_number or 0 for entry, part in data}
    by_position, by_value = ([file for file in deletes if is_by_position(file) == kind] for kind in (True, False))
    gone: dict[str, list[np.ndarray]] = defaultdict(list)
    for (entry, _), found in zip(by_position, side_by_side(_positions, [part for _, part in by_position]), strict=True):
        for url, positions in found:
            if url in sequences and sequences[url] <= (entry.sequence_number or 0):
                gone[url].append(positions)
    if by_value:
        from lakegate.commit.equality_deletes import matching_positions  # it imports polars

        for url, positions in matching_positions(table, data, by_value):
            gone[url].append(positions)
    return [part.without(np.concatenate(gone[part.url])) if part.url in gone else part for _, part in data]


def _positions(delete_file: DataPart) -> list[tuple[str, np.ndarray]]:
    assert delete_file.store
    try:
        groups = list(read_part(delete_file.store, delete_file, list(_POSITIONS)))
    except (FileNotFoundError, pa.ArrowInvalid):
        raise LakegateError(
            f"The delete file {plain(delete_file.url)} is missing or damaged, so its table's rows are not known. "
            "Restore it from a backup, or run `lakegate rebuild`."
        ) from None
    found = []
    for rows in groups:
        paths, positions = whole(rows["file_path"]), rows["pos"].to_numpy()
        found += [(paths.dictionary[n].as_py(), positions[places]) for n, places in places_by(paths.indices.to_numpy())]
    return found


def is_by_position(delete_file: File) -> bool:
    return bool(delete_file[0].data_file.content == DataFileContent.POSITION_DELETES)


def only_target(delete_file: DataPart) -> str | None:
    """The URL of the one data file that it has positions of, where its bounds show that."""
    least, most = (bounds.get(field_id(_PATH)) for bounds in (delete_file.lower, delete_file.upper))
    return least.decode() if least and least == most else None


def write_deletes(store: Store, folder: str, part: DataPart) -> DataPart:
    """A delete file with every position that a table's data file has lost so far."""
    positions = np.frombuffer(part.deleted, np.int64)
    paths = pa.DictionaryArray.from_arrays(np.zeros(len(positions), np.int32), [part.url])
    [written] = write_parts(store, folder, FileLayout(_POSITIONS), [pa.table([paths, positions], schema=_POSITIONS)])
    path = {field_id(_PATH): part.url.encode()}  # whole, so that engines open it for that data file alone
    lower, upper = {**written.lower, **path}, {**written.upper, **path}
    return replace(written, partition=part.partition, spec_id=part.spec_id, lower=lower, upper=upper)
