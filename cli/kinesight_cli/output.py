"""How commands talk: results on standard output, everything else on standard error."""

import json
from typing import Any

import typer

from kinesight.errors import KinesightError
from kinesight_workflows.progress import Progress
from kinesight_workflows.terminal import printable, show_progress


def print_json(value: Any) -> None:
    print(json.dumps(value), flush=True)


def show(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", flush=True)


def note(line: str) -> None:
    show_progress(Progress(line))


def show_fraction(stage: str, fraction: float) -> None:
    show_progress(Progress(stage, fraction))


def print_error(error: KinesightError, *, as_json: bool, **context: str) -> None:
    if as_json:
        print_json(context | error.as_json())
    else:
        note(f"error: {error}")


def finish(left_out: int) -> None:
    """The exit status says whether any input failed."""
    if left_out:
        note(f"Clips left out, as named above: {left_out}.")
        raise typer.Exit(1)
