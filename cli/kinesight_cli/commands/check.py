"""`kinesight check`."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, Typer

from kinesight_cli import options
from kinesight_cli.output import print_json, show
from kinesight_workflows.terminal import show_progress

if TYPE_CHECKING:
    from kinesight.datasets.dataset import Dataset

app = Typer()


@app.command()
@options.reads_labels
def check(
    data: options.Data,
    every_frame: Annotated[
        bool, Option("--every-frame", help="Decode everything, to find damage midway.")
    ] = False,
    as_json: options.Json = False,
    **reading: Any,
) -> None:
    """List every problem in a data set, without training."""
    from kinesight.settings import Settings
    from kinesight_workflows.dataset import check_dataset

    settings = Settings().with_frame_rate(reading["frame_rate"])
    checked = check_dataset(data, settings, show_progress, every_frame=every_frame, **reading)
    if as_json:
        clips = [asdict(row) | {"path": str(row.path)} for row in checked.rows]
        problems = [asdict(problem) for problem in checked.problems]
        print_json({"task": checked.task, "clips": clips, "problems": problems})
    else:
        _show_summary(checked)
    raise Exit(int(any(problem.severity != "warning" for problem in checked.problems)))


def _show_summary(checked: "Dataset") -> None:
    for problem in checked.problems:
        show(str(problem))
    counts = Counter(
        (label, example.split or "any")
        for example in checked.examples
        for label in example.labels or ["(unlabelled)"]
    )
    used = {side for _, side in counts}
    sides = [side for side in ("train", "val", "test", "any") if side in used]
    if counts:
        show("", "".join(f"{side:>7}" for side in sides) + "  class")
    for label in sorted({label for label, _ in counts}):
        show("".join(f"{counts[label, side]:>7}" for side in sides) + f"  {label}")
    if checked.background:
        show(f'Stretches between these ranges will count as "{checked.background}".')
    warnings = sum(problem.severity == "warning" for problem in checked.problems)
    show(
        "",
        f"Usable clips: {len(checked.examples)}. Left out: {checked.left_out}. "
        f"Warnings: {warnings}. Task: {checked.task}.",
    )
