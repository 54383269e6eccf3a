"""`kinesight train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from kinesight.errors import UsageError
from kinesight_cli import data as options
from kinesight_cli.figures import show_summary, show_training
from kinesight_cli.output import JsonFlag, note, print_json, show
from kinesight_cli.recipes import PresetOption, RecipeOption, SeedOption, TaskOption
from kinesight_workflows.extras import require_extras

app = typer.Typer()


@app.command()
def train(
    data: options.DataArgument,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the model goes.")] = None,
    preset: PresetOption = None,
    recipe_file: RecipeOption = None,
    task: TaskOption = None,
    alpha: Annotated[
        float | None,
        typer.Option(min=0, help="How much the teachers count; 0 for not at all.  [default: 1]"),
    ] = None,
    seed: SeedOption = None,
    folds: Annotated[
        int | None,
        typer.Option(min=2, metavar="K", help="Train K models, testing each group once."),
    ] = None,
    splits: Annotated[
        str | None, typer.Option(metavar="1,2,3", help="Train on each of these official splits.")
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
    from kinesight.inference.model_card import REPORT_FILE
    from kinesight.settings import Settings
    from kinesight_trainer.heads.paper.departures import departures
    from kinesight_trainer.recipe_files import read_recipe
    from kinesight_workflows.dataset import read_dataset, stored_dataset

    settings = Settings()
    flags = {"alpha": alpha, "seed": seed, "task": task, "background": background}
    recipe = read_recipe(preset, recipe_file, **flags, false_alarms_per_hour=false_alarms)
    numbers = _split_numbers(splits, split, folds)
    reading: dict[str, Any] = {
        "videos": videos,
        "test": test,
        "names": names,
        "frame_rate": frame_rate,
        "background": recipe.background,
    }
    # `upload clips/` names a data set after its folder, and only a folder needs --out.
    stored = None if out else stored_dataset(data, settings, split=split, **reading)
    if not out and (folds or numbers or (not stored and Path(data).exists())):
        raise UsageError("Say where the model goes with --out DIR.")
    for line in departures(recipe):
        note(line)
    datasets = {
        number: stored or read_dataset(data, settings, split=number, **reading)
        for number in numbers or [split]
    }

    from kinesight_workflows.cross_validation import SUMMARY_FILE, fold_datasets, train_each
    from kinesight_workflows.train import train_model

    if out and (folds or numbers):
        by_split = ((f"split-{number}", dataset) for number, dataset in datasets.items())
        runs = fold_datasets(datasets[split], folds, recipe, settings) if folds else by_split
        result = train_each(runs, recipe, out, settings)
        show_result, where = show_summary, f"The models are in {out}, with {SUMMARY_FILE}."
    else:
        outcome, left_out = train_model(datasets[split], recipe, out, settings)
        result, show_result = outcome.metrics | {"left_out": left_out}, show_training
        where = f"The model is in {out}, and its report is {out / REPORT_FILE}." if out else ""
    if as_json:
        print_json(result)
    else:
        show_result(result)
        if where:
            show(where)
    if left_out := result["left_out"]:
        note(f"Clips left out, as named above: {left_out}.")
        raise typer.Exit(1)


def _split_numbers(splits: str | None, split: int | None, folds: int | None) -> list[int | None]:
    if splits is None:
        return []
    if split or folds:
        raise UsageError("--splits goes with neither --split nor --folds.")
    parts = [part.strip() for part in splits.split(",")]
    numbers = {int(part) if part.isdecimal() else 0 for part in parts}
    if 0 in numbers or len(numbers) < 2:
        raise UsageError(f"--splits takes two or more numbers, as in 1,2,3, not {splits!r}.")
    return [*sorted(numbers)]
