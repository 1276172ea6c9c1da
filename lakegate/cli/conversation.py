"""`lakegate onboard` from start to end, with its questions."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from lakegate.cli.loading import Terminal
from lakegate.cli.terminal import ask, show, tell
from lakegate.contracts.model import FREQUENCIES, Contract, TableContract
from lakegate.display.inspection import render_profile
from lakegate.display.text import plain
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.secrets import public_url
from lakegate.lake.workspace import Workspace
from lakegate.load.feed import as_named, find_feed
from lakegate.load.request import LoadRequest
from lakegate.load.run import run_load
from lakegate.onboarding import choices
from lakegate.onboarding.choices import TableChoices
from lakegate.onboarding.documents import gated, new_to_onboarding, write_documents
from lakegate.onboarding.inspection.profile import ColumnProfile, Profile, TableProfile
from lakegate.onboarding.inspection.source import inspect_source

Answer = TypeVar("Answer")
_MARKS = {"thousands": ".", "decimals": ","}


@dataclass(frozen=True)
class Given:
    """The flags. On a terminal they are the answers that are offered."""

    settings: Mapping[str, str | None]
    key: str | None
    renames: Sequence[str]
    types: Sequence[str]


def onboard(workspace: Workspace, request: LoadRequest, given: Given, asks: bool) -> int:
    """The exit status is the dry run's."""
    request = as_named(workspace, request)
    choices.with_settings(Contract(), given.settings)  # a wrong flag should not wait for a long read
    profile = _inspect(workspace, request)
    if not profile.tables:
        raise LakegateError(f"{profile.source} has no data files to onboard.")
    show(render_profile(profile))
    before, fresh = profile.dataset, new_to_onboarding(workspace, profile)
    loaded = {name for name in profile.draft.tables if workspace.catalog.table(before.identifier(name))}
    start = choices.starting_contract(profile)
    chosen = _suggestions(profile, start, given, fresh, loaded)
    contract = choices.with_settings(start, given.settings)
    if asks:
        chosen = {name: _ask_table(profile[name], start.tables[name], offer) for name, offer in chosen.items()}
        contract = _ask_metadata(contract, tenant=not loaded)
    if loaded and contract.tenant != start.tenant:
        raise UsageError(f"--tenant {contract.tenant}: {before.namespace} is loaded already. Name another dataset.")
    contract = choices.chosen_contract(profile, contract, chosen)
    if asks and ask(f"Write {before.shown_path} and its documents?", ("yes", "no"), "yes") == "no":
        raise LakegateError("Cancelled. Nothing was written.")

    request = replace(request, dataset=before.name, table=None, dry_run=True)
    if any(c != replace(c, name=name, renames={}, types={}, settings={}) for name, c in chosen.items()):
        profile = _inspect(workspace, request, contract)
    dataset = before.save(gated(contract, profile, [chosen[name].name if name in chosen else name for name in fresh]))
    profile = profile.under(dataset.contract)
    show("")
    _show_file(workspace, dataset.path, "unchanged" if dataset is before else "updated" if before.text else "written")
    for path, fate in write_documents(workspace, dataset, profile):
        _show_file(workspace, path, fate)
    return _try_out(workspace, request)


def _inspect(workspace: Workspace, request: LoadRequest, contract: Contract | None = None) -> Profile:
    with closing(Terminal()) as terminal:
        return inspect_source(workspace, request, everything=True, observer=terminal, contract=contract)


def _suggestions(
    profile: Profile, contract: Contract, given: Given, fresh: Sequence[str], loaded: set[str]
) -> dict[str, TableChoices]:
    """For the tables that can still be shaped freely. A flag goes to each of them that has its columns."""
    offers = {
        table.name: TableChoices(table.name, tuple(table.key) if table.name in fresh else table.contract.key)
        for table in profile.tables
        if table.name not in loaded
    }

    def offer(flag: str, text: str, change: Callable[[TableChoices, TableContract], TableChoices]) -> None:
        mistakes = []
        for name in offers:
            try:
                offers[name] = change(offers[name], contract.tables[name])
            except UsageError as error:
                mistakes.append(str(error))
        if len(mistakes) == len(offers):
            late = f"{profile.namespace} is loaded already. Edit {profile.dataset.shown_path} to change it."
            raise UsageError(f"{flag} {text}: {mistakes[0] if mistakes else late}")

    def rename(text: str) -> None:
        offer("--rename", text, lambda c, t: replace(c, renames={**c.renames, **choices.renames_from([text], t)}))

    def retype(text: str) -> None:
        offer("--type", text, lambda c, t: replace(c, types={**c.types, **choices.types_from([text], t, c.renames)}))

    for text in given.renames:
        rename(text)
    for text in given.types:
        retype(text)
    if (key := given.key) is not None:
        offer("--key", key, lambda c, t: replace(c, key=choices.key_from(key, t, c.renames)))
    return offers


def _until_right(question: str, default: str | None, understand: Callable[[str], Answer]) -> Answer:
    while True:
        try:
            return understand(ask(question, default=default or ""))
        except UsageError as error:
            tell(str(error), "red")


def _ask_table(profile: TableProfile, table: TableContract, offer: TableChoices) -> TableChoices:
    def spelled(pairs: Mapping[str, str]) -> str:
        return ", ".join(f"{name}={value}" for name, value in pairs.items())

    tell(f"\n{profile.name}", "bold cyan")
    name = _until_right("Table name", offer.name, choices.name_from)
    key = _until_right("Business key", ",".join(offer.key) or "none", lambda text: choices.key_from(text, table))
    renames = _until_right("Renames (old=new, ...)", spelled(offer.renames), lambda t: choices.renames_from([t], table))
    types = _until_right(
        "Type overrides (column=type, ...)", spelled(offer.types), lambda t: choices.types_from([t], table, renames)
    )
    settings = {c.name: _ask_reading(c) for c in profile.columns if c.undecided and types.get(c.name) != "string"}
    description = ask("What is one row?", default=table.description or "")
    return TableChoices(name, key, renames, types, {c: s for c, s in settings.items() if s}, description or None)


def _ask_reading(column: ColumnProfile) -> dict[str, str]:
    if column.undecided == "date_order":
        question = f"Dates in {column.name}, such as {column.examples[0]!r}, are"
        answer = ask(question, ("day-first", "month-first", "text"), "text")
        kind = "timestamp" if any(":" in value for value in (*column.examples, *dict(column.commonest))) else "date"
        return {} if answer == "text" else {"type": kind, "date_order": answer}
    answer = ask(f"Commas in {column.name} mark", (*_MARKS, "unknown"), "unknown")
    return {"type": "double", "decimal_mark": _MARKS[answer]} if answer in _MARKS else {}


def _ask_metadata(contract: Contract, tenant: bool) -> Contract:
    def asked(setting: str, question: str, so_far: Contract) -> Contract:
        return _until_right(question, getattr(so_far, setting), lambda t: choices.with_settings(so_far, {setting: t}))

    questions = {"tenant": "Tenant (raw, your team's name, or my for private)"} if tenant else {}
    questions |= {"owner": "Owner", "contact": "Contact", "frequency": f"Frequency ({', '.join(FREQUENCIES)} or cron)"}
    tell("")
    for setting, question in (questions | {"description": "Description of the dataset"}).items():
        contract = asked(setting, question, contract)
    return contract


def _show_file(workspace: Workspace, path: Path, fate: str) -> None:
    show(plain(f"{path.relative_to(workspace.folder)}: {fate}"))


def _try_out(workspace: Workspace, request: LoadRequest) -> int:
    with closing(Terminal()) as terminal:
        report = run_load(workspace, request, terminal)
    show("")
    show(report)
    project = [] if workspace.folder == Path.cwd() else ["--project", str(workspace.folder)]
    dataset = workspace.datasets.get(request.dataset or "")
    what = [dataset.name]
    if request.source and not find_feed(workspace, request).own:
        what = [public_url(request.source), "--dataset", dataset.name]
    if request.source and public_url(request.source) != request.source:
        tell(f"The URL's credentials are not saved. Put them in {dataset.shown_path}'s source as ${{NAME}}.", "yellow")
    command = shlex.join(["lakegate", *project, "load", *what])
    show(plain(f"Next: {command}" if report.success else f"Next: correct that, then {command} --dry-run", "bold"))
    return report.exit_code
