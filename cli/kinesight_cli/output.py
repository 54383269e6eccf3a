"""How commands talk: results on standard output, everything else on standard error."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kinesight.errors import KinesightError

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def print_json(value: Any) -> None:
    print(json.dumps(value), flush=True)


def printable(text: str) -> str:
    """Names and labels come from users, and must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def show(text: str) -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_error(error: KinesightError, *, as_json: bool, **context: str) -> None:
    if as_json:
        print_json(context | error.as_json())
    else:
        note(f"error: {error}")


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances the bar by a number of steps."""
    from rich.progress import MofNCompleteColumn

    with _progress(MofNCompleteColumn()) as progress:
        task = progress.add_task(title, total=total)
        yield lambda steps: progress.advance(task, steps)


@contextmanager
def fraction_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the fraction done so far."""
    with _progress() as progress:
        task = progress.add_task(title, total=1)
        yield lambda fraction: progress.update(task, completed=fraction)


def _progress(*more_columns: "ProgressColumn") -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    columns = (*Progress.get_default_columns(), *more_columns)
    return Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
