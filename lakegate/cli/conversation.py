"""`lakegate onboard` from start to end, with its questions."""

import shlex
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

from lakegate.cli.loading import Terminal
from lakegate.cli.terminal import ask, show, tell
from lakegate.contracts.model import FREQUENCIES, Contract
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.secrets import hide_credentials, public_url
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import as_named, find_feed
from lakegate.load.request import LoadRequest
from lakegate.load.run import run_load
from lakegate.load.supply import Supply
from lakegate.onboarding.choices import Choices, with_settings
from lakegate.onboarding.documents import dictionary_path, write_documents
from lakegate.onboarding.drafting import Flags, chosen_contract, flagged, with_first_gates
from lakegate.onboarding.inspection.profile import ColumnProfile, Profile, TableProfile
from lakegate.onboarding.inspection.source import open_inspection

Answer = TypeVar("Answer")
_MARKS = {"thousands": ".", "decimals": ","}
_QUESTIONS = {
    "tenant": "Tenant (raw, your team's name, or my for private)",
    "owner": "Owner",
    "contact": "Contact",
    "frequency": f"Frequency ({', '.join(FREQUENCIES)} or cron)",
    "description": "Description of the dataset",
}


def onboard(workspace: Workspace, request: LoadRequest, flags: Flags, asks: bool) -> int:
    """Returns the exit status of the closing dry run."""
    with_settings(Contract(), flags.settings)  # a wrong flag should not wait for a long read
    with ExitStack() as inspection:
        return _onboard(workspace, request, flags, asks, inspection)


def _onboard(workspace: Workspace, request: LoadRequest, flags: Flags, asks: bool, inspection: ExitStack) -> int:
    request = as_named(workspace, replace(request, tenant=flags.settings.get("tenant")))
    profile, tried = _inspect(workspace, request, inspection)
    if not profile.tables:
        raise LakegateError(f"{profile.source} has no data files to onboard.")
    # Their lines would not fit the contract that is about to be written.
    show(replace(profile, tables=[replace(table, suggestions=()) for table in profile.tables]))
    if any(table.suggestions for table in profile.tables):
        tell(f"Afterwards, `lakegate inspect {profile.dataset.name}` suggests lines that clean or reshape these rows.")
    before, contract = profile.dataset, with_settings(profile.draft, flags.settings)
    # Tables that were onboarded before keep their keys and gates as people left them.
    known = before.contract.tables if dictionary_path(workspace.folder, before).exists() else {}
    loaded = {name for name in contract.tables if workspace.catalog.table(before.identifier(name))}
    offers = {
        table.name: Choices(
            contract.tables[table.name], table.name, table.contract.key if table.name in known else tuple(table.key)
        )
        for table in profile.tables
        if table.name not in loaded
    }
    others = [one for one in workspace.datasets.namesakes(before.short_name) if one.name != before.name]
    chosen = flagged(offers, flags, profile)
    if asks:
        chosen = {name: _ask_table(profile[name], offer) for name, offer in chosen.items()}
        tell("")
        for setting in [setting for setting in _QUESTIONS if setting != "tenant" or not (loaded or others)]:
            contract = _ask_setting(contract, setting)
    if loaded and contract.tenant != profile.draft.tenant:
        raise UsageError(f"--tenant {contract.tenant}: {before.namespace} is loaded already. Name another dataset.")
    contract = chosen_contract(profile, contract, chosen)
    if asks and ask(f"Write {before.shown_path} and its documents?", ("yes", "no"), "yes") == "no":
        raise LakegateError("Cancelled. Nothing was written.")

    request = replace(request, dataset=before.name, tenant=before.contract.tenant, table=None, dry_run=True)
    fresh = [chosen[t.name].name if t.name in chosen else t.name for t in profile.tables if t.name not in known]
    if any(c.name != name or c.renames or c.types or c.readings for name, c in chosen.items()):
        profile, tried = _inspect(workspace, request, inspection, contract)
    dataset = before.save(with_first_gates(contract, profile, fresh))
    saved = dataset.path, "unchanged" if dataset is before else "updated" if before.text else "written"
    show("")
    for path, outcome in chain([saved], write_documents(workspace, dataset, profile.under(dataset.contract))):
        show(f"{path.relative_to(workspace.folder)}: {outcome}")
    return _try_out(workspace, replace(request, tenant=None), None if loaded else tried)


def _inspect(
    workspace: Workspace, request: LoadRequest, inspection: ExitStack, contract: Contract | None = None
) -> tuple[Profile, Supply]:
    inspection.close()
    with closing(Terminal()) as terminal:
        return inspection.enter_context(open_inspection(workspace, request, True, observer=terminal, contract=contract))


def _until_right(question: str, default: str | None, understand: Callable[[str], Answer]) -> Answer:
    while True:
        try:
            return understand(ask(question, default=default or ""))
        except UsageError as error:
            tell(str(error), "red")


def _ask_setting(contract: Contract, setting: str) -> Contract:
    return _until_right(
        _QUESTIONS[setting], getattr(contract, setting), lambda t: with_settings(contract, {setting: t})
    )


def _ask_table(profile: TableProfile, offer: Choices) -> Choices:
    renames, types = (", ".join(map("=".join, pairs.items())) for pairs in (offer.renames, offer.types))
    tell(f"\n{profile.name}", "bold cyan")
    chosen = _until_right("Table name", offer.name, replace(offer, renames={}, types={}).with_name)
    chosen = _until_right("Business key", ",".join(offer.key) or "none", chosen.with_key)
    chosen = _until_right("Renames (old=new, ...)", renames, chosen.with_renames)
    chosen = _until_right("Type overrides (column=type, ...)", types, chosen.with_types)
    unclear = [column for column in profile.columns if column.undecided and chosen.types.get(column.name) != "string"]
    readings = {column.name: reading for column in unclear if (reading := _ask_reading(column))}
    return replace(
        chosen, readings=readings, description=ask("What is one row?", default=offer.table.description or "")
    )


def _ask_reading(column: ColumnProfile) -> dict[str, str]:
    if column.undecided == "date_order":
        question = f"Dates in {column.name}, such as {column.examples[0]!r}, are"
        answer = ask(question, ("day-first", "month-first", "text"), "text")
        kind = "timestamp" if any(":" in value for value in (*column.examples, *dict(column.commonest))) else "date"
        return {} if answer == "text" else {"type": kind, "date_order": answer}
    answer = ask(f"Commas in {column.name} mark", (*_MARKS, "unknown"), "unknown")
    return {"type": "double", "decimal_mark": _MARKS[answer]} if answer in _MARKS else {}


def _try_out(workspace: Workspace, request: LoadRequest, tried: Supply | None) -> int:
    with closing(Terminal()) as terminal:
        report = run_load(workspace, request, terminal, tried)
    show("")
    show(report)
    project = [] if workspace.folder == Path.cwd() else ["--project", str(workspace.folder)]
    dataset = workspace.datasets.get(request.dataset or "")
    name = dataset.namespace if workspace.datasets.namesakes(dataset.short_name)[1:] else dataset.name
    what = [name]
    if request.source and not find_feed(workspace, request).own:
        what = [public_url(request.source), "--dataset", name]
    if request.source and hide_credentials(request.source) != request.source:
        tell(f"The URL's credentials are not saved. Set the variables in {dataset.shown_path}'s source.", "yellow")
    command = shlex.join(["lakegate", *project, "load", *what])
    show(f"Next: {command}" if report.success else f"Next: correct that, then {command} --dry-run", "bold")
    return report.exit_code
