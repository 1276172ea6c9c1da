"""Writes the manifests and manifest list of one new snapshot."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pyiceberg.io import FileIO, OutputFile
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriter,
    ManifestWriterV2,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, Snapshot, Summary, UpdateMetrics
from pyiceberg.typedef import Record

from lakegate.commit.definition import Definition
from lakegate.commit.deletes import only_target
from lakegate.commit.live import LiveFiles, record_count
from lakegate.lake.parts import DataPart

_MANIFEST_FILES = 5_000
_MERGE_WIDTH = 16


class _DeleteManifest(ManifestWriterV2):
    """pyiceberg writes only manifests of data files, which differ in nothing but this label."""

    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"content": "deletes"}


@dataclass(frozen=True)
class SnapshotWriter:
    io: FileIO
    metadata: TableMetadata
    definition: Definition
    snapshot_id: int
    live: LiveFiles
    removed: Collection[str]
    delete_files: Sequence[DataPart]
    """New ones, each of which takes the place of its data file's earlier ones."""
    written: list[str]
    """Gets the URL of each file."""

    def write(self, added: Sequence[DataPart], properties: Mapping[str, str], operation: Operation | None) -> Snapshot:
        metrics, definition = UpdateMetrics(), self.definition
        schema, order = definition.schema_in(self.metadata), definition.order_in(self.metadata)
        manifests = []
        for start in range(0, len(added), _MANIFEST_FILES):
            with self._manifest(definition.spec_in(self.metadata), schema) as writer:
                for part in added[start : start + _MANIFEST_FILES]:
                    order_id = order.order_id if part.sorted_by == definition.sort_by else 0
                    file = _file(part, DataFileContent.DATA, order_id)
                    writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
                    metrics.add_file(file)
            manifests.append(writer.to_manifest_file())
        manifests += [*self._carried(metrics), *self._deletes(metrics)]

        parent = self.metadata.current_snapshot()
        parent_id, sequence = parent.snapshot_id if parent else None, self.metadata.next_sequence_number()
        listing = self._new_file(f"snap-{self.snapshot_id}")
        with write_manifest_list(2, listing, self.snapshot_id, parent_id, sequence, "deflate") as list_writer:
            list_writer.add_manifests(manifests)
        operation = operation or (Operation.OVERWRITE if self.removed or self.delete_files else Operation.APPEND)
        return Snapshot(
            snapshot_id=self.snapshot_id,
            parent_snapshot_id=parent_id,
            sequence_number=sequence,
            manifest_list=listing.location,
            summary=Summary(operation, **metrics.to_dict(), **self._totals(manifests), **properties),
            schema_id=schema.schema_id,
        )

    def _carried(self, metrics: UpdateMetrics) -> list[ManifestFile]:
        """The old data manifests: rewritten where they list a removed file, merged where many are of one size."""
        live, removed = self.live, self.removed
        kept, rewrites = [], []
        tiers: dict[tuple[int, int], list[ManifestFile]] = defaultdict(list)
        for manifest in (manifest for manifest in live.manifests if manifest.content == ManifestContent.DATA):
            if removed and any(entry.data_file.file_path in removed for entry in live.entries(manifest)):
                rewrites.append([manifest])
            elif _files(manifest) * _MERGE_WIDTH <= _MANIFEST_FILES:
                tiers[manifest.partition_spec_id, (_files(manifest).bit_length() - 1) // 4].append(manifest)
            else:
                kept.append(manifest)
        for tier in tiers.values():
            if len(tier) >= _MERGE_WIDTH:
                rewrites.append(tier)
            else:
                kept += tier
        for group in rewrites:
            spec = self.metadata.specs()[group[0].partition_spec_id]
            with self._manifest(spec, self.metadata.schema()) as writer:
                for entry in (entry for manifest in group for entry in live.entries(manifest)):
                    if entry.data_file.file_path in removed:
                        writer.delete(entry)
                        metrics.remove_file(entry.data_file)
                    else:
                        writer.existing(entry)
            kept.append(writer.to_manifest_file())
        return kept

    def _deletes(self, metrics: UpdateMetrics) -> list[ManifestFile]:
        """The manifests of delete files."""
        live, spent, manifests = self.live, self._spent_deletes(), []
        by_spec: dict[int, list[ManifestEntry]] = defaultdict(list)
        for manifest in (manifest for manifest in live.manifests if manifest.content == ManifestContent.DELETES):
            if not (spent and any(entry.data_file.file_path in spent for entry in live.entries(manifest))):
                manifests.append(manifest)
                continue
            for entry in live.entries(manifest):
                if entry.data_file.file_path in spent:
                    metrics.remove_file(entry.data_file)
                else:
                    by_spec[manifest.partition_spec_id].append(entry)
        for part in self.delete_files:
            metrics.add_file(file := _file(part, DataFileContent.POSITION_DELETES, None))
            by_spec[part.spec_id or 0].append(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
        for spec_id, entries in by_spec.items():
            spec, output = self.metadata.specs()[spec_id], self._new_file("deletes")
            with _DeleteManifest(spec, self.metadata.schema(), output, self.snapshot_id, "null") as writer:
                for entry in entries:
                    (writer.add if entry.sequence_number is None else writer.existing)(entry)
            manifests.append(writer.to_manifest_file())
        return manifests

    def _spent_deletes(self) -> set[str]:
        """Delete files go with the last data file that they remove a row from, or when a new one has their rows."""
        live = self.live
        if not (live.has_deletes and (self.removed or self.delete_files)):
            return set()
        staying = live.urls(ManifestContent.DATA).difference(self.removed, map(only_target, self.delete_files))
        if live.delete_targets is not None:
            return {url for url, target in live.delete_targets.items() if target not in staying}
        is_needed = staying and any(part.deleted for part in live.parts if part.url in staying)
        return set() if is_needed else live.urls(ManifestContent.DELETES)

    def _totals(self, manifests: Sequence[ManifestFile]) -> dict[str, str]:
        data, deletes = (
            [manifest for manifest in manifests if manifest.content == content]
            for content in (ManifestContent.DATA, ManifestContent.DELETES)
        )
        totals = {"total-data-files": sum(map(_files, data)), "total-records": sum(map(record_count, data))}
        totals["total-delete-files"] = sum(map(_files, deletes))
        if not deletes or self.live.delete_targets is not None:
            totals |= {"total-position-deletes": sum(map(record_count, deletes)), "total-equality-deletes": 0}
        return {name: str(total) for name, total in totals.items()}

    def _manifest(self, spec: PartitionSpec, schema: Schema) -> ManifestWriter:
        return write_manifest(2, spec, schema, self._new_file("manifest"), self.snapshot_id, "null")

    def _new_file(self, kind: str) -> OutputFile:
        self.written.append(url := f"{self.metadata.location}/metadata/{kind}-{uuid.uuid4()}.avro")
        return self.io.new_output(url)


def _file(part: DataPart, content: DataFileContent, sort_order_id: int | None) -> DataFile:
    return DataFile.from_args(
        content=content,
        file_path=part.url,
        file_format=FileFormat.PARQUET,
        partition=Record(*part.partition),
        record_count=part.rows,
        file_size_in_bytes=part.size,
        column_sizes=dict(part.column_sizes),
        value_counts=dict.fromkeys(part.nulls, part.rows),
        null_value_counts=dict(part.nulls),
        nan_value_counts=dict(part.nans),
        lower_bounds=dict(part.lower),
        upper_bounds=dict(part.upper),
        split_offsets=list(part.offsets) or None,
        sort_order_id=sort_order_id,
    )


def _files(manifest: ManifestFile) -> int:
    return (manifest.added_files_count or 0) + (manifest.existing_files_count or 0)
