"""Turns a command's DATA argument into checked clips."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinesight.errors import DataError
from kinesight_cli.output import note, progress_bar

if TYPE_CHECKING:
    from kinesight.datasets.labels.rows import CheckedData, LabelSet, Problem
    from kinesight.settings import Settings

DataArgument = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A folder of class folders, a label file, or an uploaded data set."
    ),
]
VideosOption = Annotated[
    Path | None,
    typer.Option("--videos", metavar="DIR", help="Where the label file's videos are."),
]
TestOption = Annotated[
    Path | None,
    typer.Option("--test", metavar="FILE", help="A separate label file or folder of test clips."),
]
SplitOption = Annotated[
    int | None,
    typer.Option("--split", metavar="N", min=1, help="Which of a folder's official splits."),
]
NamesOption = Annotated[
    Path | None,
    typer.Option("--names", metavar="FILE", help="Class names, for a list with class numbers."),
]
FrameRateOption = Annotated[
    float | None,
    typer.Option("--frame-rate", min=0.001, help="The frame rate of a Label Studio project."),
]
BackgroundOption = Annotated[
    str | None,
    typer.Option(
        "--background",
        metavar="LABEL",
        help="The class for nothing happening. Stretches between labelled ranges count as it.",
    ),
]

_SHOWN_WARNINGS_PER_KIND = 3


def load_data(
    data: Path,
    *,
    videos: Path | None = None,
    test: Path | None = None,
    split: int | None = None,
    names: Path | None = None,
    frame_rate: float | None = None,
    background: str | None = None,
    settings: "Settings | None" = None,
) -> "CheckedData":
    """The usable clips of a folder, a label file or one video. Problems go to standard error."""
    from kinesight.datasets.labels import read_labels
    from kinesight.datasets.recordings import add_background, share_overlapping_labels

    labels = read_labels(
        data, videos=videos, test=test, split=split, names=names, frame_rate=frame_rate
    )
    for problem in labels.problems:
        if problem.severity == "fatal":
            raise DataError(f"{problem.origin}: {problem.message}")
    checked = check_with_progress(labels, settings)
    if not checked.clips:
        first = next(problem for problem in checked.problems if problem.severity == "error")
        hint = " Say where the videos are with --videos." if first.code == "missing_video" else ""
        raise DataError(f"No clip of {data} can be used. {first.origin}: {first.message}{hint}")
    _note_problems(checked.problems)
    if checked.left_out:
        note(f"Clips left out: {checked.left_out}. Going on with {len(checked.clips)}.")
    if checked.task == "multi":
        share_overlapping_labels(checked)
    if background:
        before = len(checked.clips)
        add_background(checked, background)
        if added := len(checked.clips) - before:
            note(f'Unlabelled stretches that count as "{checked.background}": {added}.')
    return checked


def check_with_progress(
    labels: "LabelSet", settings: "Settings | None" = None, *, every_frame: bool = False
) -> "CheckedData":
    from kinesight.datasets.check import check_labels

    with progress_bar("Checking", len(labels.rows)) as advance:
        return check_labels(labels, settings=settings, every_frame=every_frame, on_progress=advance)


def _note_problems(problems: "list[Problem]") -> None:
    """Every clip that is left out is named. Warnings of one kind are cut short."""
    seen: dict[str, int] = {}
    unshown = 0
    for problem in problems:
        seen[problem.code] = seen.get(problem.code, 0) + 1
        if problem.severity == "warning" and seen[problem.code] > _SHOWN_WARNINGS_PER_KIND:
            unshown += 1
        else:
            note(str(problem))
    if unshown:
        note(f"More warnings of these kinds: {unshown}. `kinesight check` lists them all.")
