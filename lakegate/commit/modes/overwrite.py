"""`mode: overwrite` replaces the partitions that the supplied files have rows in, or a whole unpartitioned table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lakegate.commit.changes import Changes
from lakegate.commit.keyed.merging import merge
from lakegate.commit.modes.base import WriteMode, updating_settings
from lakegate.commit.row_sets import RowSet
from lakegate.commit.steps import Known, Offer, Step
from lakegate.commit.write import Write
from lakegate.contracts.model import Policies, TableContract


class Overwrite(WriteMode):
    rereads_seen = True
    needs_rows = True

    def mistake_in(self, contract: TableContract, policies: Policies) -> str | None:
        stated = updating_settings(contract)
        return f"{stated[0]} does not go with mode overwrite; use mode snapshot or append" if stated else None

    def decide(self, steps: list[Step], offer: Offer, known: Known) -> list[Step]:
        """A sensor or schedule supplies only the partitions that have something new."""
        new = {step.unit.partition for step in steps if step.action == "load"}

        def supplied(step: Step) -> bool:
            passed_over = known.passes_over(step.unit) or step.unit.matches(*offer.skip)
            return step.action == "seen" and not passed_over and (not offer.automatic or step.unit.partition in new)

        return [replace(step, action="load") if supplied(step) else step for step in steps]

    def replaces_everything(self, contract: TableContract, steps: Sequence[Step]) -> bool:
        return not contract.partition_by and any(step.action == "load" for step in steps)

    def changes(self, write: Write) -> Changes:
        incoming = write.incoming_rows()
        if self.replaces_everything(write.contract, write.steps):
            return _merged(write, incoming, write.no_rows())
        held = write.staying_rows()
        # Reloaded files replace only their own rows.
        reloaded = [step.retires[0].number for step in write.steps if step.action == "reload"]
        supplied = {
            part.partition
            for index, part in enumerate(incoming.parts)
            if not reloaded
            or any(not np.isin(rows["_entry"].to_numpy(), reloaded).all() for rows in incoming.scan(among=[index]))
        }
        for rows in held.in_partitions(supplied, write.definition.spec_id_in(write.live.table)):
            held.strike(rows)
        return _merged(write, incoming, held)


def _merged(write: Write, incoming: RowSet, held: RowSet) -> Changes:
    changes = merge(write, incoming, held)
    # Rows that had lost a merge before must not come back either, when a correction frees their keys.
    partitions = {step.unit.partition for step in write.steps if step.action == "load"}
    losers = [
        entry
        for entry in write.earlier
        if not entry.intact and partitions and (entry.unit.partition in partitions or not write.contract.partition_by)
    ]
    reduced = {entry.number: entry._replace(overwritten=True) for entry in (*losers, *changes.reduced)}
    return replace(changes, reduced=list(reduced.values()))
