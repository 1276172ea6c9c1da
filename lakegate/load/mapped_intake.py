"""Intake for a contract that names a profile: a file's mappers, and not its path, say which tables it feeds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from lakegate.commit.entries import Entry
from lakegate.commit.ledger import Ledger
from lakegate.commit.modes.register import mode_of
from lakegate.contracts.names import fold
from lakegate.errors import LakegateError, UsageError
from lakegate.load.feed import Feed
from lakegate.load.intake import NO_TABLE, Intake
from lakegate.load.request import LoadRequest, policies_for
from lakegate.load.supply import Supply
from lakegate.readers.formats import MAPPED
from lakegate.sources.discovery import Candidate
from lakegate.sources.listing import SourceFile
from lakegate.sources.profiles.profile import claim
from lakegate.sources.units import Unit

if TYPE_CHECKING:
    from lakegate.sources.profiles.feeding import Mappers


def take_in_mapped(supply: Supply, ledger_of: Callable[[str], Ledger]) -> Intake:
    feed, request, listing, bronze = supply.feed, supply.request, supply.listing, supply.bronze
    mappers = feed.mappers
    assert mappers
    contract, only = feed.dataset.contract.as_fed, request.selected_tables
    if (request.bounds.dates and not request.bounds.undated) or (request.table and request.source is not None):
        raise UsageError(f"The profile decides where {feed.dataset.name}'s rows go. Leave out --date and --table.")
    intake = Intake(passed_over=list(listing.passed_over))
    intake.declared = {fold(name): table for name, table in mappers.profile.declared.items()}
    files = _claimed(listing.files, mappers, intake)
    if not (files or supply.left_out) and not (request.source is None and (contract.tables or contract.dropped)):
        globs = ", ".join(source.glob for source in mappers.profile.sources.values())
        raise LakegateError(
            f"No file of {feed.shown_source} is in the contract's source and matches the profile's globs ({globs}). "
            f"Check them, and `source` in {feed.dataset.shown_path}."
        )
    history: dict[str, list[Entry]] = defaultdict(list)
    for entry in (entry for name in contract.tables for entry in ledger_of(name).entries):
        history[entry.unit.location].append(entry)
    seen = {(entry.unit.location, entry.unit.size) for entries in history.values() for entry in entries}
    units = [
        Unit(file.location, file.name, *hashed, MAPPED)
        for file, hashed in zip(files, bronze.fingerprint(files, seen), strict=True)
    ]

    fed = {unit: _known_tables(unit, history[unit.location], feed, request, mappers) for unit in units}
    fresh = [unit for unit in units if not fed[unit]]
    mappers.map([(unit, bronze.path(unit)) for unit in fresh], bronze.folder)
    for unit in fresh:
        # A table that a new version feeds no longer is offered it too, so that the old version's rows can go.
        held = (entry.unit.part for entry in history[unit.location] if entry.state == "held")
        fed[unit] = sorted({*mappers.tables_of(unit), *held})

    for unit, tables in fed.items():
        if not tables:
            intake.passed_over.append((unit.location, "its mapper gives no rows"))
        for table in tables:
            name, offered = fold(table), unit._replace(part=table, feeds=tuple(tables))
            unattended = request.caller.unattended and contract.tables and name not in intake.declared
            if not name or (name not in contract.tables and (only or unattended)):
                intake.passed_over.append((offered.shown, NO_TABLE))
            elif not only or name in only:
                intake.offered[name].append(Candidate(offered, False, offered.shown, (name,), name, False, False))
    path = mappers.code.path
    code = SourceFile(str(path), path.name, path.name, "", len(mappers.code.text))
    intake.schema_files = [Unit(path.name, path.name, *bronze.fingerprint([code])[0], MAPPED)]
    return intake


def _claimed(files: Sequence[SourceFile], mappers: "Mappers", intake: Intake) -> list[SourceFile]:
    """The files that one of the profile's sources matches, in the order in which they are mapped."""
    inside = {file.location: file for file in files if not file.one_off}
    claimed = {location: inside[location] for _, location in claim(mappers.profile.sources.values(), inside)}
    reasons = {
        True: "outside the source, where the profile's globs start",
        False: "no source of the profile matches it",
    }
    intake.passed_over += [(file.location, reasons[file.one_off]) for file in files if file.location not in claimed]
    return list(claimed.values())


def _known_tables(
    unit: Unit, entries: Sequence[Entry], feed: Feed, request: LoadRequest, mappers: "Mappers"
) -> list[str]:
    """The tables to offer a file to without mapping it; none if it is to be mapped."""
    contract = feed.dataset.contract
    same = [entry for entry in entries if entry.unit.sha256 == unit.sha256 and entry.unit.format == MAPPED]
    if not same and unit.matches(*request.skip):
        # It may be the file that cannot be mapped. Any table can record that it was declined.
        return sorted({entry.unit.part for entry in entries}) or [*mappers.profile.tables, *contract.tables][:1]
    rereads = mode_of(policies_for(request.policies, contract)).rereads_seen or unit.matches(request.reload or "")
    if any(entry.state == "undone" and not request.caller.automatic for entry in same) or (
        rereads and any(entry.state != "declined" for entry in same)
    ):
        return []
    return sorted({table for entry in same for table in entry.unit.feeds})
