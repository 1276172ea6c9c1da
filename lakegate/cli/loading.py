"""A load on a terminal: the plan, the progress bar, and the questions when a policy refuses it."""

from contextlib import closing
from dataclasses import replace

from lakegate.cli.terminal import ask, can_ask, console, show, tell
from lakegate.display.load import notices, outcome
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport, Plan
from lakegate.load.request import LoadRequest, Observer, Stage
from lakegate.load.run import requests_for, run_load
from lakegate.onboarding.recognition import Match, recognised

_MOST_OFFERS = 3
_STAGES = {
    "fingerprint": "Hashing",
    "plan": "Hashing",
    "stage": "Reading",
    "gates": "Checking",
    "bronze": "Keeping in bronze",
}


class Terminal(Observer):
    def __init__(self, shows_plan: bool = False, asks: bool = False) -> None:
        self._shows_plan, self._asks = shows_plan, asks
        self._bar = None
        if console(stderr=True).is_terminal:
            from rich.progress import Progress

            self._bar = Progress(console=console(stderr=True), transient=True)
            self._task = self._bar.add_task("", total=None)

    def confirm(self, plan: Plan) -> bool:
        self.close()
        if self._shows_plan:
            tell(plan)
        return not (self._asks and plan.has_work and not plan.dry_run) or ask("Load?", ("yes", "no"), "yes") == "yes"

    def stage(self, stage: Stage, table: str | None = None) -> None:
        if self._bar:
            self._bar.update(self._task, description=_STAGES.get(stage, "Committing"))
            self._bar.start()

    def progress(self, done: int, total: int) -> None:
        if self._bar:
            self._bar.update(self._task, completed=done, total=total)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def load_with_questions(workspace: Workspace, request: LoadRequest, yes: bool, quiet: bool = False) -> LoadReport:
    asks = can_ask() and not yes
    request = replace(request, unattended=not (yes or asks))
    reports = []
    for one in requests_for(workspace, request):
        one = replace(one, unattended=one.unattended and one.source is None)
        one, report = _first_run(workspace, one, asks, quiet)
        while asks and not one.dry_run and (answered := _answered(one, report)):
            one = answered
            report = _run(workspace, one, Terminal(shows_plan=False, asks=False), quiet)
        reports.append(report)
    return LoadReport.joined(reports)


class _Recognising(Terminal):
    """Before files start a table of their own, looks for a known table with their columns."""

    def __init__(self, workspace: Workspace, asks: bool) -> None:
        super().__init__(shows_plan=True, asks=asks)
        self._workspace = workspace
        self.accepted: Match | None = None
        self.hints: list[str] = []

    def confirm(self, plan: Plan) -> bool:
        self.close()
        found = recognised(self._workspace.datasets.all(), plan)[:_MOST_OFFERS] if plan.has_work else []
        for match in found:
            if not self._asks:  # nobody to ask, and rows must not join a table on a guess
                flags = f"--dataset {match.dataset.name} --table {match.table}"
                self.hints.append(f"{plan.source} is like {match}. To load it there instead, pass {flags}.")
            elif ask(f"This matches {match}. Load it into that table?", ("yes", "no"), "yes") == "yes":
                self.accepted = match
                return False
        return super().confirm(plan)


def _first_run(workspace: Workspace, request: LoadRequest, asks: bool, quiet: bool) -> tuple[LoadRequest, LoadReport]:
    """The request comes back with the table that the user accepted for it, if any."""
    directed = request.dataset or request.table or request.tenant or request.frequency or request.partition_by
    if request.source is not None and not directed and not request.key:
        with closing(_Recognising(workspace, asks)) as terminal:
            report = run_load(workspace, request, terminal)
        if terminal.accepted is None:
            report = replace(report, warnings=[*report.warnings, *terminal.hints])
            present(report, quiet)
            return request, report
        request = replace(request, dataset=terminal.accepted.dataset.name, table=terminal.accepted.table)
    return request, _run(workspace, request, Terminal(shows_plan=True, asks=asks), quiet)


def _run(workspace: Workspace, request: LoadRequest, terminal: Terminal, quiet: bool) -> LoadReport:
    with closing(terminal):
        report = run_load(workspace, request, terminal)
    present(report, quiet)
    return report


def present(report: LoadReport, quiet: bool) -> None:
    if not quiet:
        show(outcome(report))
    for line in notices(report):
        tell(line)


def _answered(request: LoadRequest, report: LoadReport) -> LoadRequest | None:
    """The request with the user's answer to the first refusal, if answers can settle them all."""
    blocking = [gate for table in report.tables for gate in table.gates if gate.blocks]
    choice = blocking[0].choice if blocking and all(gate.choice for gate in blocking) else None
    if choice is None:
        return None
    question = {"on_drift": "Change the table and its contract?", "on_duplicate": "What about the duplicates?"}
    # Never by default: most of these answers remove rows or change a contract.
    answer = ask(question.get(choice.policy, "What is the changed file?"), (*choice.options, "leave"), "leave")
    return (
        None
        if answer == "leave"
        else replace(request, policies=request.policies.model_copy(update={choice.policy: answer}))
    )
