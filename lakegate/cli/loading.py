"""A load on a terminal: the plan, the progress bar, and the questions when a policy refuses it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from lakegate.cli.terminal import ask, can_ask, console, show, tell
from lakegate.contracts.types import spell
from lakegate.gates.results import Choice, listed, shortened
from lakegate.lake.workspace import Workspace
from lakegate.load.report import NOTHING_LOADED, LoadReport, Plan
from lakegate.load.request import LoadRequest, Observer, Stage
from lakegate.load.run import run_load
from lakegate.onboarding.recognition import Recognition, recognised

_MOST_OFFERS = 3
_STAGES = {
    "fingerprint": "Hashing",
    "plan": "Hashing",
    "stage": "Reading",
    "gates": "Checking",
    "bronze": "Keeping in bronze",
}


class Terminal(Observer):
    """Shows a progress bar, where there is a terminal."""

    def __init__(self) -> None:
        self._bar = None
        if console(stderr=True).is_terminal:
            from rich.progress import Progress

            self._bar = Progress(console=console(stderr=True), transient=True)
            self._task = self._bar.add_task("", total=None)

    def stage(self, stage: Stage, table: str | None = None) -> None:
        if self._bar:
            self._bar.update(self._task, description=_STAGES.get(stage, "Committing"))
            self._bar.start()

    def waiting(self, message: str) -> None:
        tell(message, "yellow")

    def progress(self, done: int, total: int) -> None:
        if self._bar:
            self._bar.update(self._task, completed=done, total=total)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


class _Confirming(Terminal):
    """Also shows the plan. Before files start a table of their own, it offers a known table with their columns."""

    def __init__(self, workspace: Workspace, request: LoadRequest, asks: bool, verbose: bool) -> None:
        super().__init__()
        directed = (
            request.dataset or request.table or request.tenant or request.new.frequency or request.new.partition_by
        )
        self._offers = request.source is not None and not directed and not request.new.key
        self._workspace, self._asks, self._verbose = workspace, asks, verbose
        self.accepted: Recognition | None = None
        self.hints: list[str] = []
        self.notes: Sequence[str] = ()
        self._planned: dict[str, Mapping[str, str]] = {}

    def unsaid(self, warnings: Sequence[str]) -> list[str]:
        """Those that the plan has not shown."""
        return [warning for warning in warnings if warning not in self.notes]

    def corrections(self, report: LoadReport) -> Iterator[str]:
        """The plan knows only the first rows."""
        for name, table in (entry for dataset in report.datasets for entry in dataset.contract.tables.items()):
            types = {title: spell(column.dtype) for title, column in table.columns.items() if not column.mask}
            planned = self._planned.get(name, types)
            changed = [f"{title} {shortened(kind, 60)}" for title, kind in types.items() if planned.get(title) != kind]
            if changed:
                yield f"{name}: Later rows widened or added these columns: {', '.join(listed(changed, 20))}."

    def confirm(self, plan: Plan) -> bool:
        self.close()
        found = recognised(self._workspace.datasets.all(), plan) if self._offers and plan.has_work else []
        for match in found[:_MOST_OFFERS]:
            if not self._asks:  # rows must not join a table on a guess
                flags = f"--dataset {match.dataset.name} --table {match.table}"
                self.hints.append(f"{plan.source} is like {match}. To load it there instead, pass {flags}.")
            elif ask(f"This matches {match}. Load it into that table?", ("yes", "no"), "yes") == "yes":
                self.accepted = match
                return False
        self.notes = [*plan.notes, *(note for table in plan.tables for note in table.notes)]
        self._planned = {table.name: table.columns for table in plan.tables if table.has_work}
        tell(replace(plan, verbose=self._verbose))
        return not (self._asks and plan.has_work and not plan.dry_run) or ask("Load?", ("yes", "no"), "yes") == "yes"


def load_with_questions(
    workspace: Workspace, request: LoadRequest, yes: bool, quiet: bool = False, verbose: bool = False
) -> LoadReport:
    """Loads one dataset, and again after each answer that changes the request."""
    asks = can_ask() and not yes
    request = request.but(unattended=not (yes or asks) and request.source is None)
    with closing(_Confirming(workspace, request, asks, verbose)) as terminal:
        report = run_load(workspace, request, terminal)
    if match := terminal.accepted:
        request = replace(request, dataset=match.dataset.name, table=match.table)
        return load_with_questions(workspace, request, yes, quiet, verbose)
    for correction in terminal.corrections(report) if report.success else ():
        tell(correction)
    report = replace(report, warnings=[*report.warnings, *terminal.hints])
    while True:
        choice = _open_choice(report) if asks and not (request.dry_run or request.each_file) else None
        errors = [error.removesuffix(NOTHING_LOADED) for error in report.errors] if choice else report.errors
        tables = [replace(table, warnings=terminal.unsaid(table.warnings)) for table in report.tables]
        shown = replace(report, errors=errors, warnings=terminal.unsaid(report.warnings), tables=tables)
        show(replace(shown, verbose=verbose), quiet=quiet)
        if not choice:
            return report
        if not (answered := _answered(request, choice)):
            tell(f"{NOTHING_LOADED.strip()} `lakegate waiting` lists what was refused.", "red")
            return report
        with closing(Terminal()) as progress:
            request, report = answered, run_load(workspace, answered, progress)


def _open_choice(report: LoadReport) -> Choice | None:
    """That of the first refusal, if answers can settle them all."""
    blocking = [gate for table in report.tables for gate in table.gates if gate.blocks]
    return blocking[0].choice if blocking and all(gate.choice for gate in blocking) else None


def _answered(request: LoadRequest, choice: Choice) -> LoadRequest | None:
    """The request with the user's answer."""
    question = {"on_drift": "Change the table and its contract?", "on_duplicate": "What about the duplicates?"}
    # Never by default: most of these answers remove rows or change a contract.
    answer = ask(
        question.get(choice.policy, "What should the new content do to the rows that are there?"),
        (*choice.options, "leave"),
        "leave",
    )
    policies = request.policies.model_copy(update={choice.policy: answer})
    return None if answer == "leave" else replace(request, policies=policies)
