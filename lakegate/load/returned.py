"""Finds the table, sender and date of a returned feedback workbook or an uploaded correction, whatever its name."""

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
    store = Refusals(supply.workspace, supply.feed.dataset)
    (waiting, marks), answers = store.read(), found[0].answers or supply.request.caller.answers
    answered = next((one for one in waiting if one.id == answers), None)
    first = next((one for one in waiting if answered and one.file == answered.corrects), answered)
    original = first if first and first.file != file.location else None
    if answered is None:  # it may have taken the place of an earlier answer, and wait itself
        own_refusal = next((one for one in waiting if one.file == file.location), None)
        original = next((one for one in waiting if own_refusal and one.file == own_refusal.corrects), None)

    def named(path: str, relative: str = file.relative) -> list[Candidate]:
        return [discovery.renamed(candidate, file, path, relative) for candidate in found]

    def meaning(candidates: Sequence[Candidate]) -> set[object]:
        tables = ((one, name) for one in candidates for name in router.by_path(one))
        units = ((name, with_captured([one], discovery.contract.tables[name])[0].unit) for one, name in tables)
        return {(name, unit.time, unit.values, unit.captured.casefold()) for name, unit in units}

    def claimed(path: str, relative: str = file.relative) -> list[Candidate]:
        paths = [path, *(split_name(path)[0] + suffix for suffix in _SUFFIXES)]
        return next(filter(meaning, (named(one, relative) for one in paths)), [])

    own = claimed(found[0].file_path)
    if original is None:
        earlier = store.successor(marks, answers)
        is_scoped = any(discovery.contract.tables[name].scope for one in own for name in router.by_path(one))
        if (
            earlier not in ("", file.location)
            and own
            and not is_scoped
            and meaning(own) == meaning(claimed(earlier, earlier))
        ):
            raise _misnamed(file, f"it answers the same feedback as {earlier}, which is loaded.", earlier)
        return own or list(found), None
    if own and meaning(own) != meaning(claimed(original.relative, original.relative)):
        rule = f"it is sent to correct {original.file}, and its name gives another table, sender or date."
        raise _misnamed(file, rule, original.name)
    return own or claimed(original.relative, f"{original.relative}/{file.name}") or list(found), original.file


def _misnamed(file: SourceFile, rule: str, like: str) -> FaultyFile:
    remedy = "Name it like that file. If it is a new delivery, remove its sheet of faults."
    wanted = f"the name of the file that it corrects, which is {like.rpartition('/')[2]}"
    return FaultyFile(Fault(file.location, rule, remedy=remedy, wanted=wanted))
