"""The data files of a table's current snapshot, or of an earlier one, without the rows that delete files remove."""

from functools import cached_property
from typing import Any

import pyarrow as pa
from pyiceberg.manifest import DataFile, FileFormat, ManifestContent, ManifestEntry, ManifestFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.transforms import IdentityTransform

from lakegate.commit.deletes import only_target, without_deleted
from lakegate.errors import LakegateError
from lakegate.lake.iceberg_io import store_of
from lakegate.lake.name_mapping import NameMapping
from lakegate.lake.parts import DataPart
from lakegate.lake.schemas import parquet_schema
from lakegate.lake.store import Store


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
        if self.has_deletes and not self._has_one_delete_file_each():
            return sum(part.rows for part in self.parts)
        return sum(record_count(one) * (1 if one.content == ManifestContent.DATA else -1) for one in self.manifests)

    def _has_one_delete_file_each(self) -> bool:
        """Whether each delete file is the only one of a data file, as lakegate's are. No row is then deleted twice."""
        targets = list((self.delete_targets or {}).values())
        return 0 < len(targets) == len(self.urls(ManifestContent.DATA).intersection(targets))

    @property
    def has_deletes(self) -> bool:
        return any(manifest.content == ManifestContent.DELETES for manifest in self.manifests)

    @property
    def schema(self) -> pa.Schema:
        return parquet_schema(self.table.schema()) if self.table else pa.schema([])

    @cached_property
    def parts(self) -> list[DataPart]:
        """`read_part` gives the rows of each that have not been deleted, and `rows` counts those."""
        data = self.files(ManifestContent.DATA)
        if not (self.table and self.has_deletes):
            return [part for _, part in data]
        return without_deleted(self.table, data, self.files(ManifestContent.DELETES))

    @cached_property
    def delete_targets(self) -> dict[str, str] | None:
        """The data file of each delete file. None if another engine wrote one that may remove rows from several."""
        targets = {part.url: only_target(part) for _, part in self.files(ManifestContent.DELETES)}
        return {url: target for url, target in targets.items() if target} if all(targets.values()) else None

    def urls(self, content: ManifestContent) -> set[str]:
        manifests = (manifest for manifest in self.manifests if manifest.content == content)
        return {entry.data_file.file_path for manifest in manifests for entry in self.entries(manifest)}

    def files(self, content: ManifestContent) -> list[tuple[ManifestEntry, DataPart]]:
        if self.table is None:
            return []
        found, store, specs = [], store_of(self.table), self.table.specs()
        mapping = NameMapping.of(self.table)
        for manifest in self.manifests:
            for entry in self.entries(manifest) if manifest.content == content else ():
                file = entry.data_file
                if file.file_format != FileFormat.PARQUET:
                    raise LakegateError(
                        f"{'.'.join(self.table.name())} has a file in {file.file_format.name}, {file.file_path}, and "
                        "lakegate reads only Parquet. Rewrite its data files as Parquet with the engine that wrote it."
                    )
                found.append((entry, _as_part(file, specs[manifest.partition_spec_id], store, mapping)))
        return found


def _as_part(file: DataFile, spec: PartitionSpec, store: Store, mapping: NameMapping) -> DataPart:
    partition = tuple(file.partition[place] for place in range(len(file.partition)))
    return DataPart(
        url=file.file_path,
        rows=file.record_count,
        size=file.file_size_in_bytes,
        partition=partition,
        nulls=_known(file.null_value_counts),
        nans=_known(file.nan_value_counts),
        lower=_known(file.lower_bounds),
        upper=_known(file.upper_bounds),
        column_sizes=_known(file.column_sizes),
        offsets=file.split_offsets or (),
        spec_id=file.spec_id,
        store=store,
        constants={
            field.source_id: value
            for field, value in zip(spec.fields, partition, strict=True)
            if isinstance(field.transform, IdentityTransform) and value is not None
        },
        mapping=mapping,
    )


def _known(statistic: Any) -> Any:
    """Avoids `or`, whose truth test would make pyiceberg decode a statistic that may never be needed."""
    return {} if statistic is None else statistic


def record_count(manifest: ManifestFile) -> int:
    return (manifest.added_rows_count or 0) + (manifest.existing_rows_count or 0)
