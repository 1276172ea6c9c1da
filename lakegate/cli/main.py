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
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import lakegate.display.register  # noqa: F401
from lakegate.cli import handing_over, load, onboarding, proof, serving, upkeep, waiting
from lakegate.cli.options import option
from lakegate.cli.terminal import tell
from lakegate.errors import LakegateError
from lakegate.interpreter import reuse_memory, spare_frames, tune
from lakegate.interrupts import interruptible

_PROJECT = "LAKEGATE_PROJECT"
COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Load": (load.load, onboarding.inspect, onboarding.onboard, onboarding.import_, load.index),
    "Look": (proof.sql, proof.tables, proof.rejects, proof.history, proof.diff),
    "Decide about refused files": (waiting.waiting, waiting.accept, waiting.decline, waiting.feedback),
    "Prove": (proof.check, proof.verify, proof.manifest),
    "Correct": (upkeep.rollback, upkeep.drop, upkeep.rebuild),
    "Hand over": (handing_over.export, handing_over.tag, upkeep.connect),
    "Run and look after": (onboarding.init, serving.dev, serving.api, onboarding.mcp, upkeep.doctor, upkeep.maintain),
}


def name_of(command: Callable[..., None]) -> str:
    return command.__name__.removesuffix("_")


class _ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, commands in COMMANDS.items():
            with formatter.section(job):
                names = map(name_of, commands)
                formatter.write_dl([(f"{name:<8}", self.commands[name].get_short_help_str(200)) for name in names])


app = typer.Typer(
    cls=_ByJob,
    help="Load the files you really have into Apache Iceberg tables, gated and proved.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in chain(*COMMANDS.values()):
    app.command(name_of(command))(command)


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
    tune()
    spare_frames()
    reuse_memory()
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
