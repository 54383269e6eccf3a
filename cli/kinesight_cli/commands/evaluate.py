"""`kinesight evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from kinesight.errors import DataError, UsageError
from kinesight_cli import data as options
from kinesight_cli.figures import show_figures
from kinesight_cli.output import JsonFlag, note, print_json
from kinesight_cli.timelines import evaluate_timelines
from kinesight_workflows.extras import require_extras

app = typer.Typer()


@app.command()
def evaluate(
    data: options.DataArgument,
    model: Annotated[Path, typer.Option(metavar="DIR", help="A folder that `train` wrote.")],
    exact: Annotated[
        bool, typer.Option("--exact", help="Also run the teachers and score exact mode.")
    ] = False,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="Score whole videos against their labelled ranges.")
    ] = False,
    videos: options.VideosOption = None,
    test: options.TestOption = None,
    split: options.SplitOption = None,
    names: options.NamesOption = None,
    frame_rate: options.FrameRateOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model on DATA's test clips, or on all its labelled clips if none is marked."""
    from dataclasses import replace

    from kinesight.datasets.labels import Row
    from kinesight.inference.predictor import Predictor
    from kinesight.settings import Settings
    from kinesight_workflows.dataset import read_dataset

    if exact and timeline:
        raise UsageError("Timelines have no exact mode: choose either --exact or --timeline.")
    settings = Settings()
    # Clips are scored side by side on a thread each, and timelines one after another.
    predictor = Predictor.load(model, settings if timeline else settings.with_threads(1))
    dataset = read_dataset(
        data, settings, videos=videos, test=test, split=split, names=names, frame_rate=frame_rate
    )
    labelled = [example for example in dataset.examples if example.labels]
    chosen = [example for example in labelled if example.split == "test"]
    if not labelled:
        raise DataError(f"{data} has no labelled clip to score.")
    if not chosen:
        note(
            "No clip is marked test, so all are scored. Any that were trained on flatter the model."
        )
    dataset = replace(dataset, examples=chosen or labelled)
    if timeline:
        if not dataset.paths:
            raise UsageError("--timeline scores videos on disk: give a label file or a folder.")
        # A video is scored whole, so its ranges in other splits are no false alarms.
        scored = {example.clip.video_id for example in dataset.examples}
        rows = [
            Row(dataset.paths[e.clip], e.labels, start=e.clip.start, end=e.clip.end)
            for e in labelled
            if e.clip.video_id in scored
        ]
        whole = evaluate_timelines(predictor, rows, as_json=as_json)
        raise typer.Exit(int(not whole or dataset.left_out > 0))

    require_extras("trainer")
    from kinesight_workflows.evaluate import score_dataset

    by_model, left_out = score_dataset(predictor, dataset, settings, exact=exact)
    if as_json:
        print_json({"model": predictor.card.version, "test": by_model, "left_out": left_out})
    else:
        show_figures("Clips", by_model)
    raise typer.Exit(int(left_out > 0))
