"""Opens hashed files far enough to see the units in them, and the names that their tables could have."""

import mimetypes
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter

from lakegate.contracts.model import Contract
from lakegate.contracts.names import fold
from lakegate.contracts.reader_settings import DateOrder, ReaderSettings
from lakegate.cores import core_count
from lakegate.errors import FaultyFile, LakegateError, UnreadableFile, UsageError
from lakegate.readers.chunks import DeclaredTable
from lakegate.readers.formats import DEFAULT_FORMAT, FILE_FORMATS, FORMATS, Format, format_for
from lakegate.sources.archives import is_zip
from lakegate.sources.bronze import Answer, Bronze, Question
from lakegate.sources.feedback_marks import refusal_named_in
from lakegate.sources.listing import SourceFile, not_data
from lakegate.sources.opening import Opener
from lakegate.sources.path_times import days_in, without_time
from lakegate.sources.paths import PathFacts, matches, may_match, path_date, path_facts, split_name, without_numbers
from lakegate.sources.units import Unit, legible_member

EVERYTHING = "**"
UNKNOWN_FORMAT = "not a known format; name it under a table's files, with reader.format"
_DOCUMENT_OR_PROGRAM = re.compile(
    r"(^|/)(makefile|dockerfile|md5sums?|sha\d*sums?)$"
    r"|\.(pdf|docx?|odt|rtf|pptx?|md|rst|tex|bib|html?|css)$"
    r"|\.(js|py|ipynb|r|rmd|qmd|do|sps|sas|sh|bat|exe|dll)$"
    r"|\.(ya?ml|toml|ini|cfg|conf|lock|log|md5|sha\d*|sig|xsd|xslt?|dtd|avsc)$",
    re.IGNORECASE,
)
_FROM_THE_SOURCE = ("page", "from_database", "is_increment", "encoding", "bookmark", "parent")
_DEFAULTS = ReaderSettings()
_DEFAULT_SHEET = re.compile(
    r"(sheet|feuil|feuille|tabelle|hoja|foglio|blad|planilha|arkusz|лист|工作表|シート)_?\d*(_\d+)?"
)


@dataclass(frozen=True, slots=True)
class Candidate:
    """A unit, with the facts that decide which table it belongs to."""

    unit: Unit
    one_off: bool
    path: str
    """What a table's `files` patterns are held against."""
    names: tuple[str, ...]
    """Names for its table, from the most general to the most particular."""
    lone_name: str
    """The name if no other file shares its table."""
    nameless: bool
    undecided_date: bool
    paged: bool = False
    """It is one of all the pages that an address has now."""
    file_parts: frozenset[str] = frozenset()
    """All the sheets or tables of its file."""
    answers: str = ""
    """For a returned feedback workbook, the id of its refusal."""

    @property
    def file_path(self) -> str:
        """`path` without its sheet or table."""
        return self.path.removesuffix(f"#{self.unit.part}") if self.unit.part else self.path

    def matches(self, pattern: str) -> bool:
        return matches(self.file_path, pattern, self.unit.part)


@dataclass(frozen=True, slots=True)
class Container:
    """An archive, workbook, database or paged address, with the `piece` of each unit that it has now."""

    unit: Unit
    one_off: bool
    paged: bool
    pieces: set[tuple[int, str, str]]
    unopened: set[tuple[int, str]]
    """The page and member of what was declined unread, and may have any piece. No member stands for all."""


@dataclass
class Discovery:
    contract: Contract
    bronze: Bronze
    order: DateOrder | None
    lone: bool
    is_declined: Callable[[Unit], bool] = lambda _: False
    """Such a unit need not be readable."""
    unopened: list[Unit] = field(default_factory=list)
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    declared: dict[str, DeclaredTable] = field(default_factory=dict)
    schema_files: list[Unit] = field(default_factory=list)
    containers: list[Container] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name, table in self.contract.tables.items():
            if table.reader.format and table.reader.format not in FILE_FORMATS:
                raise LakegateError(
                    f"The contract's tables.{name}.reader.format is {table.reader.format}: use one of "
                    f"{', '.join(FILE_FORMATS)}."
                )

    def settings_for(self, path: str) -> ReaderSettings:
        tables = self.contract.tables.values()
        claimed = (table.reader for table in tables if any(may_match(path, glob) for glob in table.files))
        return next(claimed, _DEFAULTS)

    def format_of(self, path: str) -> Format | None:
        stated = self.settings_for(path).format
        by_name = format_for(split_name(path.rpartition("/")[2])[1])
        if not stated or (by_name and (by_name.declares_tables or by_name.folder_marker)):
            return by_name
        return FORMATS[stated]

    def preview(self, file: SourceFile) -> Candidate | None:
        """The file's one unit, without its hash; None if only opening it can tell."""
        found = None if is_zip(file.name) else self.format_of(file.relative)
        if found is None or found.has_parts:
            return None
        return self._candidate(Unit(file.location, file.relative, "", file.size, found.name), file, file.relative)

    def survey_workbooks(self, files: Iterable[tuple[SourceFile, tuple[str, int]]]) -> None:
        """Lists their sheets side by side, so that `candidates` finds the answers, or meets the fault again."""

        def survey(unit: Unit) -> None:
            with suppress(FaultyFile):
                self._recall(Opener.part_names, unit, self.settings_for(unit.relative))

        formats = ((file, hashed, self.format_of(file.relative)) for file, hashed in files if not is_zip(file.name))
        books = [_unit_of(file, *hashed, found.name) for file, hashed, found in formats if found and found.has_sheets]
        with ThreadPoolExecutor(core_count()) as pool:
            list(pool.map(survey, books if books[1:] else ()))

    def candidates(self, file: SourceFile, sha256: str, size: int) -> list[Candidate]:
        whole, before = _unit_of(file, sha256, size, ""), len(self.unopened)
        found = list(self._members(whole, file) if is_zip(file.name) else self._parts(whole, file, file.relative))
        pieces = {candidate.unit.piece for candidate in found}
        unopened = {(unit.page, unit.member) for unit in self.unopened[before:]}
        if file.page:
            self.containers[-1].pieces.update(pieces)
            self.containers[-1].unopened.update(unopened)
        elif file.paged or pieces != {whole.piece}:
            first = found[0].unit if found else whole
            self.containers.append(Container(first, file.one_off, file.paged, pieces, unopened))
        return _named_part(found, file) if file.part else [one for one in found if not self._is_in_a_range(one)]

    def _is_in_a_range(self, candidate: Candidate) -> bool:
        """A sheet whose table is given by `reader: range` has no further tables, unless the contract lists them."""
        part = candidate.unit.part
        if ":" not in part or not FORMATS[candidate.unit.format].has_sheets:
            return False
        path, sheet = candidate.path.removesuffix(f"#{part}"), candidate.unit._replace(part=part.partition(":")[0])
        first = self._candidate(sheet, SourceFile("", "", "", "", 0), path, candidate.file_parts)
        has_range = is_listed = False
        for name, table in self.contract.tables.items():
            has_range |= bool(table.reader.range) and (name in first.names or any(map(first.matches, table.files)))
            is_listed |= name in candidate.names or any(glob.endswith(f"#{part}") for glob in table.files)
        if has_range and not is_listed:
            self.passed_over.append((candidate.unit.shown, "the sheet's table is given by reader.range"))
        return has_range and not is_listed

    def _members(self, whole: Unit, file: SourceFile) -> Iterator[Candidate]:
        members = self._unless_declined(Opener.member_names, whole) or []
        names = set(members)
        skipped = {member: reason for member in members if (reason := not_data(member, names))}
        self.passed_over += [(whole._replace(member=member).shown, reason) for member, reason in skipped.items()]
        members = [member for member in members if member not in skipped]
        outer, day = path_facts(file.relative), path_date(file.relative, self.order)
        tops = {legible_member(member).partition("/")[0] if "/" in member else "" for member in members}
        top = tops.pop() if len(tops) == 1 else ""
        top = top if path_facts(f"{top}/_").folder and not path_date(top, self.order) else ""
        lead = "".join(f"{name}/" for name in (file.relative.rpartition("/")[0], day) if name)
        packed = SourceFile(
            "", "", "", fold(top) or outer.family or file.folder, 0, one_off=file.one_off, paged=file.paged
        )
        for member in members:
            yield from self._parts(
                whole._replace(member=member), packed, lead + legible_member(member).removeprefix(f"{top}/")
            )

    def _parts(self, unit: Unit, file: SourceFile, path: str) -> Iterator[Candidate]:
        found = self.format_of(path) or (self._sniff(unit) if self.lone and not unit.member else None)
        if found and not found.has_sheets and self._is_feedback(unit, path):
            found = FORMATS["xlsx"]
        if found is None or found.unavailable:
            self.passed_over.append((unit.shown, (found and found.unavailable) or UNKNOWN_FORMAT))
            return
        unit = unit._replace(format=found.name)
        if not found.has_parts:
            yield self._candidate(unit, file, path)
            return
        if (parts := self._unless_declined(Opener.part_names, unit, self.settings_for(path))) is None:
            return
        if not parts and found.declares_tables:
            found_tables = self._recall(Opener.declared_tables, unit, self.settings_for(path))
            tables = TypeAdapter(list[DeclaredTable]).validate_python(found_tables)
            self.declared |= {fold(table.name): table for table in tables}
            self.schema_files.append(unit)
        elif not parts:
            self.passed_over.append((unit.shown, "it holds no table"))
        answers = refusal_named_in(parts) if found.has_sheets else ""
        parts = [part for part in parts if not refusal_named_in([part])] if answers else parts
        file_parts = frozenset(parts)
        for part in parts:
            candidate = self._candidate(unit._replace(part=part), file, path, file_parts)
            yield replace(candidate, answers=answers) if answers else candidate

    def _is_feedback(self, unit: Unit, path: str) -> bool:
        """It is a workbook, whatever format the contract states for its sender's own files."""
        with suppress(UnreadableFile):
            is_named_so = path.lower().endswith(".xlsx")
            return is_named_so and bool(refusal_named_in(self._recall(Opener.part_names, unit._replace(format="xlsx"))))
        return False

    def renamed(self, candidate: Candidate, file: SourceFile, path: str, relative: str) -> Candidate:
        """As if tables were to find it by another `path`, and its date were that of another `relative` one."""
        return self._candidate(candidate.unit._replace(relative=relative), file, path, candidate.file_parts)

    def _sniff(self, unit: Unit) -> Format:
        return FORMATS[self._recall(Opener.format_name, unit._replace(format=DEFAULT_FORMAT.name))]

    def _recall(self, question: Question[Answer], unit: Unit, settings: ReaderSettings = _DEFAULTS) -> Answer:
        return self.bronze.recall(question, Opener(self.bronze.folder, settings), unit)

    def _unless_declined(
        self, question: Question[Answer], unit: Unit, settings: ReaderSettings = _DEFAULTS
    ) -> Answer | None:
        try:
            return self._recall(question, unit, settings)
        except UnreadableFile:
            if not self.is_declined(unit):
                raise
            self.unopened.append(unit)
            return None

    def _candidate(self, unit: Unit, file: SourceFile, path: str, parts: frozenset[str] = frozenset()) -> Candidate:
        facts, days = path_facts(path), days_in(unit.path, self.order)
        home = file.folder or "data"
        # Further tables on a sheet do not change the name of its first.
        only_part = len(parts) == 1 or all(part == unit.part or part.startswith(f"{unit.part}:") for part in parts)
        names, lone_name = _names(facts, unit, home, only_part)
        unit = unit._replace(date=min(days) if len(days) == 1 else None, values=facts.values)
        path += f"#{unit.part}" if unit.part else ""
        nameless = names == (home,) and not facts.family
        return Candidate(unit, file.one_off, path, names, lone_name, nameless, len(days) > 1, file.paged, parts)


def _unit_of(file: SourceFile, sha256: str, size: int, format_name: str) -> Unit:
    facts = {name: getattr(file, name) for name in _FROM_THE_SOURCE}
    return Unit(file.location, file.relative, sha256, size, format_name, **facts)


def _named_part(found: list[Candidate], file: SourceFile) -> list[Candidate]:
    """Selects the named sheet or table, together with any further tables on that sheet."""
    named = [one for one in found if file.part in (one.unit.part, one.unit.part.partition(":")[0])]
    if not (named := named or [one for one in found if one.unit.part.casefold() == file.part.casefold()]):
        parts = ", ".join(one.unit.part for one in found)
        raise UsageError(f"{file.location} has no sheet or table {file.part!r}. It has: {parts}.")
    return named


def _names(facts: PathFacts, unit: Unit, home: str, only_part: bool) -> tuple[tuple[str, ...], str]:
    def joined(*names: str) -> str:
        return "_".join(filter(None, names))

    part, family, kind = fold(unit.part), facts.family, FORMATS[unit.format]
    default_sheet = kind.has_sheets and _DEFAULT_SHEET.fullmatch(part)
    if kind.folder_marker:
        names = [facts.stem, joined(facts.folder, facts.stem)]
    elif unit.part and not (default_sheet and only_part):
        within = joined(facts.folder, family) or home
        names = [joined(within, part)] if default_sheet or not part else [part, joined(within, part)]
    elif facts.folder:
        names = [facts.folder, joined(facts.folder, family)]
    elif not family:
        names = [home]
    else:
        timeless = fold(without_time(facts.stem))
        general = [without_numbers(timeless), timeless] if without_numbers(timeless) else [family, facts.stem]
        names = [home] * (kind.record_per_file and family != facts.stem) + [*general, family, facts.stem]
        return tuple(dict.fromkeys(names)), general[1]
    return tuple(dict.fromkeys(name or home for name in names)), names[0] or home


def unread_data(passed_over: Iterable[tuple[str, str]]) -> list[str]:
    """A warning for each file that cannot be read and is no document, picture, program or setting."""
    lacking_extras = {kind.unavailable for kind in FORMATS.values()}
    return [
        f"{path} is not loaded: {reason}."
        for path, reason in passed_over
        if reason in lacking_extras or (reason == UNKNOWN_FORMAT and _may_be_data(path))
    ]


def _may_be_data(path: str) -> bool:
    media_type = mimetypes.guess_type(path)[0] or ""
    is_media = media_type.startswith(("image/", "audio/", "video/", "font/")) and not media_type.endswith("/fits")
    return not (is_media or _DOCUMENT_OR_PROGRAM.search(path))
