"""Gathers the commands, and turns their errors into one sentence and an exit status."""

import importlib
import io
import os
import pkgutil
import sys
from typing import Annotated

import typer

from kinesight.errors import KinesightError, UsageError
from kinesight.resources import thread_limits, usable_cores
from kinesight_cli import commands
from kinesight_cli.output import print_error

app = typer.Typer(
    help="Learn your own actions from video clips, and recognise them in new video.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("kinesight"))
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    _cap_threads()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows pipes and old locales cannot hold every name and label.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(standalone_mode=False))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        as_json = "--json" in sys.argv
        if isinstance(error, typer.TyperException) and not as_json:
            error.show()  # type: ignore[attr-defined]
            sys.exit(error.exit_code)
        known = _explained(error)
        print_error(known, as_json=as_json)
        sys.exit(known.exit_status)


def _cap_threads() -> None:
    """Left to themselves, libraries start a thread for each core of a container's host."""
    if (threads := os.environ.get("KINESIGHT_THREADS", "")).isdecimal() and int(threads):
        os.environ.update(thread_limits(int(threads)))
    elif usable_cores() != os.cpu_count() and "OMP_NUM_THREADS" not in os.environ:
        os.environ.update(thread_limits(usable_cores()))


def _explained(error: Exception) -> KinesightError:
    """Anything else is a bug, and keeps its traceback."""
    from pydantic import ValidationError

    if isinstance(error, KinesightError):
        return error
    if isinstance(error, typer.TyperException):
        return UsageError(error.format_message())
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        name = f"KINESIGHT_{name.upper()}" if error.title.endswith("Settings") else name
        return UsageError(f"{name}: {first['msg']}.")
    if isinstance(error, OSError):
        return KinesightError(str(error))
    raise error
