"""A change of mind about duplicates: a loaded file is given again, with the other `--on-duplicate`."""

from dataclasses import replace

from lakegate.commit.steps import Known, Offer, Step

_TOO_LATE = "has already replaced the rows with its keys, which only a rollback brings back"


def revised(steps: list[Step], offer: Offer, known: Known) -> list[Step]:
    """The flag is taken for a change of mind only if the load has nothing new that it could be meant for.

    It then applies to the files that were named, or of a whole source to those that its last load read.
    """
    if (
        offer.chosen_on_duplicate in (None, "fail")
        or not known.held
        or any(step.reads or step.retires for step in steps)
    ):
        return steps
    held = {(entry.unit.sha256, entry.unit.place, entry.unit.partition): entry for entry in known.held}
    named = {candidate.unit for candidate in offer.candidates if candidate.one_off or len(offer.candidates) == 1}

    def revise(step: Step) -> Step:
        given = (step.unit.sha256, step.unit.place, step.unit.partition)
        entry = held.pop(given, None) if step.action in ("seen", "copy") else None
        if entry is None or not (step.unit in named or entry.load_id == known.held[-1].load_id):
            return step
        if offer.chosen_on_duplicate == "skip":
            return replace(step, skipped=_TOO_LATE) if entry.on_duplicate == "replace" else step
        return (
            Step(entry.unit, "load", entry.slot) if entry.rows_duplicate and entry.on_duplicate != "replace" else step
        )

    return list(map(revise, steps))
