"""`lakegate waiting`, `accept`, `decline` and `feedback`: the commands for files that were refused."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lakegate.cli.options import Json, Note, Text, Yes, argument, flag, option
from lakegate.cli.terminal import ask, can_ask, open_workspace, present, show, show_json, tell

if TYPE_CHECKING:
    from lakegate.automation.decisions import Decision
    from lakegate.automation.effects import Effects

_Id = Annotated[str, argument("ID", "As `lakegate waiting` shows it. The file's name will do too.")]


def waiting(
    dataset: Annotated[Text, argument("[DATASET|ID]", "Default: every dataset. An id shows all of its faults.")] = None,
    json: Json = False,
) -> None:
    """List the files that were refused, and why."""
    from lakegate.automation.decisions import waiting

    present(waiting(open_workspace(), dataset), json)


def accept(
    refusal: _Id,
    on_drift: Annotated[Text, option("evolve", "In place of what the refusal names.")] = None,
    on_duplicate: Annotated[Text, option("skip|replace", "In place of what the refusal names.")] = None,
    on_changed_file: Annotated[Text, option("replace|append", "In place of what the refusal names.")] = None,
    table: Annotated[Text, option("NAME", "For a file that matches no table. Default: a new one.")] = None,
    rename: Annotated[
        list[str] | None, option("OLD=NEW", "The file's column NEW is OLD. This writes the alias.")
    ] = None,
    note: Note = None,
    dry_run: Annotated[bool, flag("--dry-run", "Show what would be added, changed and removed.")] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Load one waiting file under the policy that its refusal names."""
    from lakegate.automation.decisions import accept
    from lakegate.automation.effects import Previewing

    def confirm(effects: "Effects") -> bool:
        tell(effects)
        return ask("Accept it?", ("yes", "no"), "no") == "yes"

    asks = can_ask() and not (yes or dry_run)
    policies = {"on_drift": on_drift, "on_duplicate": on_duplicate, "on_changed_file": on_changed_file}
    renamed = {old: new for old, _, new in (pair.partition("=") for pair in rename or ())}
    observer = Previewing(confirm) if asks else None
    _end(accept(open_workspace(), refusal, observer, dry_run, renamed, table=table, note=note, **policies), json)


def decline(
    refusal: _Id,
    note: Note = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,  # scripts pass it to every command
    json: Json = False,
) -> None:
    """Take one file off the list. Loads pass it over until it changes."""
    from lakegate.automation.decisions import decline

    _end(decline(open_workspace(), refusal, note), json)


def feedback(
    refusal: _Id,
    output: Annotated[Path | None, option("FILE.xlsx", "Default: NAME (corrected).xlsx.", "--output", "-o")] = None,
    force: Annotated[bool, flag("--force", "Overwrite that file.")] = False,
    json: Json = False,
) -> None:
    """Write a workbook for a waiting file's sender, with each fault marked."""
    from lakegate.automation.feedback.writing import feedback

    present(feedback(open_workspace(), refusal, output, force), json)


def _end(decision: "Decision", json: bool) -> None:
    show(decision, quiet=json)
    if json:
        show_json(decision)
    raise typer.Exit(0 if decision.success else decision.report.exit_code or 1)
