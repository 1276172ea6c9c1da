"""What every command shares: the two output streams, the project, and questions."""

import json
import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

    from lakegate.lake.workspace import Workspace

_PIPED_WIDTH = 160


@cache
def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, highlight=False, markup=False, emoji=False, width=_PIPED_WIDTH if piped else None)


def show(result: Any, style: str = "", *, quiet: bool = False) -> None:
    """Prints a result or a line to standard output, unless `quiet`, and the notices in it to standard error."""
    from rich.console import Group
    from rich.protocol import rich_cast

    from lakegate.display.text import Notice, plain

    shown = plain(result, style) if isinstance(result, str) else rich_cast(result)
    for part in shown.renderables if isinstance(shown, Group) else [shown]:
        if isinstance(part, Notice) or not quiet:
            console(stderr=isinstance(part, Notice)).print(part, crop=False, soft_wrap=hasattr(part, "plain"))


def tell(message: Any, style: str = "") -> None:
    """Prints a plan, a warning or an error to standard error."""
    from lakegate.display.text import plain

    message = plain(message, style) if isinstance(message, str) else message
    console(stderr=True).print(message, crop=False, soft_wrap=hasattr(message, "plain"))


def show_json(value: Any) -> None:
    from lakegate.load.views import to_plain

    print(json.dumps(to_plain(value), ensure_ascii=False))


def present(result: Any, json: bool) -> None:
    (show_json if json else show)(result)


def open_workspace() -> "Workspace":
    from lakegate.lake.workspace import Workspace

    return Workspace.open()


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def ask(question: str, options: Sequence[str] = (), default: str = "") -> str:
    """One of the options, which may be abbreviated, or any text if there are none."""
    choices = f" ({'/'.join(options)})" if options else ""
    while True:
        print(f"{question}{choices}{f' [{default}]' if default else ''}: ", end="", file=sys.stderr, flush=True)
        try:
            answer = input().strip() or default
        except EOFError:
            raise KeyboardInterrupt from None
        meant = [option for option in options if answer and option.startswith(answer.lower())]
        if not options or len(meant) == 1:
            return meant[0] if options else answer
