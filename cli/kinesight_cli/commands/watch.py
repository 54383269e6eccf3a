"""`kinesight watch`."""

import os
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from kinesight.resources import thread_limits
from kinesight_cli import options
from kinesight_cli.output import print_json

app = typer.Typer()


@app.command()
def watch(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A TOML file of cameras and alerts.")
    ],
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Use this model, and not the store's live one."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Watch cameras, send alerts, and print each event as a line of JSON."""
    os.environ.update(thread_limits(1))
    from kinesight.jobs.logs import start_logging
    from kinesight.settings import WatchSettings
    from kinesight_workflows.watch import run

    start_logging()
    stop = threading.Event()

    def finish(number: int, _: object) -> None:
        # Open actions still get their ends. A second signal does not wait for that.
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, finish)
    run.watch(file, model, WatchSettings(), print_json, stop)
