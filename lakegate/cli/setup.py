"""`lakegate init` and `doctor`."""

import typer

commands = typer.Typer()
