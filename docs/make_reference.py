"""Writes the reference of commands and of contract settings from the code. `make reference` runs it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import typer.main
from pydantic import BaseModel

from lakegate.cli.main import COMMANDS, app, name_of
from lakegate.contracts.gate_specs import GateSpec
from lakegate.contracts.schema import BLOCKS, meanings

FOLDER = Path(__file__).with_name("reference")
_MADE = "<!-- `make reference` writes this page from the code. -->"
_SHARED = {
    "--json": "prints JSON",
    "--yes": "asks nothing, and overrides no policy",
    "--note": "says why, for `history`",
}
_COMMANDS = f"""{_MADE}
# Commands

`lakegate [--project DIR] COMMAND` works in that folder, in `LAKEGATE_PROJECT`, or else in the current one. Results go
to standard output, and plans and warnings to standard error. The exit status is 0 on success, 1 if the work was refused
or failed, 2 if the call was wrong, and 130 after Ctrl-C. Where a command has them,
{"; ".join(f"`{flag}` {meaning}" for flag, meaning in _SHARED.items())}."""
_SETTINGS = f"""{_MADE}
# Contract settings

A first load drafts `datasets/NAME.yaml`. After that it is yours to edit, and lakegate keeps your comments. `${{NAME}}`
is filled from the environment or `.env`. Editors complete the settings from `datasets/.contract.schema.json`. Defaults
are in brackets."""
_GATES = """
## gates

Every table has the gates `changed_files`, `schema_drift`, `nulls`, `rejected_rows` and `row_count`. With a key it has
`duplicates`, and a snapshot table has `deletions`. A gate is written as `{check: range, column: age, min: 0}`, and
takes a `name`. With `severity: warn` it only reports. Those marked † take `severity: reject`, which rejects the rows at
fault and loads the rest; a `sql` query must then return `_source_file` and `_source_row`. Each line says when the gate
fails.
"""


def commands() -> Iterator[str]:
    yield _COMMANDS
    group: Any = typer.main.get_command(app)
    for job, functions in COMMANDS.items():
        yield f"\n## {job}"
        for command in (group.commands[name_of(function)] for function in functions):
            shown = [one for one in command.params if not getattr(one, "hidden", False)]
            options = [one for one in shown if one.opts[0].startswith("--")]
            arguments = [_argument(one) for one in shown if one not in options]
            shared = [f"[{one.opts[0]}]" for one in options if one.opts[0] in _SHARED]
            yield f"\n**`{' '.join([command.name, *arguments, *shared])}`** {command.help}"
            own = [one for one in options if one.opts[0] not in _SHARED]
            yield from [""] * bool(own)
            yield from (f"- `{' '.join(filter(None, (one.opts[0], one.metavar)))}` {one.help}" for one in own)


def _argument(argument: Any) -> str:
    name = (argument.metavar or argument.name.upper()).strip("[]")
    return name if argument.required else f"[{name}]"


def settings() -> Iterator[str]:
    yield _SETTINGS
    told: set[tuple[str, str]] = set()
    for model, heading in BLOCKS.items():
        yield f"\n## {heading}\n"
        own = [(name, meanings(model)[name]) for name in model.model_fields]
        yield from (f"- {_setting(model, name)} {text}" for name, text in own if (name, text) not in told)
        if again := [f"`{name}`" for name, text in own if (name, text) in told]:
            yield f"- {', '.join(again)} win over those of the dataset."
        told.update(own)
    yield _GATES
    for gate in get_args(get_args(GateSpec)[0]):
        (check,), fields = get_args(gate.model_fields["check"].annotation), gate.model_fields
        names = ", ".join(_setting(gate, name) for name in fields if name not in ("check", "name", "severity"))
        yield f"- **{check}**{'†' * ('reject' in get_args(fields['severity'].annotation))} {names}: {gate.__doc__}"


def _setting(model: type[BaseModel], name: str) -> str:
    default = model.model_fields[name].default
    is_shown = type(default) in (str, int, float)
    return f"`{name}`" + f" ({default})" * is_shown


def pages() -> dict[Path, str]:
    return {FOLDER / f"{write.__name__}.md": "\n".join(write()) + "\n" for write in (commands, settings)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
