"""What every command shares: the two output streams, the project, and questions."""

import json
import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from lakegate.lake.workspace import Workspace

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
_PIPED_WIDTH = 160


@cache
def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, highlight=False, markup=False, emoji=False, width=_PIPED_WIDTH if piped else None)


def show(renderable: Any) -> None:
    """A result, on standard output."""
    console().print(renderable, crop=False, soft_wrap=hasattr(renderable, "plain"))


def tell(message: Any, style: str = "") -> None:
    """Progress, a warning or an error, on standard error."""
    from lakegate.display.load import plain

    message = plain(message, style) if isinstance(message, str) else message
    console(stderr=True).print(message, crop=False, soft_wrap=hasattr(message, "plain"))


def show_json(value: Any) -> None:
    from lakegate.load.views import to_plain

    print(json.dumps(to_plain(value), ensure_ascii=False, indent=None))


def open_workspace(context: typer.Context) -> "Workspace":
    from lakegate.lake.workspace import Workspace

    _spare_pandas()
    return Workspace.open(context.obj)


def _spare_pandas() -> None:
    """Where pandas is installed, pyarrow's first array imports it to look for Series. No command has any."""
    import pyarrow as pa

    class NoPandas:
        def find_spec(self, name: str, *_: object) -> None:
            if name == "pandas":
                raise ImportError(name)

    sys.meta_path.insert(0, finder := NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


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
