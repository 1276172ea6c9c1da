"""`lakegate index`."""

import typer

commands = typer.Typer()
