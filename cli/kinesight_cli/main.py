"""Gathers the commands, and turns their errors into one sentence and an exit status."""

import importlib
import pkgutil
import sys

import typer

from kinesight.errors import KinesightError, UsageError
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


def main() -> None:
    try:
        app()
    except KinesightError as error:
        print_error(error, as_json="--json" in sys.argv)
        sys.exit(error.exit_status)
