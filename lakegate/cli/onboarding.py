"""`lakegate inspect`, `onboard`, `import` and `mcp`."""

import typer

commands = typer.Typer()
