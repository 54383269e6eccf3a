"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from kinesight.clips import TaskName
from kinesight.errors import UsageError

Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
Data = Annotated[
    str, Argument(metavar="DATA", help="A folder of classes, a label file or an uploaded data set.")
]
Videos = Annotated[
    list[str], Argument(metavar="VIDEO...", help="Files, or folders of numbered frames.")
]
Preset = Annotated[
    str | None,
    Option("--preset", envvar="KINESIGHT_PRESET", help="balanced (the default), fast or paper."),
]
Recipe = Annotated[
    Path | None, Option("--recipe", metavar="FILE", help="A TOML file that changes the preset.")
]
Seed = Annotated[
    int | None, Option("--seed", min=0, max=2**32 - 1, help="Decides the splits and the model.")
]
Task = Annotated[
    TaskName | None,
    Option("--task", help='verb_noun reads labels as "verb noun".  [default: as labelled]'),
]
Background = Annotated[
    str | None,
    Option(
        "--background",
        metavar="LABEL",
        help="The class for nothing happening. Stretches between labelled ranges count as it.",
    ),
]
FrameRate = Annotated[
    float | None,
    Option(
        "--frame-rate",
        min=0.001,
        help="For frame folders, bare streams and labels that count frames.",
    ),
]
_READING = {
    "videos": Annotated[Path | None, Option(metavar="DIR", help="Where the listed videos are.")],
    "test": Annotated[
        Path | None, Option(metavar="FILE", help="A separate label file or folder of test clips.")
    ],
    "split": Annotated[
        int | None, Option(metavar="N", min=1, help="Which of a folder's official splits.")
    ],
    "names": Annotated[
        Path | None, Option(metavar="FILE", help="Class names, for a list with class numbers.")
    ],
    "frame_rate": FrameRate,
    "column": Annotated[
        list[str] | None,
        Option(
            metavar="HEADER=MEANING",
            help='What a column, sheet or tier holds, as in "Onset=start". Repeatable.',
        ),
    ],
}


def reads_labels(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of label files to a command, which receives them as its `**reading`."""

    @wraps(command)
    def with_options(column: list[str] | None, **given: Any) -> None:
        if odd := [each for each in column or [] if "=" not in each]:
            raise UsageError(f'--column takes HEADER=MEANING, as in "Onset=start", not {odd[0]!r}.')
        command(columns=dict(each.rsplit("=", 1) for each in column or []), **given)

    own = [*inspect.signature(command).parameters.values()][:-1]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _READING.items()
    ]
    with_options.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
    return with_options
