"""`kinesight ablate`: what each part of the method is worth on the user's data."""

from pathlib import Path
from typing import Annotated

import typer

from kinesight.errors import UsageError
from kinesight_cli import data as options
from kinesight_cli.output import JsonFlag, note, print_json, show
from kinesight_cli.recipes import PresetOption, RecipeOption, SeedOption, TaskOption
from kinesight_workflows.extras import require_extras

app = typer.Typer()


@app.command()
def ablate(
    data: options.DataArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The plot: .png, .svg or .pdf.")] = Path(
        "ablation.png"
    ),
    folds: Annotated[int, typer.Option(min=2, metavar="K", help="Folds, by group.")] = 3,
    preset: PresetOption = None,
    recipe_file: RecipeOption = None,
    task: TaskOption = None,
    seed: SeedOption = None,
    videos: options.VideosOption = None,
    test: options.TestOption = None,
    split: options.SplitOption = None,
    names: options.NamesOption = None,
    frame_rate: options.FrameRateOption = None,
    background: options.BackgroundOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Print and plot the papers' tables for DATA. Clips that are marked test take no part."""
    require_extras("trainer")
    from dataclasses import asdict, replace

    from kinesight.features import Features
    from kinesight.settings import Settings
    from kinesight.storage.files import make_folder, replacing
    from kinesight.store import Store
    from kinesight_trainer.recipe_files import read_recipe
    from kinesight_workflows.dataset import extracted, grouped, read_dataset

    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"--out must end in .png, .svg or .pdf, and {out} does not.")
    settings = Settings()
    recipe = read_recipe(preset, recipe_file, seed=seed, task=task, background=background)
    make_folder(out.parent)
    dataset = read_dataset(
        data,
        settings,
        videos=videos,
        test=test,
        split=split,
        names=names,
        frame_rate=frame_rate,
        background=recipe.background,
    )
    from kinesight_trainer.ablation import as_text, draw, run_ablation
    from kinesight_trainer.data.tasks import Task

    dataset = replace(
        dataset, examples=[e for e in dataset.examples if e.labels and e.split != "test"]
    )
    recipe = recipe.model_copy(update={"task": recipe.task or dataset.task})
    Task.of(dataset.examples, recipe.task)  # Refuses hopeless labels before anything is extracted.
    features = Features(Store(settings.store_url), recipe.preset)
    dataset = grouped(extracted(dataset, features, settings), features)
    ablation = run_ablation(dataset.examples, features, recipe, folds, settings.threads, note)
    if as_json:
        print_json(asdict(ablation) | {"plot": str(out), "left_out": dataset.left_out})
    else:
        show(as_text(ablation))
    with replacing(out) as file:
        draw(ablation, file, out.suffix.lower().removeprefix("."))
    note(f"The plot is {out}.")
    raise typer.Exit(int(dataset.left_out > 0))
