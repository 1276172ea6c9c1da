"""`lakegate history`, `manifest`, `verify`, `rollback` and `maintain`."""

import typer

commands = typer.Typer()
