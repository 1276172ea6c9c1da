"""Erases purged files from bronze. Where part of a file has to stay, an extract of that part takes the file's place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lakegate.commit.dropped import content_key, keys_of
from lakegate.commit.entries import PURGED, Entry
from lakegate.conform.column import Column
from lakegate.conform.matching import match_headers
from lakegate.errors import UnreadableFile
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import mappers_of
from lakegate.load.planning import expected_headers
from lakegate.proof.inventory import LedgeredTable, ledgered_tables
from lakegate.readers.chunks import Chunk, Reject
from lakegate.sources.archives import unpacking
from lakegate.sources.bronze import Bronze
from lakegate.sources.extracts import extract_name, write_extract
from lakegate.sources.opening import Opener, as_table
from lakegate.upkeep.selection import Selection, with_companions


def erase_from_bronze(workspace: Workspace, selection: Selection) -> list[str]:
    """It returns a warning for each file that must stay, because another table was given the same rows."""
    dataset, names = selection.dataset, {table.name for table in selection.tables}
    users: dict[str, list[tuple[LedgeredTable, Entry]]] = defaultdict(list)
    doomed: dict[str, set[str]] = defaultdict(set)
    for table in ledgered_tables(workspace.catalog, dataset.namespace, dropped=True):
        for entry in table.ledger.entries:
            if table.name in names and (entry.purged or selection.column):
                doomed[entry.unit.sha256].update(keys_of(entry))
            if not entry.purged and entry.state not in ("declined", "absent"):
                users[entry.unit.sha256].append((table, entry))
    warnings, home, mappers = [], workspace.home(dataset), mappers_of(workspace, dataset)
    for sha256, keys in doomed.items():
        others = [(t, e) for t, e in users[sha256] if t.name not in names and content_key(e.unit) in keys]
        if others:
            table, entry = others[0]
            warnings.append(
                f"{entry.unit.shown} stays in bronze, since {table.shown} was given it too. Purge it there."
            )
            continue
        if users[sha256]:
            with workspace.store.scratch() as folder, unpacking(folder):
                bronze, contents = Bronze(home, folder), {}
                for table, entry in sorted(users[sha256], key=lambda user: user[1].state == "held"):
                    opener = Opener(folder, table.contract.reader, tuple(expected_headers(table.contract)), mappers)
                    cut = with_companions(selection.column) if selection.column and table.name in names else ()
                    contents[entry.unit.place] = entry.unit, _chunks(bronze, opener, table, entry, cut)
                write_extract(folder / "extract", dict(contents.values()))
                home.store.place([(str(folder / "extract"), home.extract(extract_name(sha256)))])
        else:
            home.store.remove(home.extract(extract_name(sha256)))
        home.store.remove(home.url("files", sha256))
    return warnings


def _chunks(bronze: Bronze, opener: Opener, table: LedgeredTable, entry: Entry, cut: Sequence[str]) -> Iterator[Chunk]:
    """The unit as its reader gives it, without the columns to `cut`."""
    contract, unit = table.contract, entry.unit
    columns = [Column.of(name, column, contract.reader) for name, column in contract.columns.items()]
    try:
        for chunk in opener.read(unit, bronze.path(unit)):
            data, rejects = as_table(chunk.data, chunk.records_kind, unit), chunk.rejects
            if cut:
                data = data.select(_staying(data.column_names, columns, cut))
                rejects = tuple(Reject(reject.line, PURGED, PURGED) for reject in rejects)
            yield replace(chunk, data=data, rejects=rejects)
    except UnreadableFile:
        if entry.rows_held:  # an old version may not fit today's settings, and no row depends on it
            raise


def _staying(headers: Sequence[str], columns: Sequence[Column], cut: Sequence[str]) -> list[int]:
    """Each header is also matched alone, since records may spell one key in several ways."""
    together, known = match_headers(headers, columns), {column.name for column in columns}
    alone = (
        c if c.name in known or not h else match_headers([h], columns)[0]
        for h, c in zip(headers, together, strict=True)
    )
    return [place for place, column in enumerate(alone) if column.name not in cut]
