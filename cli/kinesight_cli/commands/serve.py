"""`kinesight serve`, `predictor` and `worker`: the processes that keep running."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from kinesight.resources import thread_limits
from kinesight_cli.output import note

app = typer.Typer()

Host = Annotated[str, typer.Option(help="Any address but loopback needs KINESIGHT_API_KEY.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")]
Model = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Answer with this model, and not with the store's live one."),
]


@app.command()
def serve(port: Port = 8000, host: Host = "127.0.0.1", model: Model = None) -> None:
    """Run the API, the predictor, the web page and, with no broker, local workers."""
    _one_thread_per_library()
    from kinesight_cli.processes import run_server

    run_server(host, port, model, is_api=True)


@app.command()
def predictor(port: Port = 8001, host: Host = "127.0.0.1", model: Model = None) -> None:
    """Answer prediction requests, and nothing else. Needs no torch."""
    _one_thread_per_library()
    from kinesight_cli.processes import run_server

    run_server(host, port, model, is_api=False)


@app.command()
def worker(
    training: Annotated[
        bool, typer.Option("--training", help="Train and compare models, one job at a time.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only ask whether this machine's worker is connected.")
    ] = False,
) -> None:
    """Do the jobs that wait at KINESIGHT_BROKER_URL, in KINESIGHT_THREADS processes."""
    _one_thread_per_library()
    from kinesight_cli.processes import run_worker, worker_answers

    queue: Literal["videos", "training"] = "training" if training else "videos"
    if not check:
        run_worker(queue)
    elif not worker_answers(queue):
        note("No worker on this machine answers.")
        raise typer.Exit(1)


def _one_thread_per_library() -> None:
    """Cores are shared out by request and by job."""
    os.environ.update(thread_limits(1))
