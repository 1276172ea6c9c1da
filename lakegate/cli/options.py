"""The ways to declare an argument or option, and those that several commands take."""

from typing import Annotated, Any

import typer


def argument(metavar: str, help: str | None = None) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def option(metavar: str, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, **settings)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Text = str | None
Json = Annotated[bool, flag("--json", "Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
IdleYes = Annotated[bool, typer.Option("--yes", "-y", hidden=True)]
"""For a command that asks nothing. Scripts pass it to every command."""
Note = Annotated[Text, option("TEXT", "Why it is done. `lakegate history` shows it.")]
Dataset = Annotated[Text, argument("[DATASET]", "Default: every dataset.")]
Paging = Annotated[Text, option("STYLE", "How an API's pages follow: next-link, cursor, page, offset or none.")]
TokenVariable = Annotated[Text, option("NAME", "The variable that holds an API's token.")]
