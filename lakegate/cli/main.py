"""The command line's entry point: its commands, and how their endings become exit codes."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

import lakegate.display.register  # noqa: F401
from lakegate.cli import handing_over, load, onboarding, proof, serving, upkeep, waiting
from lakegate.cli.options import option
from lakegate.cli.terminal import tell
from lakegate.errors import LakegateError
from lakegate.interrupts import interruptible

_PROJECT = "LAKEGATE_PROJECT"
app = typer.Typer(
    help="Load the files you really have into Apache Iceberg tables, gated and proved.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
_COMMANDS: tuple[tuple[Callable[..., None], ...], ...] = (
    (load.load, proof.sql, proof.tables, proof.rejects, proof.history),
    (waiting.waiting, waiting.accept, waiting.decline, waiting.feedback),
    (onboarding.inspect, onboarding.onboard, onboarding.import_, onboarding.mcp),
    (proof.manifest, proof.verify, proof.check, proof.diff),
    (handing_over.export, handing_over.tag),
    (upkeep.rollback, upkeep.drop, upkeep.rebuild, upkeep.maintain),
    (serving.dev, serving.api, load.index),
    (onboarding.init, upkeep.connect, upkeep.doctor),
)
for command in chain(*_COMMANDS):
    app.command(command.__name__.removesuffix("_"))(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"lakegate {version('lakegate')}")
        raise typer.Exit


@app.callback()
def _options(
    project: Annotated[Path | None, option("DIR", "The project folder. Default: this one.", envvar=_PROJECT)] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if project:
        os.environ[_PROJECT] = str(project)  # where every command looks for it


def main() -> None:
    # Libraries make many lasting objects as they are imported, and looking through those again and again is slow.
    gc.set_threshold(600_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or numpy starts threads that spin, and have no work here
    from lakegate.lake.failures import explained
    from lakegate.lake.secrets import redact

    if isinstance(sys.stdout, io.TextIOWrapper):  # values must not depend on the locale
        sys.stdout.reconfigure(encoding="utf-8")
    # Unwinding, not dying, so that temporary files are removed.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        with interruptible(), explained():
            app(args=load.with_reload_value(sys.argv[1:]), prog_name="lakegate")
    except LakegateError as error:
        tell(redact(str(error)), "red")
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
