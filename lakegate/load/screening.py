"""Moves the rows that gates with `severity: reject` have named from a table's staged rows to its rejected ones."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from lakegate.commit.write import Write
from lakegate.conform.arrow_types import as_text
from lakegate.conform.rejects import RejectWriter, keys_of
from lakegate.contracts.names import LINEAGE
from lakegate.gates.results import GateResult, counted
from lakegate.load.staging import StagedTable
from lakegate.readers.chunks import Reject


def screened(table: StagedTable, write: Write, gates: Sequence[GateResult]) -> StagedTable | None:
    """The staged table without the rows that gates reject, or None if they reject no row of this load."""
    rejections = [gate.rejects for gate in gates if gate.rejects]
    if not rejections:
        return None
    rows, rejects, counts = write.staged_rows(), RejectWriter(write.ledger.store, write.folder), Counter[int]()
    names = rows.layout.schema.names
    own = [name for name in names if name not in LINEAGE]
    for reason, lineage in rejections:
        for batch in rows.scan(names):
            places = pa.table({name: batch[name].cast(lineage[name].type) for name in lineage.column_names})
            places = places.append_column("_place", pa.arange(0, len(batch)))
            named = batch.take(places.join(lineage, lineage.column_names, join_type="left semi")["_place"].sort())
            rows.strike(named)
            cells = zip(*(as_text(named[name].combine_chunks()).to_pylist() for name in own), strict=True)
            origins = zip(named["_entry"].to_pylist(), named["_line"].to_pylist(), strict=True)
            for (number, line), row, key in zip(origins, cells, keys_of(named, write.contract.key_labels), strict=True):
                raw = json.dumps(dict(zip(own, row, strict=True)), ensure_ascii=False)
                rejects.add(*write.read[number].lineage, Reject(line, reason, raw), key)
                counts[number] += 1
    if not (url := rejects.finish()):
        return None
    entries = [
        entry._replace(
            rows_rejected=entry.rows_rejected + count,
            rows_written=entry.rows_written - count,
            rows_held=entry.rows_held - count,
            rejects=(*entry.rejects, url),
        )
        if (count := counts[entry.number])
        else entry
        for entry in table.entries
    ]
    return replace(table, entries=entries, rejected_by_gates=counts + Counter(table.rejected_by_gates))


def with_rejections(now: Sequence[GateResult], earlier: Sequence[GateResult]) -> list[GateResult]:
    """A gate passes once its rows are out. It is reported with what it rejected on the way there."""
    results = []
    for gate in now:
        if rounds := [one for one in earlier if one.name == gate.name and one.rejects]:
            rows = sum(int(one.figures["offending_rows"]) for one in rounds)
            remedy = f"The new ones among these {counted(rows, 'row')} are rejected; `lakegate rejects` shows them."
            gate = replace(rounds[0], figures={"offending_rows": rows}, remedy=remedy)
        results.append(replace(gate, rejects=None))
    return results
