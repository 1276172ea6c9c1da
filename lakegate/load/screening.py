"""Takes out the rows that gates with `severity: reject` name, and keeps them with the rejected rows."""

import json
from collections import Counter, defaultdict
from dataclasses import replace

import pyarrow as pa

from lakegate.commit.entries import Entry
from lakegate.conform.arrow_types import as_text
from lakegate.conform.rejects import RejectWriter, keys_of
from lakegate.contracts.names import LINEAGE
from lakegate.load.judged import JudgedTable
from lakegate.load.staging import StagedTable
from lakegate.readers.chunks import Reject


def without_rejected(judged: JudgedTable) -> StagedTable | None:
    """The staged table without those rows, or None if the gates reject no row that this load brings."""
    table, subjects = judged.staged, {gate.title: gate.subjects for gate in judged.load.contract.gates}
    rejections = [(*gate.rejects, subjects.get(gate.name, ())) for gate in judged.gates if gate.rejects]
    if not rejections:
        return None
    files = {entry.number: entry for entry in table.known if entry.counts}
    rows, rejects = table.rows_in(judged.judged.parts(), list(files.values())), RejectWriter(table.store, table.folder)
    names, lines = rows.layout.schema.names, defaultdict[int, set[int]](set)
    own = [name for name in names if name not in LINEAGE]
    for rule, lineage, judged_columns in rejections:
        for batch in rows.scan(names):
            places = pa.table({name: batch[name].cast(lineage[name].type) for name in lineage.column_names})
            places = places.append_column("_place", pa.arange(0, len(batch)))
            named = batch.take(places.join(lineage, lineage.column_names, join_type="left semi")["_place"].sort())
            cells = zip(*(as_text(named[name].combine_chunks()).to_pylist() for name in own), strict=True)
            origins = zip(named["_entry"].to_pylist(), named["_line"].to_pylist(), strict=True)
            for (number, row_id), row, key in zip(
                origins, cells, keys_of(named, table.contract.key_labels), strict=True
            ):
                if row_id not in lines[number]:
                    lines[number].add(row_id)
                    values = dict(zip(own, row, strict=True))
                    shown = ", ".join(repr((values.get(name) or "")[:60]) for name in judged_columns)
                    reason, raw = rule + f" ({shown})" * bool(shown), json.dumps(values, ensure_ascii=False)
                    rejects.add(*files[number].lineage, Reject.of_row(row_id, reason, raw), key)
    if not (url := rejects.finish()):
        return None
    counts = Counter({number: len(found) for number, found in lines.items()})

    def with_rejected(entry: Entry, is_staged: bool) -> Entry:
        """A row of an earlier file was on its way back, so it is not among those that the file has in the table."""
        if not (count := counts[entry.number]) or is_staged != (entry.number in table.read):
            return entry
        entry = entry._replace(state="held", rows_rejected=entry.rows_rejected + count, rejects=(*entry.rejects, url))
        taken = count * is_staged
        return entry._replace(rows_written=entry.rows_written - taken, rows_held=entry.rows_held - taken)

    return replace(
        table,
        entries=[with_rejected(entry, is_staged=True) for entry in table.entries],
        before=[with_rejected(entry, is_staged=False) for entry in table.before],
        rejected_by_gates=counts + Counter(table.rejected_by_gates),
    )
