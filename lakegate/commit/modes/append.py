"""`mode: append` loads the files that the table has not seen. Corrections and keys can take rows out."""

from dataclasses import replace

from lakegate.commit.changes import Changes, Comparison
from lakegate.commit.keyed.merging import merge
from lakegate.commit.modes.base import WriteMode, keeping_rejects, updating_settings
from lakegate.commit.repeats import strike_repeats
from lakegate.commit.steps import from_database
from lakegate.commit.write import Write
from lakegate.contracts.model import Policies, TableContract
from lakegate.contracts.names import LINEAGE, quoted
from lakegate.errors import LakegateError
from lakegate.lake.duck import connect


class Append(WriteMode):
    accumulates = True

    def mistake_in(self, contract: TableContract, policies: Policies) -> str | None:
        if (stated := updating_settings(contract)) and policies.on_duplicate == "skip":
            return f"{stated[0]} does not go with on_duplicate skip, since later rows must change earlier ones"
        return None

    def changes(self, write: Write) -> Changes:
        incoming, held = write.incoming_rows(), write.staying_rows()
        strike_repeats(write, incoming, held)
        changes = merge(write, incoming, held, write.rivals)
        if write.history and not write.history.followed:
            _require_whole_past(write, changes)
        return replace(keeping_rejects(changes), comparisons=changes.comparisons or _losses(write, changes))


def _require_whole_past(write: Write, changes: Changes) -> None:
    """A history ends in each key's newest row. A table that starts one may have kept an older row so far."""
    if partial := next((entry for entry in write.before if entry.overwritten and entry.rows_held), None):
        raise LakegateError(
            f"An overwrite took some rows of {partial.unit.shown} from {write.identifier}, so its files do not tell "
            f"its history. Drop that file, or remove `history` in {write.dataset.shown_path}."
        )
    if changes.returned and write.policies.on_duplicate != "replace" and not write.withdrawn:
        raise LakegateError(
            f"{write.identifier} skipped the newest row of {changes.rows_returned:,} of its keys, so a history would "
            "disagree with it. Load once with --on-duplicate replace to let those rows in, or remove `history` in "
            f"{write.dataset.shown_path}."
        )


def _losses(write: Write, changes: Changes) -> list[Comparison]:
    """Counts the rows that corrections take out, for the `deletions` gate.

    A row is lost if no incoming row has its key or, in a table without a key, all of its values. A database
    changes its rows in place, so there only the rows by which the table shrinks are lost.
    """
    if not (corrected := write.withdrawn) or write.confirmed or write.contract.applies_changes:
        return []
    files = [step.unit.shown for step in write.steps if step.retires]
    if from_database(write.steps) and not write.contract.key:
        lost = changes.counts.rows_replaced - changes.counts.rows_written
        return [Comparison(files, write.live.rows, lost)] if lost > 0 else []
    if not (from_database(write.steps) or any(gate.check == "deletions" for gate in write.contract.gates)):
        return []
    kept = write.definition.layout.schema.names
    names = write.contract.key or [name for name in write.live.schema.names if name in kept and name not in LINEAGE]
    before, columns = write.rows_before(corrected), ", ".join(map(quoted, names))
    with connect(write.spill) as sql:
        sql.register("old", before.stream(names, before.holding(corrected)))
        sql.register("new", write.rows_in(changes.incoming, ()).stream(names))
        retired = f"SELECT {columns} FROM old WHERE _entry IN ({', '.join(str(entry.number) for entry in corrected)})"
        ((lost,),) = sql.sql(f"SELECT count(*) FROM ({retired} EXCEPT ALL SELECT {columns} FROM new)").fetchall()
    return [Comparison(files, write.live.rows, lost)] if lost else []
