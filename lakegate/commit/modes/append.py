"""`mode: append` loads the files that the table has not seen. Corrections and keys can take rows out."""

from dataclasses import replace

from lakegate.commit.changes import Changes
from lakegate.commit.keyed.history import with_history_of_changes
from lakegate.commit.keyed.merging import apply_changes, merge
from lakegate.commit.losses import losses
from lakegate.commit.modes.base import WriteMode, updating_settings
from lakegate.commit.repeats import strike_repeats
from lakegate.commit.revising import revised
from lakegate.commit.steps import Known, Offer, Step
from lakegate.commit.versions import Versions
from lakegate.commit.write import Write
from lakegate.contracts.model import Policies, TableContract
from lakegate.errors import LakegateError
from lakegate.readers.formats import MAPPED
from lakegate.sources.path_times import path_of, readings
from lakegate.sources.units import Unit, first_page_of


class Append(WriteMode):
    accumulates = True

    def mistake_in(self, contract: TableContract, policies: Policies) -> str | None:
        if (stated := updating_settings(contract)) and policies.on_duplicate == "skip":
            return f"{stated[0]} does not go with on_duplicate skip, since later rows must change earlier ones"
        return None

    def decide(self, steps: list[Step], offer: Offer, known: Known) -> list[Step]:
        versions = Versions(offer, known)
        pages = {candidate.unit.location for candidate in offer.candidates if candidate.paged}
        later_pages = {location for location in pages if first_page_of(location) != location}
        one_offs = {candidate.unit.location for candidate in offer.candidates if candidate.one_off} - later_pages
        steps = versions.with_page_slots(steps)
        steps = versions.with_vanished_pages([*map(versions.by_location, steps), *versions.absent()])
        increments = {c.unit.location for c in offer.candidates if c.unit.is_increment}
        if not offer.keep_copies:
            steps = _without_copies(steps, offer, known, exempt=pages if later_pages else increments)
        return revised([versions.by_name(step) if step.slot in one_offs else step for step in steps], offer, known)

    def changes(self, write: Write) -> Changes:
        changes = with_history_of_changes(write, _chosen_rows(write))
        # A file's rejected rows are not replaced with the others. They must stay listed, and come back with a reload.
        reduced = [
            entry._replace(state="held") if entry.rows_rejected and entry.number not in write.retiring else entry
            for entry in changes.reduced
        ]
        return replace(changes, reduced=reduced)


def _chosen_rows(write: Write) -> Changes:
    if write.contract.latest_by or write.contract.deleted_when:
        return apply_changes(write)
    starts_history = write.history and not write.history.followed and write.live.rows
    if starts_history and not all(entry.intact for entry in write.ledger.entries if entry.stands):
        return _newest_rows(write)
    corrected = [entry for number, entry in write.retiring.items() if number not in write.read]
    incoming, held = write.incoming_rows(), write.staying_rows()
    strike_repeats(write, incoming, held)
    changes = merge(write, incoming, held, corrected)
    return replace(changes, comparisons=losses(write, changes, corrected))


def _newest_rows(write: Write) -> Changes:
    """A history ends in each key's newest row. A table that starts one may have kept an older row so far."""
    if partial := next((entry for entry in write.ledger.held if entry.overwritten and entry.rows_held), None):
        raise LakegateError(
            f"An overwrite took some rows of {partial.unit.shown} from {write.identifier}, so its files do not tell "
            f"its history. Drop that file, or remove `history` in {write.dataset.shown_path}."
        )
    changes = apply_changes(replace(write, rules_changed=True))
    if changes.restored and write.policies.on_duplicate != "replace":
        raise LakegateError(
            f"{write.identifier} skipped the newest row of {changes.restored:,} of its keys, so a history would "
            "disagree with it. Load once with --on-duplicate replace to let those rows in, or remove `history` in "
            f"{write.dataset.shown_path}."
        )
    return changes


def _without_copies(steps: list[Step], offer: Offer, known: Known, exempt: set[str]) -> list[Step]:
    """Skips content that the table holds, and loads a skipped copy once its original has been corrected."""

    def content(unit: Unit) -> tuple[object, ...]:
        # Where newer rows replace older ones, a file that repeats that of another date can still change the table.
        time = readings([path_of(unit)], None)[0][0] if offer.newer_wins else None
        return unit.sha256, unit.place, unit.partition, time or (offer.in_sequence and unit.location)

    if all(step.action == "seen" for step in steps) and not any(entry.state == "copy" for entry in known.given):
        return steps
    retiring = {entry.number for step in steps for entry in step.retires}
    loaded = [e for e in known.given if e.stands and e.number not in retiring]
    delivered = {content(entry.unit)[:-1] for entry in loaded}
    holders = {content(entry.unit): entry.unit.shown for entry in loaded if entry.state == "held"}
    holders |= {content(step.unit): step.unit.shown for step in steps if step.changes and step.reads}

    def decided(step: Step) -> Step:
        unit, entry = step.unit, known.accepted(step.unit)
        orphaned = step.action == "seen" and entry and entry.state == "copy" and content(unit)[:-1] not in delivered
        # Mappers see paths, so the same content can give other rows.
        new = step.action == "load" and not (step.changes or unit.format == MAPPED or unit.location in exempt)
        if not (new or orphaned):
            return step
        holder = holders.setdefault(content(unit), unit.shown)
        if holder == unit.shown:
            return replace(step, action="load", resumes=entry if orphaned else None)
        return step if orphaned else replace(step, action="copy", skipped=f"has the same content as {holder}")

    return list(map(decided, steps))
