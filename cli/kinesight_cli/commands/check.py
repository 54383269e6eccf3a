from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinesight_cli.data import (
    FrameRateOption,
    NamesOption,
    SplitOption,
    TestOption,
    VideosOption,
    check_with_progress,
)
from kinesight_cli.output import JsonFlag, print_json, show

if TYPE_CHECKING:
    from kinesight.datasets.labels.rows import CheckedData

app = typer.Typer()


@app.command()
def check(
    data: Annotated[Path, typer.Argument(help="A folder of class folders, or a label file.")],
    videos: VideosOption = None,
    test: TestOption = None,
    split: SplitOption = None,
    names: NamesOption = None,
    frame_rate: FrameRateOption = None,
    every_frame: Annotated[
        bool, typer.Option("--every-frame", help="Decode everything, to find damage midway.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """List every problem in a data set, without training."""
    from dataclasses import asdict

    from kinesight.datasets.labels import read_labels

    labels = read_labels(
        data, videos=videos, test=test, split=split, names=names, frame_rate=frame_rate
    )
    checked = check_with_progress(labels, every_frame=every_frame)
    if as_json:
        clips = [asdict(row) | {"path": str(row.path)} for row in labels.rows]
        problems = [asdict(problem) for problem in checked.problems]
        print_json({"task": checked.task, "clips": clips, "problems": problems})
    else:
        _show_summary(checked)
    if any(problem.severity != "warning" for problem in checked.problems):
        raise typer.Exit(1)


def _show_summary(checked: "CheckedData") -> None:
    from collections import Counter

    for problem in checked.problems:
        show(str(problem))
    counts = Counter(
        (label, example.split or "clips")
        for example in checked.examples
        for label in example.labels or ["(unlabelled)"]
    )
    used = {side for _, side in counts}
    sides = [side for side in ("train", "val", "test", "clips") if side in used]
    if counts:
        show("\n" + "".join(f"{side:>7}" for side in sides) + "  class")
    for label in sorted({label for label, _ in counts}):
        show("".join(f"{counts[label, side]:>7}" for side in sides) + f"  {label}")
    warnings = sum(problem.severity == "warning" for problem in checked.problems)
    show(
        f"\nUsable clips: {len(checked.clips)}. Left out: {checked.left_out}. "
        f"Warnings: {warnings}. Task: {checked.task}."
    )
