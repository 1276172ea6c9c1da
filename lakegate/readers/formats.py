"""The register of formats. A reader's module is imported only when a file needs it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from lakegate.readers.chunks import Chunk, Input, Span


@dataclass(frozen=True)
class Format:
    name: str
    module_name: str
    suffixes: tuple[str, ...]
    has_parts: bool = False
    """One file holds several tables."""
    keyed: bool = False
    """Each record names its own fields, so a field that a file lacks may be no more than an absent value."""

    @property
    def module(self) -> ModuleType:
        return import_module(f"lakegate.readers.{self.module_name}")

    def read(self, source: Input) -> Iterator[Chunk]:
        chunks: Iterator[Chunk] = self.module.read(source)
        return chunks

    def read_small(self, sources: Sequence[Input]) -> Iterator[tuple[int, Chunk]]:
        """The chunks of many small files, each with its file's place; quicker than `read` for some formats."""
        if hasattr(self.module, "read_small"):
            chunks: Iterator[tuple[int, Chunk]] = self.module.read_small(sources)
            return chunks
        return ((place, chunk) for place, source in enumerate(sources) for chunk in self.read(source))

    def parts(self, source: Input) -> list[str]:
        return list(self.module.parts(source)) if self.has_parts else [""]

    def split(self, source: Input, size: int) -> list[Span]:
        """Stretches to read side by side; none where the format can only be read whole."""
        return list(self.module.split(source, size)) if hasattr(self.module, "split") else []


MAPPED = "mapped"
FORMATS = {
    entry.name: entry
    for entry in (
        Format("csv", "delimited", (".csv", ".txt", ".psv", ".dat")),
        Format("tsv", "delimited", (".tsv", ".tab")),
        Format("parquet", "parquet", (".parquet", ".parq", ".pq")),
        Format("sqlite", "sqlite", (".sqlite", ".sqlite3", ".db", ".db3"), has_parts=True),
        Format("json", "json", (".json", ".geojson"), keyed=True),
        Format("jsonl", "json_lines", (".jsonl", ".ndjson"), keyed=True),
        Format("xml", "xml", (".xml",), keyed=True),
        Format("xlsx", "xlsx", (".xlsx", ".xlsm"), has_parts=True),
        Format("avro", "avro", (".avro",)),
        Format("sql", "sql_dump", (".sql",), has_parts=True),
        Format("kdb", "kdb", ()),
        Format(MAPPED, "mapped", (), has_parts=True, keyed=True),
    )
}
FILE_FORMATS = [name for name in FORMATS if name != MAPPED]
_BY_SUFFIX = {suffix: entry for entry in FORMATS.values() for suffix in entry.suffixes}


def format_for(suffix: str) -> Format | None:
    return _BY_SUFFIX.get(suffix.lower())
