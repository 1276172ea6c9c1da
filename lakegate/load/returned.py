"""Finds the table, sender and date of a feedback workbook that has come back, perhaps under another name."""

from collections.abc import Sequence

from lakegate.errors import FaultyFile
from lakegate.faults import Fault
from lakegate.load.senders import with_captured
from lakegate.load.supply import Supply
from lakegate.load.waiting import Refusals
from lakegate.readers.formats import FORMATS
from lakegate.sources.discovery import Candidate, Discovery
from lakegate.sources.listing import SourceFile
from lakegate.sources.paths import split_name
from lakegate.sources.routing import Router

_SUFFIXES = [suffix for kind in FORMATS.values() for suffix in kind.suffixes]


def as_returned(
    supply: Supply, discovery: Discovery, router: Router, file: SourceFile, found: Sequence[Candidate]
) -> tuple[list[Candidate], str | None]:
    """Its units, and the location of the waiting file that it corrects.

    Its own name holds if a table claims that, with any suffix. Otherwise it goes by the name of that file.
    """
    waiting = Refusals(supply.workspace, supply.feed.dataset).all()
    original = next((one for one in waiting if one.id == found[0].answers and one.file != file.location), None)

    def named(path: str, relative: str = file.relative) -> list[Candidate]:
        return [discovery.renamed(candidate, file, path, relative) for candidate in found]

    def meaning(candidates: Sequence[Candidate]) -> set[object]:
        tables = ((one, name) for one in candidates for name in router.by_path(one))
        units = ((name, with_captured([one], discovery.contract.tables[name])[0].unit) for one, name in tables)
        return {(name, unit.time, unit.values, unit.captured.casefold()) for name, unit in units}

    paths = [found[0].file_path, *(split_name(found[0].file_path)[0] + suffix for suffix in _SUFFIXES)]
    own = next(filter(meaning, map(named, paths)), None)
    if original is None:
        return own or list(found), None
    adopted = named(original.relative, f"{original.relative}/{file.name}")
    if own and meaning(own) != meaning(named(original.relative, original.relative)):
        rule = f"it was made of the feedback on {original.file}, and its name gives another table, sender or date."
        remedy = "Name it like that file. If it is a new delivery, remove its sheet of faults."
        raise FaultyFile(Fault(file.location, rule, remedy=remedy, wanted="the name of the file that it corrects"))
    return own or adopted, original.file
