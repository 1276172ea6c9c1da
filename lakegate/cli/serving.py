"""`lakegate dev` and `api`."""

import typer

commands = typer.Typer()
