"""From a listing to each table's units: hashing what may be needed, and routing it."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache

from lakegate.commit.ledger import Ledger
from lakegate.commit.metadata import is_metadata
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract, TableContract
from lakegate.contracts.names import column_names, fold
from lakegate.contracts.reader_settings import DateOrder, ReaderSettings
from lakegate.errors import FaultyFile, LakegateError
from lakegate.gates.results import listed
from lakegate.load.declining import Declining
from lakegate.load.feed import Feed
from lakegate.load.request import LoadRequest
from lakegate.load.returned import as_returned
from lakegate.load.supply import Supply
from lakegate.readers.chunks import DeclaredTable
from lakegate.readers.formats import FILE_FORMATS, FORMATS
from lakegate.sources.archives import is_zip
from lakegate.sources.discovery import EVERYTHING, UNKNOWN_FORMAT, Candidate, Container, Discovery, unread_data
from lakegate.sources.listing import SourceFile
from lakegate.sources.opening import Opener
from lakegate.sources.path_times import date_order_of
from lakegate.sources.paths import path_date
from lakegate.sources.routing import Headers, Router, named_tables, new_tables
from lakegate.sources.units import Unit

NO_TABLE = "matches no table of the contract"
_INSTRUCTIONS = re.compile(
    r"instructions?|instrucciones|istruzioni|read_?me|guidance|how_to\w*|help|anleitung|mode_d_emploi"
)
_METADATA = "metadata, which is copied to the lake"


@dataclass
class Intake:
    offered: dict[str, list[Candidate]] = field(default_factory=lambda: defaultdict(list))
    patterns: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The `files` setting of new tables whose names do not find their files."""
    declared: dict[str, DeclaredTable] = field(default_factory=dict)
    schema_files: list[Unit] = field(default_factory=list)
    containers: list[Container] = field(default_factory=list)
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    declined: list[Unit] = field(default_factory=list)
    """Those that no table of the contract takes."""
    date_order: DateOrder | None = None
    strays: list[str] = field(default_factory=list)
    """The locations of files that may be data, and of which no table takes anything."""
    corrections: dict[str, str] = field(default_factory=dict)
    """For each returned feedback workbook, the waiting file that it corrects, if that is another."""

    def offer_to_new_tables(self, skipped: list[Candidate], contract: Contract, headers: Headers) -> None:
        """The next load will find these tables for them, so it is their ledgers that must remember the skip."""
        tables = {name: TableContract(files=patterns) for name, patterns in self.patterns.items()}
        parts = {name: {one.unit.part for one in self.offered[name]} for name in tables}
        router = Router(contract.model_copy(update={"tables": tables}), parts.__getitem__)
        for candidate in skipped:
            for name in router.by_path(candidate) or router.by_likeness(candidate, headers):
                self.offered[name].append(candidate)

    def pass_over_dropped(self, dataset: Dataset, named: str | None) -> None:
        for name in sorted(self.offered.keys() & dataset.contract.dropped.keys()):
            if name == named:
                raise LakegateError(
                    f"{dataset.identifier(name)} was dropped. To start it anew, remove it from `dropped` in "
                    f"{dataset.shown_path}. To have it back as it was, run `lakegate rollback {dataset.name}`."
                )
            self.passed_over += [(one.unit.shown, f"its table {name} was dropped") for one in self.offered.pop(name)]


def take_in(supply: Supply, ledger_of: Callable[[str], Ledger]) -> Intake:
    feed, request, listing, bronze = supply.feed, supply.request, supply.listing, supply.bronze
    contract, only = feed.dataset.contract.as_fed, request.selected_tables
    # A dropped table still claims its files, or they would start a new one.
    contract = contract.model_copy(update={"tables": contract.tables | contract.dropped})
    order = contract.path_date_order or date_order_of([file.relative for file in (*listing.files, *supply.left_out)])
    discovery = Discovery(contract, bronze, order, listing.lone, Declining(supply).covers)
    router = Router(contract, cache(lambda name: {e.unit.part for e in ledger_of(name).entries if e.accepted}))
    forced = request.table if request.source is not None and not (listing.routes or listing.unchanged) else None
    intake = Intake(passed_over=list(listing.passed_over), date_order=order)

    files = [
        file
        for file in listing.files
        if file.location in listing.routes or _may_be_wanted(file, discovery, router, request, forced)
    ]
    ledgers = map(ledger_of, only or contract.tables)
    seen = {(entry.unit.location, entry.unit.size) for ledger in ledgers for entry in ledger.entries}
    hashes = list(zip(files, bronze.fingerprint(files, seen), strict=True))
    discovery.survey_workbooks(hashes)
    candidates: list[Candidate] = []
    for file, hashed in hashes:
        with bronze.going_on():
            found = discovery.candidates(file, *hashed)
            if found and (found[0].answers or request.caller.answers):
                found, corrected = as_returned(supply, discovery, router, file, found)
                intake.corrections[file.location] = corrected or ""
            candidates += (one for one in found if one.unit.file not in supply.not_taken)
    intake.declared, intake.schema_files = discovery.declared, discovery.schema_files
    intake.containers, intake.declined = discovery.containers, list(discovery.unopened)

    @cache
    def headers(candidate: Candidate) -> frozenset[str]:
        with suppress(FaultyFile) if discovery.is_declined(candidate.unit) else nullcontext():
            sample = bronze.sample(Opener(bronze.folder, ReaderSettings()), candidate.unit)
            return frozenset(column_names(sample.table.column_names))
        return frozenset()

    @cache
    def holders() -> dict[tuple[object, ...], str]:
        return {e.unit.address: name for name in contract.tables for e in ledger_of(name).held}

    unclaimed_units, prose = [], set()
    for candidate in candidates:
        unit = candidate.unit
        if not request.bounds.undated and not request.bounds.covers(unit):
            continue
        settled = listing.routes.get(unit.location, forced)
        tables = [settled] if settled else router.by_path(candidate)
        if not tables and (holder := holders().get(unit.address)):
            tables = [holder]
        tables = tables or router.by_likeness(candidate, headers)
        if not request.bounds.covers(unit) and not (
            tables := [table for table in tables if table in request.bounds.undated]
        ):
            continue
        may_be_prose = _is_named_like_instructions(candidate, contract) and unit.address not in holders()
        if may_be_prose and len(headers(candidate)) == 1:
            intake.passed_over.append((unit.shown, "a sheet of instructions; to load it, name it in a table's files"))
            prose.add(unit)
            continue
        if not tables and discovery.is_declined(unit):
            intake.declined.append(unit)
        elif not tables:
            unclaimed_units.append(candidate)
        for table in (table for table in tables if not only or table in only):
            intake.offered[table].append(candidate)

    for table, unit in listing.unchanged.items():
        if not only or table in only:
            intake.offered[table].append(Candidate(unit, False, unit.relative, (table,), table, False, False))
    is_unattended = request.caller.unattended or request.each_file
    if only or (contract.tables and (is_unattended or contract.other_files == "skip")):
        intake.passed_over += [(candidate.unit.shown, NO_TABLE) for candidate in unclaimed_units]
        unclaimed = {candidate.unit for candidate in unclaimed_units}
        taken = {one.unit.location for one in candidates if one.unit not in unclaimed and one.unit not in prose}
        intake.strays += {one.unit.location: None for one in unclaimed_units if one.unit.location not in taken}
    else:
        groups = list(new_tables(unclaimed_units, headers))
        for name, patterns, group in named_tables(
            groups, {*feed.dataset.contract.tables, *contract.tables, *intake.offered}
        ):
            intake.offered[name], intake.patterns[name] = group, patterns
        if skipped := {unit for unit in intake.declined if unit.matches(*request.skip)}:
            intake.offer_to_new_tables([one for one in candidates if one.unit in skipped], contract, headers)
    if forced in intake.offered and forced and forced not in contract.tables:
        intake.patterns[forced] = _forced_patterns(feed, intake.offered[forced])
    intake.passed_over += [*discovery.passed_over, *((unit.shown, "declined") for unit in intake.declined)]
    if request.holds_back:
        unread = {path for path, why in discovery.passed_over if unread_data([(path, why)])}
        intake.strays += [file.location for file in listing.files if file.location in unread]
    intake.strays = intake.strays if contract.other_files == "load" else []
    has_waiting = request.holds_back and (supply.not_taken or bronze.faults or (contract.tables and intake.strays))
    if not (intake.offered or has_waiting or (request.source is None and contract.tables)):
        raise _nothing_to_load(feed, request, intake)
    return intake


def _is_named_like_instructions(candidate: Candidate, contract: Contract) -> bool:
    """For one sheet among others, unless the contract asks for it."""
    sheet = candidate.unit.part.partition(":")[0]
    if not (FORMATS[candidate.unit.format].has_sheets and _INSTRUCTIONS.fullmatch(fold(sheet))):
        return False
    patterns = (pattern for table in contract.tables.values() for pattern in table.files)
    is_asked_for = fold(sheet) in contract.tables or any(f"#{sheet}" in pattern for pattern in patterns)
    return not is_asked_for and any(part.partition(":")[0] != sheet for part in candidate.file_parts)


def _may_be_wanted(
    file: SourceFile, discovery: Discovery, router: Router, request: LoadRequest, forced: str | None
) -> bool:
    """Rules out what can be ruled out without reading the file."""
    if not (discovery.lone or is_zip(file.name) or discovery.format_of(file.relative)):
        discovery.passed_over.append((file.location, _METADATA if is_metadata(file.url) else UNKNOWN_FORMAT))
        return False
    only = request.selected_tables
    if not request.bounds.dates and not only:
        return True
    day, candidate = path_date(file.relative, discovery.order), discovery.preview(file)
    tables = [forced] if forced else router.by_path(candidate) if candidate else []
    if request.bounds.undated and (not tables or set(tables) & set(request.bounds.undated)):
        return True
    if request.bounds.dates and day and not request.bounds.dates[0] <= day <= request.bounds.dates[1]:
        return False
    if candidate is None:
        return True
    if request.bounds.dates and not day:
        discovery.passed_over.append((file.location, "its path has no date"))
        return False
    return not only or not tables or bool(set(tables) & set(only))


def _forced_patterns(feed: Feed, candidates: list[Candidate]) -> tuple[str, ...]:
    if feed.own:
        return (EVERYTHING,)
    paths = [candidate.path for candidate in candidates if not candidate.one_off]
    folders = sorted({path.rpartition("/")[0] for path in paths})
    return tuple(paths) if len(paths) == 1 or "" in folders else tuple(f"{folder}/*" for folder in folders)


def _nothing_to_load(feed: Feed, request: LoadRequest, intake: Intake) -> LakegateError:
    if feed.source is None:
        return LakegateError(f"{feed.dataset.shown_path} has no `source`. Add one, or name the files to load.")
    dated = f" dated {request.bounds.dates[0]} to {request.bounds.dates[1]}" if request.bounds.dates else ""
    passed = [f"  {path}: {reason}" for path, reason in intake.passed_over]
    passed += [f"  {unit.shown}: it declares tables and has no rows" for unit in intake.schema_files]
    remedy = f"Name a file or folder with data in one of these formats: {', '.join(FILE_FORMATS)}."
    return LakegateError("\n".join([f"{feed.shown_source} has no data files{dated} to load.", *listed(passed), remedy]))
