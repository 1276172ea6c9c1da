"""Many senders: the values that a table's `files` takes from their paths, and how each writes dates and numbers."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from glob import escape

from lakegate.commit.entries import Entry
from lakegate.commit.reading import ReadWith
from lakegate.commit.scopes import sender_of
from lakegate.conform.column import READER_DEFAULTS
from lakegate.conform.conventions import Conventions, conventions_in
from lakegate.contracts.model import TableContract
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.load.report import TablePlan
from lakegate.readers.formats import FORMATS
from lakegate.sources.discovery import Candidate
from lakegate.sources.paths import capturing
from lakegate.sources.units import Unit, legible_member

_LEAST_SENDERS = 3
_SAMPLED = 12
_WORD_AT_END, _WORD_AT_START = re.compile(r"[^\W_]*$"), re.compile(r"^[^\W_]*")


@dataclass(frozen=True)
class Senders:
    """How each sender of a table writes dates and numbers, where the contract does not say."""

    contract: TableContract
    conventions: Mapping[str, Conventions]
    common_reader: ReaderSettings
    """The conventions into which all values are put for guessing. No file is read by them."""

    @classmethod
    def of(
        cls,
        contract: TableContract,
        earlier: Sequence[Entry],
        units: Sequence[Unit],
        shown: Callable[[Unit], Iterable[Sequence[str]]] | None,
    ) -> "Senders":
        """What a sender's `earlier` files have shown stands. What is `shown` by the `units` is added."""
        known: dict[str, dict[str, str]] = defaultdict(dict)
        offered, formats = defaultdict(list), set()
        for entry in earlier if contract.scope else ():
            if sender := sender_of(entry.unit, contract.scope):
                known[sender] |= ReadWith.of(entry, contract).conventions
                formats.add(entry.unit.format)
        for unit in units if contract.scope else ():
            if sender := sender_of(unit, contract.scope):
                offered[sender].append(unit)
                formats.add(unit.format)
        stated = contract.reader.model_dump(exclude_none=True).keys()
        for sender, own in offered.items():
            is_open = shown and set(READER_DEFAULTS) - stated - known[sender].keys()
            found = (pair for unit in own[:_SAMPLED] for pair in shown(unit)) if shown and is_open else ()
            known[sender] = conventions_in(found) | known[sender]
        common: dict[str, str] = {"date_order": contract.reader.date_order or "day-first"} if formats else {}
        if formats and all(FORMATS[name].has_header for name in formats):  # elsewhere it would make numbers of texts
            common["decimal_mark"] = contract.reader.decimal_mark or "."
        return cls(contract, known, contract.reader.model_copy(update=common))

    def reading(self, unit: Unit) -> ReadWith:
        """Under today's contract."""
        today, shown = (
            ReadWith.today(self.contract, unit),
            self.conventions.get(sender_of(unit, self.contract.scope) or ""),
        )
        return today.model_copy(update={"conventions": dict(shown)}) if shown else today

    def in_force(self, unit: Unit) -> Conventions:
        return self.reading(unit).in_force if self.conventions else {}


def with_captured(candidates: Sequence[Candidate], contract: TableContract) -> Sequence[Candidate]:
    if not contract.captures:
        return candidates
    return [replace(one, unit=_captured_from([one.file_path], one.unit, contract)) for one in candidates]


def recaptured(entries: Sequence[Entry], contract: TableContract) -> Sequence[Entry]:
    """Under today's patterns. A file that matches none of them keeps the values that it had."""

    def paths(unit: Unit) -> list[str]:
        folder, member = unit.relative.rpartition("/")[0], legible_member(unit.member)
        inside = (member.partition("/")[2], member)  # a zip's one top folder is not matched
        return [f"{folder}/{name}".lstrip("/") for name in inside if name] if member else [unit.relative]

    def again(entry: Entry) -> Entry:
        is_settled = entry.unit.member and set(entry.unit.captures) == set(contract.captures)
        return entry if is_settled else entry._replace(unit=_captured_from(paths(entry.unit), entry.unit, contract))

    return list(map(again, entries)) if contract.captures else entries


def presumed_for(unit: Unit, contract: TableContract) -> Unit:
    """With today's captures, for a file whose sheets may be unknown."""
    found = (capturing(unit.relative, pattern) for whole in contract.files for pattern in (whole, whole.split("#")[0]))
    values = next(filter(None, found), None) if not unit.captured else None
    return unit._replace(captured=json.dumps(values, ensure_ascii=False)) if values else unit


def _captured_from(paths: Iterable[str], unit: Unit, contract: TableContract) -> Unit:
    found = (capturing(path, pattern, unit.part) for path in paths for pattern in contract.files)
    values = next(filter(None, found), None)
    return unit._replace(captured=json.dumps(values, ensure_ascii=False)) if values else unit


def hints_of_senders(tables: Sequence[TablePlan], contract_path: str) -> Iterator[str]:
    """For new tables with the same columns, whose files lie alike."""
    alike = defaultdict(list)
    for table in (table for table in tables if table.new and table.files and len(table.columns) > 1):
        alike[tuple(table.columns)].append(table)
    for group in (group for group in alike.values() if len(group) >= _LEAST_SENDERS):
        if pattern := _pattern_for([file.location for table in group for file in table.files]):
            yield (
                f"{len(group):,} new tables have the same columns. If their files come from several senders, give one "
                f"table of {contract_path} `files: [{json.dumps(pattern, ensure_ascii=False)}]` instead, and it has "
                "them all, with a column `sender`. With `scope: [sender]`, a sender's newer file replaces its last."
            )


def _pattern_for(paths: Sequence[str]) -> str | None:
    """None for the sheets of one file."""
    if len(set(paths)) < _LEAST_SENDERS:
        return None
    start = _WORD_AT_END.sub("", os.path.commonprefix(list(paths)))  # noqa: RUF071
    rests = [path.removeprefix(start) for path in paths]
    if all("/" in rest for rest in rests):
        return f"{escape(start)}{{sender}}/*"
    end = _WORD_AT_START.sub("", os.path.commonprefix([rest[::-1] for rest in rests])[::-1])  # noqa: RUF071
    if any("/" in rest for rest in rests) or not end:
        return None
    open_ended = f"{escape(start)}{{sender}}*{escape(end)}"
    senders = {str(capturing(path, open_ended)).casefold() for path in paths}
    return open_ended if len(senders) == len(set(paths)) else f"{escape(start)}{{sender}}{escape(end)}"
