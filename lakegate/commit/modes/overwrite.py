"""`mode: overwrite` replaces the partitions that the supplied files have rows in, or a whole unpartitioned table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from lakegate.commit.changes import Changes
from lakegate.commit.keyed.merging import merge
from lakegate.commit.modes.base import WriteMode, updating_settings
from lakegate.commit.row_sets import RowSet
from lakegate.commit.steps import Known, Offer, Step
from lakegate.commit.write import Write
from lakegate.contracts.model import Policies, TableContract
from lakegate.sources.units import Unit


class Overwrite(WriteMode):
    rereads_seen = True

    def mistake_in(self, contract: TableContract, policies: Policies) -> str | None:
        if contract.scope:
            return "scope does not go with mode overwrite; use `on_changed_file: replace`, which replaces one scope"
        stated = updating_settings(contract)
        return f"{stated[0]} does not go with mode overwrite; use mode snapshot or append" if stated else None

    def needed_again(self, offer: Offer, known: Known) -> Iterable[Unit]:
        new = {unit.partition for unit in known.new_among(offer)}
        return (one.unit for one in offer.candidates if offer.insists or one.unit.partition in new)

    def replaces_everything(self, contract: TableContract, steps: Sequence[Step]) -> bool:
        """What a database or an incremental source gives to an overwrite is the whole table."""
        units = (step.unit for step in steps if step.action == "load")
        return any(not contract.partition_by or unit.from_database or unit.is_increment for unit in units)

    def changes(self, write: Write) -> Changes:
        incoming = write.incoming_rows()
        if self.replaces_everything(write.contract, write.steps):
            return _merged(write, incoming, write.no_rows())
        held = write.staying_rows()
        # Reloaded files replace only their own rows.
        reloaded = [entry.number for entry in write.reloaded]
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
    changes = merge(write, incoming, held, () if write.arrived or write.withdrawn else write.rivals)
    # Rows that had lost a merge before must not come back either, when a correction frees their keys.
    partitions = {step.unit.partition for step in write.steps if step.action == "load"}
    losers = [
        entry
        for entry in write.rivals
        if partitions
        and entry.number not in write.read
        and (entry.unit.partition in partitions or not write.contract.partition_by)
    ]
    reduced = {entry.number: entry._replace(overwritten=True) for entry in (*losers, *changes.reduced)}
    return replace(changes, reduced=list(reduced.values()))
