"""Points a table's metadata at the folder that its files were moved or copied to.

Iceberg's metadata, manifest lists and manifests hold absolute paths. Each is written again under a new name, from the
files in the new place. Data files stay as they are, and nothing in the old place is read or written.
"""

import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.avro.file import AvroFile, AvroOutputFile
from pyiceberg.io import FileIO
from pyiceberg.manifest import DataFileContent
from pyiceberg.serializers import FromInputFile
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.typedef import Record

from lakegate import durable
from lakegate.lake.store import is_local, plain

_DELETED_PATH_ID = 2147483546  # the field id of `file_path` in a position delete file


def former_warehouse(metadata_location: str, warehouse: str) -> str | None:
    """The folder that `warehouse` was moved or copied from, if it holds a twin of this metadata file."""
    recorded, here = Path(plain(metadata_location)), Path(plain(warehouse))
    if not (is_local(metadata_location) and is_local(warehouse)) or recorded.is_relative_to(here):
        return None
    for folder in recorded.parents[2:]:  # above the table's own folder
        twin = here / recorded.relative_to(folder)
        if twin.is_file() and twin.resolve() != recorded.resolve():
            return str(folder)
    return None


@dataclass(frozen=True)
class Relocation:
    io: FileIO
    old: str
    new: str
    _written: dict[str, str] = field(default_factory=dict)

    def moved(self, path: str) -> str:
        return self.new + plain(path).removeprefix(self.old) if f"{plain(path)}/".startswith(f"{self.old}/") else path

    def metadata(self, location: str) -> TableMetadata:
        """With every snapshot, so that rollback and time travel go on working."""
        old = FromInputFile.table_metadata(self.io.new_input(self.moved(location)))
        moved: dict[str, Any] = {
            "location": self.moved(old.location),
            "properties": {name: self.moved(value) for name, value in old.properties.items()},
            "metadata_log": [],  # an engine may delete the files that this lists, which are the original's
            "snapshots": [
                snapshot.model_copy(update={"manifest_list": self._rewritten(snapshot.manifest_list)})
                for snapshot in old.snapshots
            ],
        }
        for kind in ("statistics", "partition_statistics"):
            files = getattr(old, kind)
            moved[kind] = [f.model_copy(update={"statistics_path": self.moved(f.statistics_path)}) for f in files]
        return old.model_copy(update=moved)

    def _rewritten(self, path: str) -> str:
        """A manifest list or a manifest, under the schema that its writer chose."""
        if path not in self._written:
            with AvroFile[Record](self.io.new_input(self.moved(path))) as file:
                records, schema, header = list(file), file.schema, file.header.meta
            listing = "manifest_path" in schema.column_names
            for record in records:
                if listing:
                    manifest = self._rewritten(record[0])
                    record[0], record[1] = manifest, len(self.io.new_input(manifest))
                else:
                    self._move_file(record[len(record) - 1], schema.find_type("data_file"))
            output, kind = self.io.new_output(self._new_name(path)), "manifest_file" if listing else "manifest_entry"
            with AvroOutputFile[Record](output, schema, kind, metadata={**header, "avro.codec": "gzip"}) as written:
                written.write_block(records)
            self._written[path] = output.location
        return self._written[path]

    def _move_file(self, record: Record, struct: Any) -> None:
        file = {column.name: record[place] for place, column in enumerate(struct.fields)}
        changes: dict[str, Any] = {
            name: self.moved(file[name]) for name in ("file_path", "referenced_data_file") if file.get(name)
        }
        if file.get("content") == DataFileContent.POSITION_DELETES:
            path = self._moved_deletes(file["file_path"])
            size = len(self.io.new_input(path))
            changes |= {"file_path": path, "file_size_in_bytes": size, "column_sizes": None, "split_offsets": None}
            for name in ("lower_bounds", "upper_bounds"):
                changes[name] = {
                    identity: self.moved(bound.decode()).encode() if identity == _DELETED_PATH_ID else bound
                    for identity, bound in (file[name] or {}).items()
                }
        for place, column in enumerate(struct.fields):
            record[place] = changes.get(column.name, record[place])

    def _moved_deletes(self, path: str) -> str:
        """A position delete file names its data files by their absolute paths."""
        if path not in self._written:
            rows = pq.ParquetFile(plain(self.moved(path))).read()
            paths = pa.array(map(self.moved, rows["file_path"].to_pylist()), pa.string())
            self._written[path] = self._new_name(path)
            rows = rows.set_column(0, rows.field(0), paths)
            pq.write_table(rows, plain(self._written[path]), data_page_version="1.0", store_schema=False)
            durable.flush([plain(self._written[path])])
        return self._written[path]

    def _new_name(self, path: str) -> str:
        return f"{self.moved(path).rpartition('/')[0]}/{uuid.uuid4()}{Path(path).suffix}"
