"""`mode: snapshot`: each export is the whole table. Rows are added, changed and removed by key to match the newest."""

from collections.abc import Iterable

from lakegate.commit.changes import Changes
from lakegate.commit.keyed.exports import follow
from lakegate.commit.modes.base import WriteMode
from lakegate.commit.steps import Known, Offer
from lakegate.commit.write import Write
from lakegate.contracts.model import Policies, TableContract
from lakegate.sources.path_times import readings
from lakegate.sources.units import Unit


class Snapshot(WriteMode):
    delivers_whole = True

    def mistake_in(self, contract: TableContract, policies: Policies) -> str | None:
        if not contract.key:
            return "mode snapshot needs a key; give `key`, or use mode overwrite to replace every row"
        return None

    def needed_again(self, offer: Offer, known: Known) -> Iterable[Unit]:
        """A new piece of an export is read with its other pieces, unless a date holds them together."""
        renewed = {unit.export for unit in known.new_among(offer)}
        for container in (container for container in offer.containers if container.paged):
            given = known.versions.get(known.slot(container.unit), [])
            if any(entry.unit.piece not in container.pieces for entry in given if entry.load_id == given[-1].load_id):
                renewed.add(container.unit.export)
        times = readings([candidate.unit.path for candidate in offer.candidates], None)[0]
        pieces = (one.unit for one, time in zip(offer.candidates, times, strict=True) if one.paged or not time)
        return (unit for unit in pieces if unit.export in renewed)

    def changes(self, write: Write) -> Changes:
        return follow(write)
