"""Ends a load: it records the files that wait, and withdraws the refusals that no longer hold."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from lakegate.gates.results import counted, listed
from lakegate.load.blame import location_among
from lakegate.load.declining import Declining
from lakegate.load.holding_back import HoldingBack
from lakegate.load.refusals import Refusal
from lakegate.load.refusing import Refusing
from lakegate.load.report import NOTHING_LOADED, LoadReport

_DONE = ("loaded", "unchanged")
_MOST_EXPLAINED = 20


def with_waiting(holding: HoldingBack, report: LoadReport) -> LoadReport:
    """The report with the files that wait, which the store now lists."""
    request = holding.supply.request
    if not isinstance(holding.supply.feed.source, str):  # a data frame cannot be found again
        return report
    waiting = list(Refusing(holding).refusals())
    if not request.dry_run:
        _record(holding, report, waiting)
    set_aside = [(location, why) for location, why in holding.left_out.items() if why]
    report = replace(report, waiting=waiting, passed_over=[*report.passed_over, *set_aside])
    if not (request.each_file and waiting and holding.kind):
        return report
    return replace(report, success=False, exit_code=report.exit_code or 1, errors=_errors(report))


def _errors(report: LoadReport) -> list[str]:
    waiting = sorted(report.waiting, key=lambda refusal: bool(refusal.behind))
    reasons = [f"{refusal.file} waits, as {refusal.id}:\n{refusal.reason}" for refusal in waiting]
    has_loaded = any(table.status in ("loaded", "dry-run") for table in report.tables)
    verb = "would wait" if report.dry_run else "waits" if len(waiting) == 1 else "wait"
    ending = "" if report.dry_run else "; the rest is loaded" if has_loaded else ", and nothing was loaded"
    advice = " See `lakegate waiting`, and then `accept`, `decline` or `feedback`." * (not report.dry_run)
    return [
        *listed(reasons, _MOST_EXPLAINED),
        *(error.removesuffix(NOTHING_LOADED) for error in report.errors),
        f"{counted(len(waiting), 'file')} {verb}{ending}.{advice}",
    ]


def _record(holding: HoldingBack, report: LoadReport, waiting: list[Refusal]) -> None:
    store, earlier, request = holding.store, holding.earlier, holding.supply.request
    store.add(refusal for refusal in waiting if refusal != earlier.get(refusal.file))
    declined = holding.planned.intake.declined if holding.planned and report.success else []
    Declining(holding.supply).remember(declined)
    if not earlier:
        return
    name_of = partial(location_among, holding.files)
    done = {name_of(file.file) for table in report.tables if table.status in _DONE for file in table.files}
    loaded = {name for name in holding.parts.keys() - holding.out if name in done}
    outdated = {refusal.file: by for refusal, by in holding.outdated(loaded, bool(request.caller.decision))}
    judged = defaultdict(set)
    for table in report.tables if report.success or holding.at_fault else ():
        for file in table.files:
            judged[name_of(file.file)].add(table.name)
    is_whole = holding.supply.feed.own and request.source is None and not (request.bounds.admit or request.bounds.only)
    still, out, ended = {refusal.file for refusal in waiting}, holding.out, []
    passed_over = {name for unit in declined for name in (unit.file, unit.location)} - judged.keys()
    for location, refusal in earlier.items():
        if location in still:
            continue
        is_listed = location in holding.files
        is_changed = is_listed and holding.sha256(location) not in ("", refusal.sha256)
        is_answered = is_changed and location in loaded and location in holding.corrections
        if is_answered or (location in outdated and not is_changed and location not in loaded):
            by = location if is_answered else outdated[location]
            store.set_aside(refusal, f"superseded by {by}", by)
            continue
        unjudged = request.selected_tables and {part.table for part in refusal.parts} - judged[location]
        is_passed = judged[location] and location not in out and not unjudged
        is_no_stray = refusal.is_stray and holding.supply.feed.dataset.contract.other_files == "skip"
        is_gone = is_whole and not is_listed and not refusal.options.get("source")
        ended += [refusal] if is_changed or is_passed or is_no_stray or is_gone or location in passed_over else []
    store.withdraw(ended)
