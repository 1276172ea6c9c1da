"""The data files of a table's current snapshot, or of an earlier one."""

from functools import cached_property
from typing import Any

import pyarrow as pa
from pyiceberg.manifest import DataFile, ManifestContent, ManifestEntry, ManifestFile
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

from lakegate.errors import LakegateError
from lakegate.lake.parts import DataPart
from lakegate.lake.schemas import parquet_schema


class LiveFiles:
    """Manifests are read only when asked for, so a plain append costs the same however large the table is."""

    def __init__(self, table: Table | None, snapshot: Snapshot | None = None) -> None:
        self.table = table
        self._snapshot = snapshot
        self._entries: dict[str, list[ManifestEntry]] = {}

    @cached_property
    def manifests(self) -> list[ManifestFile]:
        snapshot = self._snapshot or (self.table.current_snapshot() if self.table else None)
        manifests = snapshot.manifests(self.table.io) if snapshot and self.table else []
        return [manifest for manifest in manifests if manifest.has_added_files() or manifest.has_existing_files()]

    def entries(self, manifest: ManifestFile) -> list[ManifestEntry]:
        if self.table and manifest.manifest_path not in self._entries:
            self._entries[manifest.manifest_path] = manifest.fetch_manifest_entry(self.table.io)
        return self._entries[manifest.manifest_path]

    @property
    def rows(self) -> int:
        data = (manifest for manifest in self.manifests if manifest.content == ManifestContent.DATA)
        return sum((manifest.added_rows_count or 0) + (manifest.existing_rows_count or 0) for manifest in data)

    @property
    def has_deletes(self) -> bool:
        return any(manifest.content == ManifestContent.DELETES for manifest in self.manifests)

    @property
    def spec_ids(self) -> set[int]:
        return {manifest.partition_spec_id for manifest in self.manifests}

    @property
    def schema(self) -> pa.Schema:
        return parquet_schema(self.table.schema()) if self.table else pa.schema([])

    @cached_property
    def parts(self) -> list[DataPart]:
        if self.table and self.has_deletes:
            raise LakegateError(
                f"{'.'.join(self.table.name())} has delete files from another engine. lakegate can append to it; to "
                "match or replace rows, first rewrite its data files with that engine."
            )
        return [as_part(entry.data_file) for manifest in self.manifests for entry in self.entries(manifest)]


def as_part(file: DataFile) -> DataPart:
    partition = tuple(file.partition[place] for place in range(len(file.partition)))
    statistics = (file.null_value_counts, file.nan_value_counts, file.lower_bounds, file.upper_bounds)
    known: list[Any] = [{} if statistic is None else statistic for statistic in statistics]
    return DataPart(file.file_path, file.record_count, file.file_size_in_bytes, partition, *known)
