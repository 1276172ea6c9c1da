"""Counts the rows that new versions of files would take out of a table, for its `deletions` gate."""

from collections.abc import Sequence

import pyarrow as pa

from lakegate.commit.changes import Changes, Comparison
from lakegate.commit.entries import Entry
from lakegate.commit.write import Write
from lakegate.contracts.names import LINEAGE, quoted
from lakegate.lake.duck import connect
from lakegate.lake.parts import read_part


def losses(write: Write, changes: Changes, corrected: Sequence[Entry]) -> list[Comparison]:
    """A row is lost if no incoming row has its key or, in a table without a key, all of its values."""
    if not corrected or write.confirmed or not any(gate.check == "deletions" for gate in write.contract.gates):
        return []
    schema = write.definition.layout.schema
    names = write.contract.key or [
        name for name in write.live.schema.names if name in schema.names and name not in LINEAGE
    ]
    before = write.reread_rows(corrected) if write.rebuilt else write.live_rows()
    fields, columns = [schema.field(name) for name in names], ", ".join(map(quoted, names))
    after = (rows for part in changes.incoming for rows in read_part(write.ledger.store, part, fields))
    with connect(write.spill) as sql:
        sql.register("old", before.stream(names, before.holding(entry.unit.sha256 for entry in corrected)))
        sql.register(
            "new",
            pa.RecordBatchReader.from_batches(pa.schema(fields), (b for rows in after for b in rows.to_batches())),
        )
        retired = f"SELECT {columns} FROM old WHERE _entry IN ({', '.join(str(entry.number) for entry in corrected)})"
        ((lost,),) = sql.sql(f"SELECT count(*) FROM ({retired} EXCEPT ALL FROM new)").fetchall()
    files = [step.unit.shown for step in write.steps if step.retires]
    return [Comparison(files, write.live.rows, lost)] if lost else []
