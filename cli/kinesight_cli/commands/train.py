"""`kinesight train`."""

from pathlib import Path
from typing import Annotated

import typer

from kinesight.errors import UsageError
from kinesight_cli import data as options
from kinesight_cli.extras import require_extras
from kinesight_cli.figures import show_training
from kinesight_cli.output import JsonFlag, note, print_json, show

app = typer.Typer()


@app.command()
def train(
    data: options.DataArgument,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the model goes.")] = None,
    preset: Annotated[str, typer.Option(help="balanced, fast or paper.")] = "balanced",
    alpha: Annotated[
        float | None,
        typer.Option(min=0, help="How much the teachers count; 0 for not at all.  [default: 1]"),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**32 - 1, help="Decides splits and the model.")
    ] = None,
    false_alarms: Annotated[
        float | None,
        typer.Option(min=0, metavar="N", help="The false alarms an hour that timelines may raise."),
    ] = None,
    videos: options.VideosOption = None,
    test: options.TestOption = None,
    split: options.SplitOption = None,
    names: options.NamesOption = None,
    frame_rate: options.FrameRateOption = None,
    background: options.BackgroundOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Learn the actions in labelled clips, and test the model on clips that it has not seen."""
    require_extras("worker", "trainer")
    from kinesight.presets import preset_named
    from kinesight.settings import Settings
    from kinesight_cli.dataset import read_dataset
    from kinesight_trainer.recipe import Recipe

    settings = Settings()
    chosen = {"alpha": alpha, "seed": seed, "false_alarms_per_hour": false_alarms}
    recipe = Recipe.model_validate(
        {"preset": preset_named(preset)} | {k: v for k, v in chosen.items() if v is not None}
    )
    if out is None and Path(data).exists():
        raise UsageError("Say where the model goes with --out DIR.")
    dataset = read_dataset(
        data,
        settings,
        videos=videos,
        test=test,
        split=split,
        names=names,
        frame_rate=frame_rate,
        background=background,
    )
    from kinesight_cli.training import REPORT_FILE, train_model

    outcome, left_out = train_model(dataset, recipe, out, settings)
    if as_json:
        print_json(outcome.metrics | {"left_out": left_out})
    else:
        show_training(outcome.metrics)
        if out:
            show(f"The model is in {out}, and its report is {out / REPORT_FILE}.")
    if left_out:
        note(f"Clips left out, as named above: {left_out}.")
        raise typer.Exit(1)
