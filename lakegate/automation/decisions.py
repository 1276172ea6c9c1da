"""Lists the waiting files, and accepts or declines one."""

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from lakegate.automation.effects import Effects, Previewing
from lakegate.automation.renaming import with_aliases
from lakegate.commit.rivals import unrivalled
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract
from lakegate.errors import BrokenContract, LakegateError, StaleCommit, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace
from lakegate.load.refusals import Refusal
from lakegate.load.report import LoadReport
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.run import run_load
from lakegate.load.views import Displayed
from lakegate.load.waiting import Refusals, of_first_loads


class Waiting(Displayed, list[Refusal]):
    pass


@dataclass(frozen=True, repr=False)
class Decision(Displayed):
    success: bool
    decision: str
    """accept or decline."""
    id: str
    file: str
    policies: dict[str, str]
    effects: Effects
    """Only where they were asked for."""
    report: LoadReport
    followers: LoadReport | None = None
    """The load of the files that waited for this one."""


@explained()
def waiting(workspace: Workspace, name: str | None = None) -> Waiting:
    """Of one dataset, or of all, oldest first; or the one with this id or file name."""
    first = {refusal.dataset: dataset_of(workspace, refusal) for refusal in of_first_loads(workspace)}
    is_dataset = not name or name in first or workspace.datasets.name_for(name) in workspace.datasets.names()
    if name and not is_dataset and re.fullmatch(r"[0-9a-f]{8}|.*\..*", name):
        return Waiting([find_refusal(workspace, name)])
    if name:
        datasets = [first[name] if name in first else workspace.datasets.named(name)]
    else:
        datasets = list((first | {dataset.name: dataset for dataset in workspace.datasets.all()}).values())
    found = (refusal for dataset in datasets for refusal in Refusals(workspace, dataset).waiting())
    return Waiting(sorted(found, key=lambda refusal: refusal.since))


def readable_datasets(workspace: Workspace) -> tuple[list[Dataset], list[str]]:
    """With those whose first load was refused; and the mistakes in the contracts of the others."""
    datasets, mistakes = {one.dataset: dataset_of(workspace, one) for one in of_first_loads(workspace)}, []
    for name in workspace.datasets.names():
        try:
            datasets[name] = workspace.datasets.get(name)
        except BrokenContract as error:
            mistakes.append(str(error))
    return list(datasets.values()), mistakes


def find_refusal(workspace: Workspace, text: str) -> Refusal:
    """By its id, or by its file."""
    datasets, mistakes = readable_datasets(workspace)
    lists = [(refusals := Refusals(workspace, dataset), refusals.listed()) for dataset in datasets]
    found = [(own, one) for own, listed in lists for one in listed if one.id == text]
    found = found or [(own, one) for own, listed in lists for one in listed if f"/{one.file}".endswith(f"/{text}")]
    if not found and mistakes:
        raise LakegateError(mistakes[0])
    return _the_one(text, [one for own, one in found if not own.is_gone(one)])


def _the_one(text: str, found: Sequence[Refusal]) -> Refusal:
    if len(found) > 1:
        raise UsageError(f"{text} could be {' or '.join(f'{one.file} ({one.id})' for one in found[:5])}. Give its id.")
    if not found:
        raise UsageError(f"No file waits as {text}. It may have changed or been settled; see `lakegate waiting`.")
    return found[0]


def refusal_ahead(workspace: Workspace, refusal: Refusal) -> Refusal | None:
    """The one that it waits for."""
    listed = Refusals(workspace, dataset_of(workspace, refusal)).waiting() if refusal.behind else ()
    return next((one for one in listed if one.file == refusal.behind), None)


def dataset_of(workspace: Workspace, refusal: Refusal) -> Dataset:
    unwritten = Contract(tenant=refusal.options.get("tenant", "raw"))
    found = workspace.datasets.find(refusal.dataset)
    return found or Dataset(refusal.dataset, unwritten, workspace.datasets.path(refusal.dataset), None)


def request_for(refusals: Sequence[Refusal], **options: Any) -> LoadRequest:
    """The load that refused the files, for them alone."""
    first, given = refusals[0], {name: value for name, value in options.items() if value is not None}
    request = LoadRequest.of(**{**first.options, "dataset": first.dataset, **given})
    only = () if first.url or first.sha256 else tuple(dict.fromkeys(part.table for part in first.parts))
    return request.but(
        files={refusal.file: refusal.sha256 for refusal in refusals},
        only=only if not first.project else (),
        holds_back="files",
        unattended=not first.is_stray,
        session="session" in first.origin,
    )


@explained()
def accept(
    workspace: Workspace,
    text: str,
    observer: Observer | None = None,
    dry_run: bool = False,
    renamed: Mapping[str, str] | None = None,
    **options: str | None,
) -> Decision:
    """The options are a `note`, policies in place of those that the refusal names, and a `table` for a stray file.

    `renamed` has, for columns of the contract, the header that each has in this file. Those become their aliases.
    """
    refusal = find_refusal(workspace, text)
    if ahead := refusal_ahead(workspace, refusal):
        raise LakegateError(f"{refusal.file} waits for {ahead.file}. Accept or decline that one, which is {ahead.id}.")
    if options.get("table"):
        if not (refusal.is_stray and refusal.url):
            raise UsageError(f"--table is for a file that matches no table, and {refusal.file} has its table.")
        options["source"] = refusal.url
    chosen = {**refusal.policies, **{name: value for name, value in options.items() if value}}
    request = request_for([refusal], **chosen).but(decision="accept", dry_run=dry_run)
    observer = observer or (Previewing() if dry_run else Observer())
    if renamed:
        report = _load_renamed(workspace, refusal, request, observer, renamed)
    else:
        report = _load(workspace, refusal, request, observer)
    effects = observer.effects if isinstance(observer, Previewing) else Effects()
    policies = request.policies.model_dump(exclude_none=True)
    if report.success and not _has_taken(report, refusal):
        again = [one.reason for one in report.waiting] or [f"{path}: {why}." for path, why in report.passed_over[-1:]]
        errors = [*again, f"{refusal.file} is not accepted. Correct it or the contract, or send its sender feedback."]
        report = replace(report, success=False, errors=errors, exit_code=1)
    decision = Decision(report.success, "accept", refusal.id, refusal.file, policies, effects, report)
    return (
        replace(decision, followers=load_followers(workspace, refusal)) if report.success and not dry_run else decision
    )


@explained()
def decline(workspace: Workspace, text: str, note: str | None = None) -> Decision:
    """Loads pass the file over until it changes. Its table's ledger records that, where it has one."""
    refusal, noted = find_refusal(workspace, text), workspace.noting(note).note
    request = request_for([refusal], note=note).but(decision="decline", skip=(glob.escape(refusal.file),))
    store, report = Refusals(workspace, dataset_of(workspace, refusal)), LoadReport.ending_now(datetime.now(UTC))
    if store.dataset.text and not refusal.is_stray:
        report = _load(workspace, refusal, request, Observer())
    if any(table.status == "loaded" for table in report.tables):
        store.withdraw([refusal])
    elif "session" in refusal.origin:
        return Decision(False, "decline", refusal.id, refusal.file, {}, Effects(), report)
    else:
        store.set_aside(refusal, f"declined by {workspace.user}" + f": {noted}" * bool(noted))
        report = LoadReport.ending_now(report.started_at)
    return Decision(
        True, "decline", refusal.id, refusal.file, {}, Effects(), report, load_followers(workspace, refusal, False)
    )


@explained()
def judge_again(workspace: Workspace, refusal: Refusal, note: str | None) -> list[LoadReport]:
    """Loads a waiting file as it is now, under no policy, and then those that waited for it."""
    report = _load(workspace, refusal, request_for([refusal], note=note).but(files={refusal.file: ""}), Observer())
    followers = load_followers(workspace, refusal) if report.success else None
    return [report, followers] if followers else [report]


def _has_taken(report: LoadReport, refusal: Refusal) -> bool:
    files = (file for table in report.tables for file in table.files)
    return report.success and not report.waiting and any(file.location == refusal.location for file in files)


def _load_renamed(
    workspace: Workspace, refusal: Refusal, request: LoadRequest, observer: Observer, renamed: Mapping[str, str]
) -> LoadReport:
    """The aliases are written only once a trial has shown that the file passes with them."""
    dataset = dataset_of(workspace, refusal)
    contract = with_aliases(dataset, refusal, renamed)
    trial = _load(workspace, refusal, request.but(dry_run=True, contract=contract), observer)
    if request.dry_run or not _has_taken(trial, refusal):
        return replace(trial, dry_run=request.dry_run)
    try:
        with unrivalled(workspace, dataset, {}):
            dataset.save(contract)
    except StaleCommit:
        raise LakegateError(f"{dataset.shown_path} has just been edited, so nothing was done. Try again.") from None
    return _load(workspace, refusal, request, Observer())


def _load(workspace: Workspace, refusal: Refusal, request: LoadRequest, observer: Observer) -> LoadReport:
    """A session is all or nothing, so it is run again whole."""
    if name := refusal.origin.get("session"):
        from lakegate.automation.loader import Loader
        from lakegate.automation.sessions.running import SessionRun

        return SessionRun(Loader(workspace, dataset_of(workspace, refusal), ""), name, request, observer).run()
    return run_load(workspace, request, observer)


def load_followers(workspace: Workspace, settled: Refusal, is_accepted: bool = True) -> LoadReport | None:
    """Loads the files that waited for it, under no policy but their own. The rest of a declined delivery stays."""
    listed = Refusals(workspace, dataset_of(workspace, settled)).waiting()
    ahead = {settled.file, settled.corrects} - {one.file for one in listed}
    behind = [one for one in listed if one.behind in ahead and (is_accepted or one.is_later)]
    loads = groupby((one for one in behind if "session" not in one.origin), lambda refusal: refusal.options)
    reports = [run_load(workspace, request_for(list(together))) for _, together in loads]
    return LoadReport.joined(reports) if reports else None
